"""Which documents fail more often than the rest, beyond chance and by enough to matter."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]

LEAST_FAILED = 3
FALSE_DISCOVERIES = 0.05
# Some subjects are simply harder, which a busy week would prove of half of all documents.
_TIMES_USUAL, _OF_THE_REST = 1.5, 0.1
# The usual rate is an estimate too, so it is taken about a standard error higher.
_USUAL_QUANTILE = 0.8


class Ranks(NamedTuple):
    order: list[int]
    """Positions, by a lower bound on the failures beyond the usual rate, the most first."""
    stands_out: NDArray[np.bool_]


def rank(failed: Counts, judged: Counts, all_failed: int, all_judged: int, tests: int) -> Ranks:
    """Each against the rest of the totals. `tests` counts the documents that could stand out."""
    if not len(failed):
        return Ranks([], np.zeros(0, bool))
    from scipy.special import betainc, betaincinv

    rest_failed, rest_judged = np.maximum(all_failed - failed, 0), all_judged - judged
    rest_passed = rest_judged - rest_failed
    usual = np.where(
        rest_passed > 0, betaincinv(rest_failed + 1, rest_passed.clip(1), _USUAL_QUANTILE), 1
    )
    limit = np.minimum(_TIMES_USUAL * usual, usual + _OF_THE_REST * (1 - usual))
    chance = np.where(failed >= LEAST_FAILED, betainc(failed, judged - failed + 1, limit), 1)
    # Benjamini and Hochberg's rule.
    rising = np.sort(chance)
    passing = rising[rising <= FALSE_DISCOVERIES * np.arange(1, len(rising) + 1) / max(tests, 1)]
    least_share = betaincinv(failed, judged - failed + 1, 0.025)
    excess = judged * (least_share - rest_failed / rest_judged.clip(1))
    order = np.lexsort((-failed, -excess))
    return Ranks(order.tolist(), chance <= passing.max(initial=-1))
