"""Which earlier requests a request is compared with, and what they lead one to expect of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.drift.detect import averages
from monitor.drift.model import Aspect
from monitor.drift.sample import ALL, DAY, HOUR, Array, History, holds, places, run_starts

ASPECTS: tuple[Aspect, ...] = ("results", "empty", "feedback", "latency")
# A cohort's first requests are its reference at once. Later ones wait until they have been judged.
WARM_UP = 500
SHORTEST_EPOCH = WARM_UP // 2
# The fewest requests that a mean is taken from. Its standard error is allowed for.
ENOUGH = 30
_MOST_SEGMENTS, _SMALLEST_SEGMENT = 100, 0.005
# Hour 0 was on a Thursday, so days 2 and 3 of each week are its weekend.
_WEEKEND = (2, 3)


@dataclass(frozen=True)
class Restart:
    """From this request on, a segment's requests are compared only with one another."""

    aspect: Aspect
    segment: int
    number: int


@dataclass(frozen=True)
class Cohorts:
    """Requests are alike, and form a cohort, if the same restarts apply to them."""

    keys: Array
    codes: Array
    known: Array  # the requests that make up the reference
    judged: Array  # those that are being compared with it

    def count(self, rows: Array) -> Array:
        """For each request, how many of these rows are in its cohort."""
        if not self.codes.any():
            return np.full(len(rows), np.count_nonzero(rows), float)
        counts: Array = np.bincount(self.codes, rows)[self.codes]
        return counts


class Reference:
    """Sees the history up to the row `start`. The rows from `window` on are still being judged."""

    def __init__(
        self, requests: History, window: int, start: int, restarts: Sequence[Restart]
    ) -> None:
        self.requests, self.window, self.start = requests, window, start
        self._restarts = restarts
        self._cohorts: dict[tuple[Aspect, bool], Cohorts] = {}

    def cohorts(self, aspect: Aspect, *, per_model: bool = False) -> Cohorts:
        if (aspect, per_model) not in self._cohorts:
            requests, rows = self.requests, np.arange(len(self.requests))
            keys = requests.model * np.uint32(per_model)
            judged = (rows >= self.window) & (requests.number >= WARM_UP)
            for one in self._restarts:
                if one.aspect == aspect:
                    inside = requests.within(one.segment)
                    applies = inside & (requests.number >= one.number)
                    judged &= applies | ~inside
                    keys += applies * np.uint32((one.segment + one.number) * 0x9E3779B1 % 2**32)
            codes = np.unique(keys.compress(run_starts(keys))).searchsorted(keys)
            known = requests.healthy[:, ASPECTS.index(aspect)] & (rows < self.start)
            for code in range(codes.max() + 1):
                own = np.flatnonzero(known & (codes == code))[WARM_UP:]
                known[own[own >= self.window]] = False
            self._cohorts[aspect, per_model] = Cohorts(keys, codes, known, judged & ~known)
        return self._cohorts[aspect, per_model]

    @cached_property
    def segments(self) -> Array:
        """The largest segments of the history, sorted, with ALL first."""
        names, counts = np.unique(self.requests.segments[: self.start], return_counts=True)
        recent = self.requests.segments[self.window : self.start]
        large = counts >= max(_SMALLEST_SEGMENT * self.start, ENOUGH / 3)
        large &= (counts < self.start) & holds(recent, names)
        return np.union1d(names[large][np.argsort(-counts[large])[:_MOST_SEGMENTS]], np.uint32(ALL))

    @cached_property
    def tags(self) -> list[Array]:
        """A factor for each column of the segments."""
        columns = places(self.segments, self.requests.segments).T
        return [np.ascontiguousarray(column) for column in columns if column[: self.start].any()]

    @cached_property
    def clock(self) -> list[Array]:
        """The hour of the day, and whether it is the weekend, as factors."""
        time = self.requests.time
        return [time // HOUR % 24, np.isin(range(7), _WEEKEND).astype(np.intp)[time // DAY % 7]]

    @cached_property
    def unseen_time(self) -> Array:
        """In the first week: the requests at a time of day or of the week that is not known yet."""
        known = self.cohorts("latency").known
        days = self.requests.time[known] // DAY
        days = days.compress(run_starts(days))
        if len(days) > 7:
            return np.zeros(len(known), bool)
        hour, weekend = self.clock
        # Part of a Saturday does not show what a weekend is like.
        kinds_seen = [(weekend[known] == 0).any(), np.isin(_WEEKEND, days % 7).all()]
        unseen: Array = (np.bincount(hour, known) < ENOUGH / 3)[hour]
        return unseen | ~np.take(kinds_seen, weekend)

    def standardised(self, values: Array, cohorts: Cohorts, least: float = 0) -> Array:
        """In standard deviations of the cohort."""
        known = cohorts.known & self.requests.distinct & np.isfinite(values)
        mean = averages.group_means(values, known, cohorts.codes)
        deviation = np.sqrt(averages.group_means((values - mean) ** 2, known, cohorts.codes))
        # Rounding must not make a figure that never varies stand out.
        deviation = np.maximum(deviation, 1e-4 * np.abs(mean) + least + 1e-12)
        scaled = np.clip((values - mean) / deviation, -6, 6)
        return np.where(cohorts.count(known) >= ENOUGH, scaled, np.nan)

    def adjusted(self, values: Array, cohorts: Cohorts) -> Array:
        """Less what segment and time account for."""
        known = cohorts.known & self.requests.distinct & np.isfinite(values)
        rest: Array = values - averages.additive_effects(values, known, self.tags + self.clock)
        return rest
