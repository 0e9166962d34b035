"""Runs pipelines' detectors from their checkpoints over the requests after them, with no store."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from monitor.drift import checkpoint
from monitor.drift.alarms import Alarm
from monitor.drift.detector import Detector, Epoch
from monitor.drift.identity import ReadTexts
from monitor.drift.incidents.observation import Observation, observe
from monitor.drift.model import LoggedChange
from monitor.drift.sample import RequestColumns, join

Batches = Iterable[tuple[str, RequestColumns]]
"""Each with its pipeline. Those of one pipeline come in order."""


@dataclass(frozen=True)
class ScanStart:
    checkpoint: bytes | None
    acceptances: list[tuple[int, list[tuple[str, int | None]]]]
    """The arguments of `Detector.accept`, in order of time."""
    lower_is_better: bool | None


@dataclass(frozen=True)
class Scanned:
    checkpoint: tuple[tuple[int, int], bytes] | None
    """Where an epoch was finished: the time and `seq` of its last request, and the state then."""
    seen: dict[str, tuple[Alarm, Observation]]
    changes: list[LoggedChange]
    followed: set[str]
    """The keys of the alarms that the detector still has open."""

    @property
    def witnesses(self) -> set[int]:
        """The requests whose ids, passages and tags the findings need."""
        of_alarms = {seq for _, seen in self.seen.values() for seq in seen.witnesses}
        return of_alarms | {change.seq for change in self.changes}


def scan(
    starts: Mapping[str, ScanStart], batches: Batches, read_texts: ReadTexts
) -> dict[str, Scanned]:
    scans = {name: _Scan(start, read_texts) for name, start in starts.items()}
    for name, requests in batches:
        scans[name].feed(requests)
    return {name: scans.pop(name).finish() for name in starts}


class _Scan:
    def __init__(self, start: ScanStart, read_texts: ReadTexts) -> None:
        self._detector = checkpoint.decode(start.checkpoint) if start.checkpoint else Detector()
        self._acceptances, self._lower_is_better = start.acceptances, start.lower_is_better
        self._read_texts = read_texts
        self._reached: tuple[int, int] | None = None
        self._waiting: RequestColumns | None = None
        self._seen: dict[str, tuple[Alarm, Observation]] = {}
        self._open: dict[str, tuple[Alarm, Epoch]] = {}
        self._changes: list[LoggedChange] = []

    def feed(self, requests: RequestColumns) -> None:
        """Judges only the epochs that these are sure to fill, so that none is judged twice."""
        self._waiting = join([self._waiting, requests]) if self._waiting else requests
        while len(self._waiting) >= self._detector.planned:
            self._step(self._waiting)

    def finish(self) -> Scanned:
        """Takes in the unfinished epoch too, which the next scan judges again with more of it."""
        # Nothing is judged in the first epoch.
        while self._waiting and self._detector.history:
            self._step(self._waiting)
        return Scanned(
            (self._reached, checkpoint.encode(self._detector)) if self._reached else None,
            self._seen | {key: (one[0], observe(*one)) for key, one in self._open.items()},
            self._changes,
            {alarm.key for alarm in self._detector.alarms if not alarm.ended},
        )

    def _step(self, waiting: RequestColumns) -> None:
        cut = self._apply_acceptances(waiting)
        epoch = self._detector.step(
            waiting[:cut], self._read_texts, self._lower_is_better, final=cut is not None
        )
        self._note(epoch)
        self._waiting = waiting[epoch.length :]
        if epoch.finished:
            last = epoch.length - 1
            self._reached = int(waiting.time[last]), int(waiting.seq[last])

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
