"""How far a change in what people ask could move each signal, with nothing wrong."""

import numpy as np

from monitor.drift.memory import Habits
from monitor.drift.sample import Array, Sample
from monitor.drift.signals.catalogue import DIFFERS, FAMILY, SCORED, SIGNALS

_ALLOWANCE = np.array([signal.allowance for signal in SIGNALS])
_UNPAIRED_SCORES = SCORED & DIFFERS & [signal.name != "low_scores" for signal in SIGNALS]
_RANKING = np.array([signal.name == "ranking" for signal in SIGNALS]) & ~DIFFERS
# In standard deviations of a share, were a segment's subjects drawn anew.
_DEVIATIONS = np.where(DIFFERS, 3.0, 1.5) * (FAMILY == "retrieval")


class Allowances:
    def __init__(self, habits: Habits, memory: Sample) -> None:
        # The shift of all scores is the cruder evidence. It counts for less where questions can be
        # told by their text, and for more where precedents are rare.
        reliance = 1.8 if habits.same_means_alike else 1.0
        leniency = 0.4 + (reliance - 0.4) * min(1.0, habits.familiarity / 0.8)
        self._overall = _ALLOWANCE * np.where(_UNPAIRED_SCORES, leniency, 1.0)
        # With churn, another list is one past a quantile, and its share steps when that does.
        self._overall += 0.1 * _RANKING * (habits.churn > 0)
        self._memory = memory[memory.found > 0] if (memory.found == 0).any() else memory
        _, self._subjects = np.unique(self._memory.docs[:, 0], return_inverse=True)
        self._narrowness = _narrowness(self._subjects)

    def of(self, segment: int) -> Array:
        """A segment that asks about few things swings more when one of them comes or goes."""
        narrower = _narrowness(self._subjects[self._memory.within(segment)]) - self._narrowness
        allowance: Array = self._overall + _DEVIATIONS * max(narrower, 0.0)
        return allowance


def _narrowness(subjects: Array) -> float:
    """The arcsine error of a share, from the effective number of best passages."""
    counts = np.bincount(subjects)
    coincidence = counts @ (counts - 1) / max(len(subjects) * (len(subjects) - 1), 1)
    return float(0.5 * np.sqrt(coincidence))
