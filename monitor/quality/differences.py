"""The difference between two variants in a mean or a quantile, with its interval.

Each side gets the interval of `intervals.py`, for as many independent requests as its own are
worth, and the two are joined as in Newcombe's method (MOVER).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, hypot, inf
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from monitor.quality.intervals import bounds_of_mean
from monitor.quality.ranking import Floats

POWER = 0.8
# A quantile's interval needs this many independent values beyond the quantile.
_LEAST_BEYOND = 5
# One that has this share of both sides, such as the user "anonymous", stands for no one in
# particular.
_PLACEHOLDER = 0.25


@dataclass(frozen=True)
class Side:
    values: Floats
    weights: Floats
    """They add up to 1."""
    clusters: Sequence[NDArray[np.intp]] = ()
    """For each way in which requests may be alike, such as by user: a small number for each."""

    @property
    def size(self) -> float:
        """The number of equally weighted values that these are worth."""
        return float(1 / np.square(self.weights).sum())


@dataclass(frozen=True)
class Gap:
    """The second side less the first."""

    first: float
    second: float
    low: float | None
    high: float | None
    """Both are None where there are too few independent values."""
    inflation: float
    """How many values are worth one independent value."""


def mean_gap(first: Side, second: Side, tail: float) -> Gap:
    """`tail` is the chance that the truth lies beyond each end of the interval."""
    least = min(0, first.values.min(), second.values.min())
    most = max(1, first.values.max(), second.values.max())
    if (least, most) != (0, 1):
        every = np.concatenate([first.values, second.values])
        least, most = every.min(), every.max()
    span = most - least or 1
    scaled = [(side.values - least) / span for side in (first, second)]
    inflation = _inflation((first, second), scaled, tail)
    ends = []
    for side, values in zip((first, second), scaled, strict=True):
        mean, square = (np.average(each, weights=side.weights) for each in (values, values**2))
        count = side.size / inflation
        low, high = bounds_of_mean(count, count * mean, count * square, tail) if count else (0, 1)
        ends.append([float(least + span * each) for each in (low, mean, high)])
    return _joined(ends, inflation, known=inflation < inf)


def quantile_gap(first: Side, second: Side, share: float, tail: float) -> Gap:
    """By Woodruff's method: the interval of the share under the quantile, read off the values."""
    sides = first, second
    orders = [np.argsort(side.values) for side in sides]
    reached = [np.cumsum(side.weights[order]) for side, order in zip(sides, orders, strict=True)]

    def quantile(n: int, level: float) -> float:
        place = min(int(np.searchsorted(reached[n], level)), len(orders[n]) - 1)
        return float(sides[n].values[orders[n][place]])

    under = [(side.values <= quantile(n, share)).astype(float) for n, side in enumerate(sides)]
    inflation = _inflation(sides, under, tail)
    counts = [side.size / inflation for side in sides]
    known = min(counts) * min(share, 1 - share) >= _LEAST_BEYOND
    ends = []
    for n, count in enumerate(counts):
        low, high = bounds_of_mean(count, count * share, count * share, tail) if known else (0, 1)
        ends.append([quantile(n, level) for level in (low, share, high)])
    return _joined(ends, inflation, known=known)


def values_needed(variance: float, difference: float, tail: float) -> int:
    """The independent values on each side with which a true `difference` is usually found."""
    quantile = NormalDist().inv_cdf
    plain = 2 * variance * ((quantile(1 - tail) + quantile(POWER)) / difference) ** 2
    # The intervals allow for one more, worst possible, value on each side.
    return ceil(plain + 3 / difference)


def _joined(ends: Sequence[Sequence[float]], inflation: float, *, known: bool) -> Gap:
    (first_low, first, first_high), (second_low, second, second_high) = ends
    if not known:
        return Gap(first, second, None, None, inflation)
    low = second - first - hypot(second - second_low, first_high - first)
    high = second - first + hypot(second_high - second, first - first_low)
    return Gap(first, second, low, high, inflation)


def _inflation(sides: Sequence[Side], values: Sequence[Floats], tail: float) -> float:
    """The difference's variance over what independent values would give, and never under 1."""
    if min(len(each) for each in values) < 2:
        return inf
    pairs = list(zip(sides, values, strict=True))
    errors = [own - side.weights @ own for side, own in pairs]
    if all(np.ptp(own) == 0 for own in values):
        # Nothing shows how alike a cluster's values are, so they are taken to be the same.
        errors = [np.ones(len(own)) for own in values]
    parts = [side.weights * error for side, error in zip(sides, errors, strict=True)]
    plain = sum(s.weights @ e**2 / s.size for s, e in zip(sides, errors, strict=True))
    weighted = sum(float(part @ part) for part in parts) / plain
    alone = [np.arange(len(values[0])), len(values[0]) + np.arange(len(values[1]))]
    independent = _margin(sides, parts, alone, tail)
    if not 0 < independent < inf:
        return inf
    ways = zip(sides[0].clusters, sides[1].clusters, strict=True)
    added = (max(0, _margin(sides, parts, way, tail) / independent - 1) for way in ways)
    return float(max(1, weighted) * (1 + sum(added)))


def _margin(
    sides: Sequence[Side],
    parts: Sequence[Floats],
    clusters: Sequence[NDArray[np.intp]],
    tail: float,
) -> float:
    """The squared margin of error, by leaving out one cluster at a time (CR3)."""
    from scipy.special import stdtrit

    count = 1 + max(int(own.max()) for own in clusters)
    shares = [np.bincount(c, side.weights, count) for side, c in zip(sides, clusters, strict=True)]
    real = np.minimum(*shares) <= _PLACEHOLDER
    moves, singles, fewest = [], 0.0, inf
    for side, part, own, share in zip(sides, parts, clusters, shares, strict=True):
        single = ~real[own]
        concentration = np.square(share[real]).sum() + np.square(side.weights[single]).sum()
        if concentration > 1 - 1e-9:
            return inf
        moves.append(np.bincount(own, part, count)[real] / (1 - share[real]))
        singles += np.square(part[single] / (1 - side.weights[single])).sum()
        fewest = min(fewest, 1 / concentration)
    variance = np.square(moves[1] - moves[0]).sum() + singles
    return float(variance * stdtrit(max(1, fewest - 1), tail) ** 2)
