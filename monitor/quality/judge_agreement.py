"""How well a judge's yes or no agrees with a person's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.quality.intervals import TAIL, Estimate
from monitor.quality.ranking import Floats

_DRAWS = 20_000


@dataclass(frozen=True)
class Confusion:
    both_faithful: int = 0
    only_judge_objects: int = 0
    only_person_objects: int = 0
    both_unfaithful: int = 0

    @classmethod
    def of(cls, pairs: Sequence[tuple[bool, bool]]) -> "Confusion":
        """From whether the person, and then the judge, found each answer faithful."""
        count = Counter(pairs)
        return cls(count[True, True], count[True, False], count[False, True], count[False, False])

    @property
    def total(self) -> int:
        return sum(vars(self).values())


def agreement_of(confusion: Confusion) -> tuple[Estimate | None, Estimate | None]:
    """Cohen's kappa and balanced accuracy with 95% intervals, each None where it is undefined.

    The intervals come from the four shares' posterior under Jeffreys' prior. A bootstrap would
    never draw an empty cell, and so would be sure of perfect agreement after a few answers.
    """
    cells = np.array(list(vars(confusion).values()), dtype=np.float64)
    draws = np.random.default_rng(0).dirichlet(cells + 0.5, _DRAWS).T
    estimates = []
    for measure in (_kappa, _balanced_accuracy):
        with np.errstate(invalid="ignore"):
            value = float(measure(cells))
        low, high = np.quantile(measure(draws), [TAIL, 1 - TAIL]).tolist()
        estimate = Estimate(value, min(low, value), max(high, value), confusion.total)
        estimates.append(None if np.isnan(value) else estimate)
    return estimates[0], estimates[1]


def _kappa(cells: Floats) -> Floats:
    both, judge, person, neither = cells
    by_chance = (both + judge) * (judge + neither) + (both + person) * (person + neither)
    return np.asarray(2 * (both * neither - judge * person) / by_chance)


def _balanced_accuracy(cells: Floats) -> Floats:
    both, judge, person, neither = cells
    return np.asarray((both / (both + judge) + neither / (person + neither)) / 2)
