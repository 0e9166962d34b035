"""95% intervals for means of values between 0 and 1.

A normal interval collapses near 0 and 1, where recall lives. These follow Gaffke's bound, which
asks what the mean could be had one more, worst possible, value been seen. For values that are all
0 or 1 that is the Clopper-Pearson interval; for graded values it narrows with their spread.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

TAIL = 0.025


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    count: int


def interval(estimate: Estimate, form: str = "z.2f", joint: str = " to ") -> str:
    return f"{estimate.low:{form}}{joint}{estimate.high:{form}}"


def with_interval(estimate: Estimate | None) -> str:
    """For a table's cell, of which four must fit 80 columns."""
    return f"{estimate.value:.3f} ({interval(estimate, joint='-')})" if estimate else "none"


def in_words(estimate: Estimate, places: int = 2) -> str:
    """For a sentence."""
    return f"{estimate.value:z.{places}f} (95% interval {interval(estimate)})"


def estimate_mean(values: Sequence[float] | NDArray[np.floating]) -> Estimate | None:
    """The mean with its interval, or None where there are no values."""
    array = np.asarray(values, dtype=np.float64)
    return estimate_sums(len(array), float(array.sum()), float(np.square(array).sum()))


def estimate_share(hits: int, total: int) -> Estimate | None:
    """A share with its interval, or None out of nothing."""
    return estimate_sums(total, hits, hits)


def estimate_sums(count: int, total: float, squares: float) -> Estimate | None:
    """The same from the number of values, their sum and the sum of their squares."""
    if count == 0:
        return None
    return Estimate(total / count, *bounds_of_mean(count, total, squares, TAIL), count)


def bounds_of_mean(count: float, total: float, squares: float, tail: float) -> tuple[float, float]:
    """With a chance of `tail` beyond each."""
    mean = total / count
    low = _quantile_of_mean(count + 1, total, squares, tail)
    high = _quantile_of_mean(count + 1, total + 1, squares + 1, 1 - tail)
    return min(low, mean), max(high, mean)


def _quantile_of_mean(count: float, total: float, squares: float, level: float) -> float:
    """A quantile of the mean under uniformly random weights, by a beta of the same moments."""
    mean = total / count
    variance = (squares / count - mean**2) / (count + 1)
    if variance <= 1e-18:
        return mean
    weight = mean * (1 - mean) / variance - 1
    from scipy.special import betaincinv

    return float(betaincinv(mean * weight, (1 - mean) * weight, level))
