"""The daily and weekly rhythm of a figure."""

import numpy as np

from monitor.drift.sample import DAY, HOUR, Array

SLOTS = 24 + 7
HALF_LIFE = 14 * DAY
# A time that has had this many requests is half believed.
_DOUBT = 20


def learn(tides: Array, times: Array, values: Array) -> Array:
    """`tides` holds sums and counts for each hour of the day, then for each day of the week."""
    known = np.isfinite(values)
    slots = _slots(times[known]).ravel()
    new = [np.bincount(slots, weights, SLOTS) for weights in (np.tile(values[known], 2), None)]
    learnt: Array = tides * 0.5 ** ((times[-1] - times[0]) / HALF_LIFE) + new
    return learnt


def at(tides: Array, times: Array) -> Array:
    """How far above its average the figure usually is at these times."""
    sums, counts = tides
    level = (sums - counts * sums.sum() / max(counts.sum(), 1)) / (counts + _DOUBT)
    tide: Array = level[_slots(times)].sum(axis=0)
    return tide


def _slots(times: Array) -> Array:
    return np.stack([times // HOUR % 24, 24 + times // DAY % 7])
