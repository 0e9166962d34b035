"""When passages were retrieved."""

import numpy as np

from monitor.drift.sample import Array

LONGEST_WAIT = 1_500


class Sightings:
    def __init__(self, docs: Array) -> None:
        keys = docs.astype(np.int64) << 24 | np.arange(len(docs))[:, None]
        self._sorted = np.sort(keys.ravel())

    def between(self, docs: Array, start: Array, end: Array) -> Array:
        """How often each passage was retrieved from its row `start` up to its row `end`."""
        keys = docs.astype(np.int64) << 24
        before = self._sorted.searchsorted(keys | np.maximum(start, 0))
        count: Array = self._sorted.searchsorted(keys | end) - before
        return count
