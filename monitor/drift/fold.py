"""Runs one pipeline's detector from a checkpoint over the requests after it."""

from dataclasses import replace

import numpy as np

from monitor.drift import checkpoint, explain, ledger
from monitor.drift.detector import Detector
from monitor.drift.observation import Observation, Recent
from monitor.drift.sample import Sample, join, to_datetime, to_time
from monitor.drift.signals.catalogue import FAMILY
from monitor.drift.watch import Alarm, Answers
from monitor.store.state import drift_state
from monitor.store.state.drift_state import Position
from monitor.store.traffic import drift_requests
from monitor.workspace import Workspace

START = Position(0, 0)
_SOURCE = "requests"


class Fold:
    def __init__(self, ws: Workspace, pipeline: str, start: Position, form: str) -> None:
        self._ws, self._pipeline = ws, pipeline
        self._start = self._position = start
        self._form = form
        state = drift_state.load_checkpoint(ws.db, pipeline, start, form)
        self._detector = checkpoint.decode(state) if state else Detector()
        self._waiting: Sample | None = None
        self._alarms: dict[str, Alarm] = {}
        self._observed: dict[str, Observation] = {}
        self._state: bytes | None = None
        self._acceptances = [
            (to_time(row["since"]), row["families"])
            for row in drift_state.acceptances(ws.db, pipeline)
            if np.isin(row["families"], FAMILY).any()
        ]
        declared = ws.settings.scores.pipelines.get(pipeline, ws.settings.scores.kind)
        self._lower_is_better = None if declared == "auto" else declared == "distance"

    def feed(self, requests: Sample) -> None:
        waiting = join([self._waiting, requests]) if self._waiting else requests
        while waiting and (length := self._next_epoch(waiting)):
            epoch, waiting = waiting[:length], waiting[length:]
            self._detector.close(self._judge(epoch), self._lower_is_better)
            self._position = Position(int(epoch.time[-1]), int(epoch.seq[-1]))
        self._waiting = waiting

    def finish(self) -> set[int]:
        """Judges the unfinished epoch too, as the next run will again with more of it.

        Returns the requests whose ids, passages and tags the findings need.
        """
        if self._position != self._start:
            self._state = checkpoint.encode(self._detector)
        if self._waiting:
            self._judge(self._waiting)
        return {
            seq for seen in self._observed.values() for seq in (*seen.examples, *seen.witnesses)
        }

    def save(self, request_ids: dict[int, str], names: dict[int, str]) -> None:
        ws, pipeline, resumed = self._ws, self._pipeline, to_datetime(self._start.time)
        drift_state.drop_checkpoints_after(ws.db, pipeline, self._start)
        if self._state:
            drift_state.save_checkpoint(ws.db, pipeline, self._position, self._form, self._state)
        stored = ledger.findings(ws, pipeline, _SOURCE)
        found = {key: one for key, one in stored.items() if one.detected_at <= resumed}
        for key, seen in self._observed.items():
            found[key] = explain.finding(self._alarms[key], seen, request_ids, names)
        for key, finding in found.items():
            if alarm := self._alarms.get(key):
                finding.ended_at = to_datetime(alarm.ended) if alarm.ended else None
            elif self._alarms or self._waiting:
                # The detector started afresh and no longer follows it.
                finding.ended_at = finding.ended_at or resumed
        ledger.record(ws, pipeline, _SOURCE, found)

    def _next_epoch(self, waiting: Sample) -> int | None:
        """Applies the acceptances that are due. An epoch ends at the next one."""
        cut = None
        for time, families in self._acceptances:
            if self._detector.accepted < time < waiting.time[0]:
                self._detector.accept(time, families)
            elif waiting.time[0] <= time < waiting.time[-1] and not cut:
                cut = int(np.searchsorted(waiting.time, time, side="right"))
        lengths = [self._detector.epoch_length(waiting), cut]
        return min(filter(None, lengths), default=None)

    def _judge(self, requests: Sample) -> Answers:
        detector = self._detector
        answers = detector.judge(requests)
        recent = None
        for alarm in detector.alarms + detector.new_models:
            key = f"{alarm.lane}/{alarm.segment}/{alarm.detected}"
            self._alarms[key] = replace(alarm)
            # The evidence is taken again as it grows, until the epoch after the alarm is over.
            if alarm.epoch == detector.epoch or (
                alarm.epoch + 1 == detector.epoch and detector.pending
            ):
                recent = recent or Recent(detector, answers)
                self._observed[key] = recent.observe(alarm)
        return answers


def checkpoint_format(ws: Workspace) -> str:
    return f"{checkpoint.FORMAT}-{drift_requests.hash_edition(ws.db)}"
