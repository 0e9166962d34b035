"""Runs one pipeline's detector from a checkpoint over the requests after it."""

from itertools import groupby
from operator import itemgetter

import pyarrow as pa

from monitor.drift import checkpoint, marks
from monitor.drift.alarms import Alarm
from monitor.drift.detector import Detector, Epoch
from monitor.drift.incidents import findings, ledger
from monitor.drift.incidents.observation import Observation, observe
from monitor.drift.model import LoggedChange
from monitor.drift.sample import Array, RequestColumns, join, to_datetime, to_time
from monitor.store.state import drift_state
from monitor.store.state.drift_state import Kept, Position
from monitor.store.state.marks import replace_noticed
from monitor.store.traffic import drift_requests
from monitor.store.traffic.drift_requests import Names
from monitor.workspace import Workspace

_SOURCE = "requests"
_MARK = itemgetter("marked_at", "text", "noticed_at")


class DetectorRun:
    def __init__(
        self, ws: Workspace, pipeline: str, kept: Kept, start: Position, form: str
    ) -> None:
        self._ws, self._pipeline, self._kept = ws, pipeline, kept
        self._start = self._position = start
        self._form = form
        state = start in kept.checkpoints and drift_state.load_checkpoint(
            ws.db, pipeline, start, form
        )
        self._detector = checkpoint.decode(state) if state else Detector()
        self._waiting: RequestColumns | None = None
        self._seen: dict[str, tuple[Alarm, Observation]] = {}
        self._open: dict[str, tuple[Alarm, Epoch]] = {}
        self._changes: list[LoggedChange] = []
        self._acceptances = [
            (to_time(since), [(row["test"] or row["family"], row["segment_key"]) for row in rows])
            for since, rows in groupby(kept.acceptances, lambda row: row["since"])
        ]
        declared = ws.settings.scores.pipelines.get(pipeline, ws.settings.scores.kind)
        self._lower_is_better = None if declared == "auto" else declared == "distance"

    def feed(self, requests: RequestColumns) -> None:
        """Judges only the epochs that these are sure to fill, so that none is judged twice."""
        self._waiting = join([self._waiting, requests]) if self._waiting else requests
        while len(self._waiting) >= self._detector.planned:
            self._step(self._waiting)

    def finish(self) -> set[int]:
        """Takes in the unfinished epoch too, which the next run will judge again with more of it.

        Returns the requests whose ids, passages and tags the findings need.
        """
        # Nothing is judged in the first epoch.
        while self._waiting and self._detector.history:
            self._step(self._waiting)
        self._seen |= {key: (one[0], observe(*one)) for key, one in self._open.items()}
        witnesses = {seq for _, seen in self._seen.values() for seq in seen.witnesses}
        return witnesses | {change.seq for change in self._changes}

    def save(self, names: Names) -> None:
        """Takes the write lock only where something has changed."""
        ws, pipeline, resumed = self._ws, self._pipeline, to_datetime(self._start.time)
        stored = ledger.found_by(_SOURCE, self._kept.findings)
        found = {key: one for key, one in stored.items() if one.detected_at <= resumed}
        followed = {alarm.key for alarm in self._detector.alarms if not alarm.ended}
        for key in found.keys() - followed:
            # The detector has started afresh, or an acceptance has ended it.
            found[key] = found[key].model_copy(update={"ended_at": found[key].ended_at or resumed})
        found |= {key: findings.finding(*seen, names) for key, seen in self._seen.items()}
        marked = marks.automatic(pipeline, self._changes, names)
        was_marked = [row for row in self._kept.marks if row["noticed_at"] > resumed]
        remarked = sorted(map(_MARK, marked)) != sorted(map(_MARK, was_marked))
        rewound = self._kept.furthest > self._start
        state = checkpoint.encode(self._detector) if self._position != self._start else None
        if not (rewound or state or remarked or found != stored):
            return
        with ws.db.transaction():
            if rewound:
                drift_state.drop_checkpoints_after(ws.db, pipeline, self._start)
            if state:
                earlier = [at for at in self._kept.checkpoints if at <= self._start]
                drift_state.save_checkpoint(
                    ws.db, pipeline, self._position, self._form, state, earlier
                )
            if remarked:
                replace_noticed(ws.db, pipeline, resumed, marked)
            ledger.record(ws, pipeline, _SOURCE, found, regardless=remarked)

    def _step(self, waiting: RequestColumns) -> None:
        cut = self._apply_acceptances(waiting)
        epoch = self._detector.step(
            waiting[:cut], self._read_texts, self._lower_is_better, final=cut is not None
        )
        self._note(epoch)
        self._waiting = waiting[epoch.length :]
        if epoch.finished:
            last = epoch.length - 1
            self._position = Position(int(waiting.time[last]), int(waiting.seq[last]))

    def _apply_acceptances(self, waiting: RequestColumns) -> int | None:
        """Applies those that are due. Returns the place of the next, where an epoch must end."""
        for time, accepted in self._acceptances:
            if self._detector.accepted < time < waiting.time[0]:
                self._detector.accept(time, accepted)
                for alarm in self._detector.alarms:
                    if alarm.key in self._open:
                        self._open[alarm.key] = alarm, self._open[alarm.key][1]
            elif waiting.time[0] <= time < waiting.time[-1]:
                cut = int(waiting.time.searchsorted(time, side="right"))
                return cut if cut <= self._detector.planned else None
        return None

    def _note(self, epoch: Epoch) -> None:
        self._changes += epoch.changes
        for alarm in epoch.alarms:
            if alarm.closed is None:
                # Only the latest figures are wanted, so they are taken at the end.
                self._open[alarm.key] = alarm, epoch
            elif alarm.closed >= epoch.first:
                self._open.pop(alarm.key, None)
                self._seen[alarm.key] = alarm, observe(alarm, epoch)

    def _read_texts(self, hashes: Array) -> dict[int, str]:
        return drift_requests.texts(self._ws.db, pa.array(hashes))


def checkpoint_format(ws: Workspace) -> str:
    return f"{checkpoint.FORMAT}-{drift_requests.hash_edition(ws.db)}"
