"""Page's cumulative sum: weighs the evidence after every request, so there is no window to size.

The sum is a log-likelihood ratio of a raised share against the highest tolerated one. While the
true share is within tolerance, a run reaches the height h with probability under exp(-h).
"""

import numpy as np

from monitor.drift.sample import Array

_HIGHEST = np.pi / 2 - 0.05


def weights(lower: Array, step: Array) -> tuple[Array, Array]:
    """For arcsine levels: a request adds `slope * hit + base` to the evidence for the higher."""
    low = np.sin(np.minimum(lower, _HIGHEST)) ** 2
    high = np.sin(np.minimum(lower + step, _HIGHEST)) ** 2
    base = np.log((1 - high) / (1 - low))
    return (np.log(high / low) - base).astype(np.float32), base.astype(np.float32)


def heights(evidence: Array, start: Array | float) -> Array:
    """The sum after each request along the last axis, never allowed below zero."""
    total = np.cumsum(evidence, axis=-1)
    total += np.asarray(start, np.float32)[..., None]
    total -= np.minimum(np.minimum.accumulate(total, axis=-1), 0)
    return total


def first(flags: Array) -> int | None:
    return int(flags.argmax()) if flags.any() else None


def run_start(climb: Array) -> int | None:
    """Where the last climb left zero. None if it was already under way."""
    from_end = first(climb[::-1] <= 0)
    return None if from_end is None else len(climb) - from_end
