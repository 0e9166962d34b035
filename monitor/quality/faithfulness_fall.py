"""Whether the latest answers are less faithful than those of the two weeks before."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

DAY = 86_400
BASELINE_DAYS = 14
LONGEST_WINDOW_DAYS = 7
# The window is a day, or as much longer as it takes to hold this many answers.
_WANTED_IN_WINDOW = 60
_FEWEST_IN_WINDOW = 20
FEWEST_IN_BASELINE = 100
_SMALLEST_FALL = 0.05
_STANDARD_ERRORS = 4.0
# Days differ in what is asked, by more than a few of them can show.
_LEAST_BETWEEN_DAYS = 0.012
# A day this far under the median was a fault, and must not hide the next one.
_FAULTY_DAY = 0.12


@dataclass(frozen=True)
class Scores:
    """Of graded answers, the oldest first."""

    seconds: NDArray[np.float64]
    repeat_keys: NDArray[np.uint32]
    values: NDArray[np.float64]

    def distinct(self, start: float, end: float) -> NDArray[np.intp]:
        """The places of those after `start`, up to `end`. One answer given to one question many
        times is one verdict, right or wrong, so only its last time counts."""
        first, stop = np.searchsorted(self.seconds, [start, end], side="right")
        _, from_end = np.unique(self.repeat_keys[first:stop][::-1], return_index=True)
        places: NDArray[np.intp] = np.sort(stop - 1 - from_end)
        return places


@dataclass(frozen=True)
class Reading:
    value: float
    count: int
    start: float
    baseline: float
    baseline_count: int
    allowed: float
    """The fall that noise could explain."""

    @property
    def fell(self) -> bool:
        return self.baseline - self.value > self.allowed

    @property
    def recovered(self) -> bool:
        """Well short of the bar, so that an alert does not come and go."""
        return self.baseline - self.value < self.allowed / 4


def reading(scores: Scores, now: float, alert_since: float | None = None) -> Reading | None:
    """None where too few answers are graded. An open alert keeps the baseline that it had."""
    start = _window_start(scores, now)
    recent = scores.values[scores.distinct(start, now)]
    if len(recent) < _FEWEST_IN_WINDOW or not len(scores.distinct(now - DAY, now)):
        return None
    days = _healthy_days(scores, min(start, _window_start(scores, alert_since or now)))
    usual = np.concatenate([*days, []])
    if len(usual) < FEWEST_IN_BASELINE:
        return None
    # A few bad answers among nearly perfect ones are less of a surprise than the baseline says.
    variance = max(usual.var(), (usual.var() + recent.var()) / 2)
    noise = variance * (1 / len(recent) + 1 / len(usual))
    error = math.sqrt(noise + _between_days(days, usual) * (1 + 1 / len(days)))
    allowed = max(_SMALLEST_FALL, _STANDARD_ERRORS * error)
    return Reading(
        float(recent.mean()), len(recent), start, float(usual.mean()), len(usual), allowed
    )


def _window_start(scores: Scores, now: float) -> float:
    longest = now - LONGEST_WINDOW_DAYS * DAY
    places = scores.distinct(longest, now)
    if len(places) <= _WANTED_IN_WINDOW:
        return longest
    return min(now - DAY, float(scores.seconds[places[-_WANTED_IN_WINDOW - 1]]))


def _healthy_days(scores: Scores, end: float) -> list[NDArray[np.float64]]:
    ends = (end - n * DAY for n in range(BASELINE_DAYS))
    days = [scores.values[places] for e in ends if len(places := scores.distinct(e - DAY, e))]
    if not days:
        return []
    median, spread = np.median([day.mean() for day in days]), np.concatenate(days).std()
    return [
        day
        for day in days
        if median - day.mean() <= max(_FAULTY_DAY, 3 * spread / math.sqrt(len(day)))
    ]


def _between_days(days: list[NDArray[np.float64]], usual: NDArray[np.float64]) -> float:
    """The variance of the days' true means, by moments."""
    counts = np.array([len(day) for day in days])
    spread = counts @ (np.array([day.mean() for day in days]) - usual.mean()) ** 2
    excess = spread - (len(days) - 1) * usual.var()
    scale = len(usual) - counts @ counts / len(usual)
    return max(float(excess / scale) if scale else 0, _LEAST_BETWEEN_DAYS**2)
