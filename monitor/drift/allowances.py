"""How far a change in what people ask could move each signal, with nothing wrong."""

import numpy as np

from monitor.drift.memory import Habits
from monitor.drift.sample import ALL, Array, Sample
from monitor.drift.signals.catalogue import DIFFERS, FAMILY, SCORED, SIGNALS

_ALLOWANCE = np.array([signal.allowance for signal in SIGNALS])
_UNPAIRED_SCORES = SCORED & DIFFERS
# In standard deviations of a share, were a segment's subjects drawn anew.
_DEVIATIONS = np.where(DIFFERS, 3.0, 1.5) * (FAMILY == "retrieval")


class Allowances:
    def __init__(self, habits: Habits, memory: Sample | None) -> None:
        # The shift of all scores is the cruder evidence. It counts for less where questions can be
        # told by their text, and for more where precedents are rare.
        reliance = 1.8 if habits.same_means_alike else 1.0
        leniency = 0.4 + (reliance - 0.4) * min(1.0, habits.familiarity / 0.8)
        self._overall = _ALLOWANCE * np.where(_UNPAIRED_SCORES, leniency, 1.0)
        self._memory = memory
        self._narrowness = self._narrowness_of(ALL)

    def of(self, segment: int) -> Array:
        """A segment that asks about few things swings more when one of them comes or goes."""
        narrower = 0.0 if segment == ALL else self._narrowness_of(segment) - self._narrowness
        allowance: Array = self._overall + _DEVIATIONS * max(narrower, 0.0)
        return allowance

    def _narrowness_of(self, segment: int) -> float:
        """The arcsine error of a share, from the effective number of best passages."""
        if not self._memory:
            return 0.0
        best = self._memory.docs[self._memory.within(segment), 0]
        _, counts = np.unique(best[best != 0], return_counts=True)
        coincidence = (counts * (counts - 1)).sum() / max(len(best) * (len(best) - 1), 1)
        return float(0.5 * np.sqrt(coincidence))
