"""The figures behind an alarm: how far things moved, where, and in which requests."""

from dataclasses import dataclass, field

import numpy as np

from monitor.drift.detector import MODEL_CHANGE, Detector
from monitor.drift.sample import ALL, Array, Sample, join
from monitor.drift.signals.catalogue import SIGNALS
from monitor.drift.watch import Alarm, Answers

_MOST_PASSAGES, _MOST_EXAMPLES, _POINTS, _SUSPECTS = 10, 5, 40, 12
# A segment is blamed when it stands out by this many standard errors, and the rest of the traffic
# has moved no more than this fraction as far.
_STANDS_OUT, _REST_MOVED = 3.5, 0.3


@dataclass
class Observation:
    """Passages and segments are still hashes. The `witnesses` are requests that name them."""

    usual: float = 0.0
    share: float = 0.0
    strength: float = 0.0
    before: float | None = None
    after: float | None = None
    blamed: int = ALL
    new_segment: int = ALL
    passages: list[int] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)
    examples: list[int] = field(default_factory=list)
    series: list[tuple[int, float]] = field(default_factory=list)
    witnesses: set[int] = field(default_factory=set)


class Recent:
    """The epoch just judged and the one before it."""

    def __init__(self, detector: Detector, answers: Answers) -> None:
        self._detector = detector
        self._parts = [detector.pending, answers] if detector.pending else [answers]
        self._requests = join([part.requests for part in self._parts])

    def observe(self, alarm: Alarm) -> Observation:
        times, memory = self._requests.time, self._detector.memory
        during = alarm.covers(times)
        if alarm.lane == MODEL_CHANGE:
            seen = self._observe_model(alarm, during)
        else:
            # It takes many healthy requests to end an alarm, which would water the figures down.
            seen = self._observe_signal(
                alarm, during & (times <= max(alarm.troubled, alarm.detected))
            )
            if memory and SIGNALS[alarm.lane].family == "retrieval":
                seen.sources = _silent_sources(memory, self._requests[times >= alarm.detected])
        wanted = [alarm.segment, seen.blamed, seen.new_segment, *seen.passages, *seen.sources]
        for name in filter(None, wanted):
            seen.witnesses |= _witness(name, self._requests) or _witness(name, memory)
        if alarm.lane != MODEL_CHANGE and SIGNALS[alarm.lane].examples_from_before:
            seen.examples = sorted(seen.witnesses)[-_MOST_EXAMPLES:]
        return seen

    def _observe_model(self, alarm: Alarm, during: Array) -> Observation:
        uses_it = self._requests.model[during] == alarm.segment
        examples = self._requests.seq[during][uses_it][:_MOST_EXAMPLES].tolist()
        return Observation(share=float(uses_it.mean()), examples=examples)

    def _observe_signal(self, alarm: Alarm, during: Array) -> Observation:
        requests, lane = self._requests, alarm.lane
        counted, hit = self._row("counted", lane), self._row("hit", lane)
        blamed = self._blame(alarm, counted & during)
        scope = blamed or alarm.segment
        within = requests.within(scope)
        rows = np.flatnonzero(counted & during & within)
        if not len(rows):
            return Observation(alarm.usual)
        usual, share = self._usual(scope, alarm), float(hit[rows].mean())
        hits = rows[hit[rows] == 1]
        passages, first, times = np.unique(
            self._row("passage", lane)[hits], return_index=True, return_counts=True
        )
        commonest = [place for place in np.lexsort((first, -times)) if passages[place]]
        examples = hits[first[commonest]] if commonest else hits[len(hits) // 4 :]
        seen = Observation(
            usual=usual,
            share=share,
            strength=(share - usual) * len(rows) / int((counted & during).sum()),
            blamed=blamed,
            new_segment=self._new_segment(hits),
            passages=passages[commonest[:_MOST_PASSAGES]].tolist(),
            examples=requests.seq[examples[:_MOST_EXAMPLES]].tolist(),
        )
        quantity, memory = SIGNALS[lane].quantity, self._detector.memory
        values = quantity.of(requests) if quantity else hit
        if quantity and memory:
            alike = memory.within(scope) & (memory.time < alarm.began)
            earlier = memory[alike] if alike.any() else memory
            seen.before, seen.after = _median(quantity.of(earlier)), _median(values[rows])
        shown = np.flatnonzero(counted & within & np.isfinite(values))
        middle = np.median if quantity else np.mean
        seen.series = [
            (int(requests.time[chunk[len(chunk) // 2]]), float(middle(values[chunk])))
            for chunk in np.array_split(shown, np.clip(len(shown) // 25, 1, _POINTS))
            if len(chunk)
        ]
        return seen

    def _blame(self, alarm: Alarm, judged: Array) -> int:
        """The segment that accounts for the rise, if one does."""
        requests = self._requests[judged]
        hit, explained = (self._row(name, alarm.lane)[judged] for name in ("hit", "explained"))
        segments, counts = np.unique(requests.segments[hit == 1], return_counts=True)
        overall, best = self._usual(ALL, alarm), (_STANDS_OUT, ALL)
        for segment in segments[np.argsort(-counts, kind="stable")[:_SUSPECTS]].tolist():
            inside = requests.within(segment)
            size, others = int(inside.sum()), int((~inside).sum())
            if segment == ALL or min(size, others) < 5:
                continue
            usual = self._usual(segment, alarm) if segment in self._detector.baselines else overall
            usual_elsewhere = np.clip((overall * len(hit) - usual * size) / others, 0, 1)
            excess = (hit - np.where(inside, usual, usual_elsewhere)) * ~explained
            here, elsewhere = excess[inside].mean(), excess[~inside].mean()
            error = max(excess.std(), 0.05) * np.sqrt(1 / size + 1 / others)
            # Blaming most of the traffic takes a clear view of the little that is left.
            doubt = 2 if size > 3 * others else 1
            if elsewhere <= _REST_MOVED * here:
                best = max(best, ((here - elsewhere) / error / doubt, segment))
        return best[1]

    def _new_segment(self, hits: Array) -> int:
        """A model or tag value that healthy traffic never had, and nearly all the hits do."""
        segments, counts = np.unique(self._requests.segments[hits], return_counts=True)
        memory = self._detector.memory
        for segment in segments[counts >= 0.8 * len(hits)].tolist():
            if (
                memory
                and segment not in self._detector.baselines
                and segment not in memory.segments
            ):
                return int(segment)
        return ALL

    def _usual(self, segment: int, alarm: Alarm) -> float:
        baseline = self._detector.baselines.get(segment)
        hits, counted = baseline.tallies[:, alarm.lane].sum(axis=1) if baseline else (0, 0)
        return float(hits / counted) if counted else alarm.usual

    def _row(self, name: str, lane: int) -> Array:
        return np.concatenate([getattr(part, name)[lane] for part in self._parts])


def _silent_sources(memory: Sample, since: Sample) -> list[int]:
    """Those that would usually have come first five times by now, and have not come at all."""
    sources, counts = np.unique(memory.sources[:, 0], return_counts=True)
    silent = (counts * len(since) >= 5 * len(memory)) & ~np.isin(sources, since.sources)
    commonest: list[int] = sources[silent][np.argsort(-counts[silent], kind="stable")].tolist()
    return [source for source in commonest if source][:_MOST_PASSAGES]


def _witness(name: int, requests: Sample | None) -> set[int]:
    """The latest request that holds a passage or segment, as the likeliest to be stored still."""
    if requests:
        for names in (requests.docs, requests.sources, requests.segments, requests.winner[:, None]):
            places = np.flatnonzero(names.ravel() == name)
            if len(places):
                return {int(requests.seq[places[-1] // names.shape[1]])}
    return set()


def _median(values: Array) -> float | None:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else None
