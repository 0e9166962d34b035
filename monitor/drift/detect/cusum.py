"""Page's cumulative sum and the likelihood of a change point, for values between 0 and 1.

Levels are arcsines of the square root of a share, on which scale noise is the same at any share.
While the true share is within tolerance, a run reaches the height h with probability under exp(-h).
"""

import numpy as np

from monitor.drift.sample import Array

# A share of 99.75%. At 100% one exception would be infinite evidence.
_HIGHEST = np.float32(np.pi / 2 - 0.05)
# Likewise, nothing is taken to be rarer than this.
_RAREST = 0.002


def level(share: Array | float) -> Array:
    angle: Array = np.arcsin(np.sqrt(np.clip(share, 0, 1)))
    return angle


def log_ratio(values: Array | float, lower: Array, step: Array | float) -> Array:
    """Each value's binomial log-likelihood ratio, for the level `lower + step` against `lower`."""
    low = np.sin(np.minimum(lower, _HIGHEST)) ** 2
    high = np.sin(np.minimum(lower + step, _HIGHEST)) ** 2
    ratio: Array = values * np.log(high / low) + (1 - values) * np.log((1 - high) / (1 - low))
    return ratio


def heights(evidence: Array, start: float = 0) -> Array:
    """The sum after each entry along the last axis, never allowed below zero."""
    total: Array = np.cumsum(evidence, axis=-1) + start
    total -= np.minimum(np.minimum.accumulate(total, axis=-1), 0)
    return total


def first(flags: Array) -> int | None:
    return int(flags.argmax()) if flags.any() else None


def run_start(climb: Array) -> int | None:
    """Where the last climb left zero. None if it was already under way."""
    from_end = first(climb[::-1] <= 0)
    return None if from_end is None else len(climb) - from_end


def rise(count: Array | float, total: Array | float, expected: Array | float) -> Array:
    """The log-likelihood ratio that so many values with this total lie above their expected one."""
    share = np.clip(np.divide(total, np.maximum(count, 1), dtype=float), 1e-12, 1 - 1e-12)
    usual = np.clip(expected / np.maximum(count, 1), _RAREST, 1 - _RAREST)
    divergence = share * np.log(share / usual) + (1 - share) * np.log((1 - share) / (1 - usual))
    return np.where(share > usual, count * divergence, 0)


def rises_since(values: Array, expected: Array) -> Array:
    """For each place, `rise` of all values from there on. It peaks at the likeliest onset."""
    total, usual = (np.cumsum(one[::-1], dtype=float)[::-1] for one in (values, expected))
    return rise(np.arange(len(values), 0, -1), total, usual)


def last_step(values: Array, least: float) -> int:
    """Where the mean last stepped by `least` standard errors or more, by binary segmentation."""
    before = np.arange(1, len(values))
    gap = np.abs(np.cumsum(values - values.mean())[:-1])
    errors = gap / np.sqrt(before * before[::-1] / len(values)) / max(values.std(), 0.1)
    # A part has at least five values, so that one stray is not a step.
    errors[:4] = errors[-4:] = 0
    if errors.max(initial=0) < least:
        return 0
    place = int(errors.argmax()) + 1
    return place + last_step(values[place:], least)
