"""Weights that compare two variants at the same times, however their split of the traffic moved.

A variant that ran only on the good days would otherwise look better than it is.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from monitor.quality.ranking import Floats

Places = NDArray[np.intp]

# Added to what the best of many stretches reaches by chance.
_EVIDENCE = 6
# A conversation's requests come together, so the split varies more than a coin's would.
_LONGEST_BURST = 20
_STEPS_TO_SEE_BURSTS = 20
# A hand-over from one variant to the other falls within this many steps.
_HAND_OVER = 2


def overlap_weights(first: Floats, second: Floats) -> tuple[Floats, Floats] | None:
    """From each variant's requests in each step of time, the weight of one of its requests then.

    It is the other variant's share of that phase, so both have the same weight in every phase and
    none where one ran alone. With a steady split all of a variant's requests weigh the same. None
    where the two never ran side by side.
    """
    active = np.flatnonzero(first + second)
    share = np.zeros(len(first))
    for phase in _phases(first[active], second[active]):
        steps = active[phase]
        share[steps] = second[steps].sum() / (first[steps] + second[steps]).sum()
    shared = (share > 0) & (share < 1)
    few = max(counts[shared].sum() / counts.sum() for counts in (first, second)) < 0.5
    if few and shared.sum() <= _HAND_OVER:
        return None
    return share * shared, (1 - share) * shared


def _phases(first: Floats, second: Floats) -> list[slice]:
    """Cuts out the stretch whose split differs most from the rest, until none differs."""
    burst = _burstiness(first, second)
    phases, waiting = [], [(0, len(first))]
    while waiting:
        start, stop = waiting.pop()
        odd = _oddest(first[start:stop], second[start:stop], burst)
        if odd is None:
            phases.append(slice(start, stop))
        else:
            edges = sorted({start, start + odd[0], start + odd[1], stop})
            waiting += pairwise(edges)
    return phases


def _oddest(first: Floats, second: Floats, burst: float) -> tuple[int, int] | None:
    """By the G-test of each stretch against all the rest."""
    if len(first) < 2 or not (first.any() and second.any()):
        return None
    starts, stops = _stretches(first, second)
    sums = [np.concatenate([[0], np.cumsum(counts)]) for counts in (first, second)]
    inside = [each[stops] - each[starts] for each in sums]
    outside = [each[-1] - own for each, own in zip(sums, inside, strict=True)]
    whole = [each[-1:] for each in sums]
    evidence = 2 * (_likelihood(*inside) + _likelihood(*outside) - _likelihood(*whole))
    best = int(np.argmax(evidence))
    if evidence[best] < burst * (2 * np.log(len(starts)) + _EVIDENCE):
        return None
    return int(starts[best]), int(stops[best])


def _stretches(first: Floats, second: Floats) -> tuple[Places, Places]:
    """Overlapping ones of every scale, each beginning and end, and each absence of a variant."""
    count = len(first)
    starts, stops = [np.zeros(count - 1, np.intp)], [np.arange(1, count)]
    for width in (2**power for power in range(count.bit_length())):
        starts.append(np.arange(0, count - width + 1, max(1, width // 2)))
        stops.append(starts[-1] + width)
    for counts in (first, second):
        present = np.concatenate([[-1], np.flatnonzero(counts), [count]])
        starts.append(present[:-1] + 1)
        stops.append(present[1:])
    return np.concatenate(starts), np.concatenate(stops)


def _likelihood(first: Floats, second: Floats) -> Floats:
    """The logarithm, of these counts under their own split."""
    one, other, both = (n * np.log(np.maximum(n, 1)) for n in (first, second, first + second))
    return np.asarray(one + other - both)


def _burstiness(first: Floats, second: Floats) -> float:
    """How much more the split varies from one step to the next than a coin's would."""
    if len(first) < _STEPS_TO_SEE_BURSTS:
        return 1
    total, overall = first + second, second.sum() / (first + second).sum()
    jumps = np.diff(second / total) ** 2 / (1 / total[:-1] + 1 / total[1:])
    # The largest are real changes. Busy steps tell the most about bursts.
    jumps = np.minimum(jumps, np.quantile(jumps, 0.98, method="lower"))
    usual = np.average(jumps, weights=np.minimum(total[:-1], total[1:]))
    return float(np.clip(usual / (overall * (1 - overall)), 1, _LONGEST_BURST))
