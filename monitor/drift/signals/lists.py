"""New requests' lists of passages, beside the healthy lists of their cohort."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from monitor.drift.detect.cooccurrence import (
    Absences,
    Exposure,
    Graph,
    contained,
    latest_with,
    nearest_lists,
)
from monitor.drift.reference import WARM_UP, Cohorts, Reference
from monitor.drift.sample import ALL, TOP, Array, History

_LATEST = 1_500
# Absences are followed in so many segments apart.
_MOST_SEGMENTS = 12


class Lists:
    """Passages are keyed by cohort too, so that each cohort has its own co-occurrences."""

    def __init__(self, reference: Reference, absences: Absences) -> None:
        everything, start = reference.requests, reference.start
        by_model, cohorts = (reference.cohorts("results", per_model=one) for one in (True, False))
        rows = by_model.known & everything.distinct
        # With no reference yet, any row will do: nothing is judged.
        rows[0] |= not rows.any()
        self.requests, self.earlier = everything[start:], everything[rows]
        self.preceding = everything[reference.window : start]
        self._by_model, self._cohorts, self._start, self._rows = by_model, cohorts, start, rows
        self._everything = everything
        self.graph = Graph(self._keyed(by_model, rows))
        self.codes = self.graph.codes(self._keyed(by_model, slice(start, None)))
        # Every request has a length of query, which no index is divided by.
        tags, sizes = np.unique(self.earlier.segments[-_LATEST:, 1:], return_counts=True)
        large = (sizes > _LATEST / _MOST_SEGMENTS / 2) & (sizes < min(len(self.earlier), _LATEST))
        largest = tags[large][np.argsort(-sizes[large], kind="stable")[:_MOST_SEGMENTS]].tolist()
        members = {segment: self.requests.within(segment) for segment in sorted({ALL, *largest})}
        self.exposure = Exposure(self.graph, self.codes, self.requests.distinct, members, absences)

    def left_out(self, measure: Callable[[Array], Array]) -> Array:
        """For each request, its cohort's mean of a measure of the graph's own latest lists."""
        values = measure(self.graph.own_codes[-_LATEST:])
        cohorts, known = self._by_model.codes, np.isfinite(values)
        own, size = cohorts[self._rows][-_LATEST:][known], cohorts.max() + 1
        means = np.bincount(own, values[known], size) / np.maximum(np.bincount(own, None, size), 1)
        expected: Array = means[cohorts[self._start :]]
        return expected

    def ready(self, *, per_model: bool) -> Array:
        """The requests whose cohort has enough lists to compare with."""
        cohorts = self._by_model if per_model else self._cohorts
        ready: Array = cohorts.count(cohorts.known)[self._start :] >= WARM_UP // 2
        return ready & (self.requests.found > 0)

    def quantile(self, earlier: Array, share: float) -> Array:
        """For each request, that quantile of the healthy requests' values in its cohort."""
        codes, found = self._by_model.codes, np.full(len(self.requests), np.nan)
        for code in np.flatnonzero(np.bincount(codes[self._start :])):
            if len(own := earlier[(codes[self._rows] == code) & np.isfinite(earlier)]):
                found[codes[self._start :] == code] = np.quantile(own, share)
        return found

    def passage_of(self, codes: Array) -> Array:
        """The plain key of one passage of the graph for each request."""
        keyed = self.graph.passages[codes] - self._by_model.keys[self._start :]
        return np.where(codes > 0, keyed, np.uint32(0))

    @cached_property
    def new(self) -> Array:
        """For each result: the reference does not have it."""
        new: Array = (self.codes == 0) & (self.requests.passages != 0)
        return new

    @cached_property
    def first_new(self) -> Array:
        return first_of(self.requests.passages[:, :TOP], self.new[:, :TOP])

    @cached_property
    def length(self) -> Array:
        length: Array = np.maximum((self.requests.passages != 0).sum(axis=1), 1)
        return length

    @cached_property
    def same_text(self) -> tuple[History, Array]:
        """The latest healthy request with each one's text, and whether there is one."""
        keys = self._everything.query + self._by_model.keys
        rows = latest_with(keys[self._start :], keys[self._rows])
        found = (keys[self._rows][rows] == keys[self._start :]) & (self.requests.query != 0)
        return self.earlier[rows], found

    @cached_property
    def nearest(self) -> tuple[History, Array]:
        """The healthy request with the most results in common, and which of its own are kept."""
        now, then = (self._keyed(self._cohorts, r) for r in (slice(self._start, None), self._rows))
        rows = nearest_lists(now, then)
        return self.earlier[rows], contained(then[rows], now)

    def _keyed(self, cohorts: Cohorts, rows: slice | Array) -> Array:
        passages = self.requests.passages if isinstance(rows, slice) else self.earlier.passages
        keyed: Array = (passages + cohorts.keys[rows, None]) * (passages != 0)
        return keyed


def first_of(passages: Array, flags: Array) -> Array:
    """Each row's first flagged passage, or none."""
    chosen: Array = passages[np.arange(len(flags)), flags.argmax(axis=1)] * flags.any(axis=1)
    return chosen


def among(judged: Array, values: Array) -> Array:
    return np.where(judged, values, np.nan)
