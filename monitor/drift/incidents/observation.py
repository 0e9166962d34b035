"""The figures behind an alarm: how far things moved, where, and in which requests."""

from dataclasses import dataclass, field

import numpy as np

from monitor.drift.alarms import Alarm
from monitor.drift.detect.cooccurrence import latest_with
from monitor.drift.detector import Epoch
from monitor.drift.sample import ALL, TOP, Array, History
from monitor.drift.series import Series
from monitor.drift.signals.catalogue import COLUMNS

_MOST_NAMED, _MOST_EXAMPLES, _POINTS = 10, 5, 60
# A source document is named when it would go unseen so long only once in a thousand times.
_CHANCE = 0.001

Witness = tuple[int, int]
"""The seq of a request, and the place of a passage among its results."""


@dataclass
class Observation:
    """Passages and segments are still hashes. The `witnesses` are requests that name them."""

    usual: float
    share: float = 0.0
    error: float = 0.0
    reach: float = 0.0  # the segment's share of all requests
    before: float | None = None
    after: float | None = None
    new_segment: int = ALL
    passages: list[Witness] = field(default_factory=list)
    sources: list[Witness] = field(default_factory=list)
    examples: list[int] = field(default_factory=list)
    pair: list[int] = field(default_factory=list)
    series: list[tuple[int, float]] = field(default_factory=list)
    witnesses: set[int] = field(default_factory=set)


def observe(alarm: Alarm, epoch: Epoch) -> Observation:
    series = epoch.series[alarm.signal]
    signal, requests = series.signal, series.requests
    numbers, over = requests.number, alarm.ended or alarm.recovering
    inside = requests.within(alarm.segment) & (np.arange(len(requests)) < epoch.stop)
    # An open alarm shows its present level, and one that is over the whole of its course.
    during = inside & (numbers >= (alarm.began.number if over else alarm.steady))
    during &= numbers < (over.number if over else np.inf)
    rows = np.flatnonzero(during & series.valid)
    seen = Observation(alarm.usual, share=alarm.usual)
    if alarm.segment:
        seen.witnesses.update(requests.seq[inside][-1:].tolist())
    if not len(rows):
        return seen
    values = series.values[rows]
    earlier = inside & (numbers < alarm.began.number) & requests.healthy[:, 0]
    hits = rows[values > max(alarm.usual, 0.8 * values.max() * bool(signal.quantity))]
    seen.share, seen.error = float(values.mean()), float(max(values.std(), 0.2) / len(rows) ** 0.5)
    seen.reach = len(rows) / int(series.valid[rows[0] : rows[-1] + 1].sum())
    seen.series = _over_time(series, inside, alarm)
    if quantity := signal.quantity:
        figures = quantity.of(requests)
        seen.before, seen.after = _median(figures[earlier]), _median(figures[rows])
    examples = hits[len(hits) // 4 :]
    since = inside & (numbers > (alarm.began.number + alarm.detected.number) // 2)
    since &= numbers < (over.number if over else np.inf)
    if signal.of_lists:
        blamed = requests.blamed[hits, COLUMNS[signal.key]]
        if signal.name == "silent_passages":
            blamed = blamed * ~np.isin(blamed, requests.passages[since])
        keys, first, times = np.unique(blamed, return_index=True, return_counts=True)
        commonest = [place for place in np.lexsort((first, -times)) if keys[place]][:_MOST_NAMED]
        seen.passages = _witnesses(keys[commonest], requests.passages, requests, epoch.stop)
        examples = hits[first[commonest]] if commonest else examples
    if signal.aspect == "results" and signal.shows != "news":
        silent = _silent_sources(requests.sources[earlier], requests.sources[since])
        if signal.name in ("crowding", "near_duplicates"):
            seen.sources = seen.passages
        else:
            seen.sources = _witnesses(silent, requests.sources, requests, epoch.stop)
    if signal.aspect in ("results", "empty"):
        seen.pair = _pair(requests[earlier], requests[hits])
    seen.examples = requests.seq[examples[:_MOST_EXAMPLES]].tolist()
    seen.new_segment = _new_segment(requests, hits, alarm)
    seen.witnesses.update(
        seen.examples, seen.pair, (seq for seq, _ in seen.passages + seen.sources)
    )
    return seen


def _over_time(series: Series, inside: Array, alarm: Alarm) -> list[tuple[int, float]]:
    """Up to now, from well before it began."""
    requests, quantity = series.requests, series.signal.quantity
    values = quantity.of(requests) if quantity else series.values
    shown = np.flatnonzero(inside & series.valid & np.isfinite(values))
    began = int(requests.number[shown].searchsorted(alarm.began.number))
    shown = shown[max(began - max(len(shown) - began, 500), 0) :]
    middle = np.median if quantity else np.mean
    return [
        (int(requests.time[chunk[len(chunk) // 2]]), float(middle(values[chunk])))
        for chunk in np.array_split(shown, np.clip(len(shown) // 25, 1, _POINTS))
        if len(chunk)
    ]


def _silent_sources(earlier: Array, since: Array) -> Array:
    """Those that have not been retrieved for too long to be chance, the commonest first."""
    ordered = np.sort(earlier, axis=1)
    once_a_request = ordered[np.diff(ordered, axis=1, prepend=0) != 0]
    sources, counts = np.unique(once_a_request, return_counts=True)
    exposure = since.any(axis=1).sum() / max(earlier.any(axis=1).sum(), 1)
    silent = (counts * np.log1p(exposure) > -np.log(_CHANCE)) & ~np.isin(sources, since)
    commonest: Array = sources[silent][np.argsort(-counts[silent], kind="stable")][:_MOST_NAMED]
    return commonest


def _witnesses(keys: Array, table: Array, requests: History, stop: int) -> list[Witness]:
    """The latest request that holds each key, as the likeliest to be stored still."""
    places = (np.flatnonzero(table[:stop].ravel() == key)[-1:] for key in keys)
    found = (divmod(int(place[0]), table.shape[1]) for place in places if len(place))
    return [(int(requests.seq[row]), rank) for row, rank in found]


def _pair(earlier: History, hits: History) -> list[int]:
    """One question before and after, with other results."""
    if not (earlier and hits):
        return []
    before = earlier[latest_with(hits.query, earlier.query)]
    # A text that most requests have is a placeholder.
    telling = (hits.query != 0) & (hits.query != np.median(earlier.query[-9:]) * _alike(earlier))
    differs = (before.passages[:, :TOP] != hits.passages[:, :TOP]) * 0.5 ** np.arange(TOP)
    contrast = differs.sum(axis=1) * (before.query == hits.query) * telling
    best = contrast.argmax()
    return [int(before.seq[best]), int(hits.seq[best])] if contrast[best] else []


def _alike(requests: History) -> bool:
    return bool((requests.query[-9:] == requests.query[-1]).all())


def _new_segment(requests: History, hits: Array, alarm: Alarm) -> int:
    """A model or tag value that earlier traffic never had, and nearly all the hits do."""
    segments, counts = np.unique(requests.segments[hits], return_counts=True)
    earlier = requests.segments[requests.number < alarm.earliest.number - 200]
    new = segments[(counts >= 0.8 * len(hits)) & ~np.isin(segments, earlier)]
    if alarm.signal == "new_model" and len(hits):
        return int(requests.model[hits[len(hits) // 4]])
    return int(new[0]) if len(new) else ALL


def _median(values: Array) -> float | None:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else None
