"""What value to expect of a request, given those of healthy requests like it."""

from collections.abc import Sequence

import numpy as np

from monitor.drift.sample import Array

# A factor counts once it explains this many times what noise would.
_BEYOND_NOISE = 1.5
# Passages differ far more than tenants or hours do, so one request already says much.
_PASSAGE_SHRINKAGE = 1.5


def group_means(values: Array, known: Array, groups: Array, prior: float = 0) -> Array:
    """For each row, the mean of its group's known values, shrunk towards 0 by `prior` rows."""
    totals = np.bincount(groups, np.where(known, values, 0))
    means: Array = (totals / np.maximum(np.bincount(groups, known) + prior, 1))[groups]
    return means


def additive_effects(values: Array, known: Array, factors: Sequence[Array]) -> Array:
    """One pass of backfitting, in which each factor explains what those before it have left.

    Effects are shrunk as far as they could be noise (empirical Bayes).
    """
    effects, rows = np.zeros(len(values)), np.flatnonzero(known)
    for factor in factors if len(rows) else ():
        rest, levels, size = values[rows] - effects[rows], factor[rows], factor.max() + 1
        totals, counts = np.bincount(levels, rest, size), np.bincount(levels, None, size)
        explained, freedom = totals @ (totals / np.maximum(counts, 1)), np.count_nonzero(counts)
        noise = max(float(rest @ rest - explained), 0) / len(rows) + 1e-9
        if (between := (explained - _BEYOND_NOISE * freedom * noise) / len(rows)) > 0:
            effects += (totals / (counts + noise / between))[factor]
    return effects


def passage_effects(values: Array, known: Array, passages: Array) -> tuple[Array, Array]:
    """The mean of the other known rows that hold a row's passages, and the share that is guessed.

    `passages` are small numbers, where 0 is none. Earlier columns weigh more.
    """
    own = np.where(known, values, 0)
    ranks = [(0.5**rank * (column > 0), column) for rank, column in enumerate(passages.T)]
    size = passages.max(initial=0) + 1
    totals = sum(np.bincount(column, weight * own, size) for weight, column in ranks)
    counts = sum(np.bincount(column, weight * known, size) for weight, column in ranks)
    total, count = np.zeros((2, len(values)))
    for weight, column in ranks:
        total += weight * (np.take(totals, column) - weight * own)
        count += weight * (np.take(counts, column) - weight * known)
    return total / (count + _PASSAGE_SHRINKAGE), _PASSAGE_SHRINKAGE / (count + _PASSAGE_SHRINKAGE)


def between_group_deviation(values: Array, groups: Array) -> float:
    """The standard deviation between the groups' means beyond sampling noise, by moments."""
    counts = np.bincount(groups)
    freedom = np.count_nonzero(counts) - 1
    if freedom < 1:
        return 0
    means = np.bincount(groups, values) / np.maximum(counts, 1)
    excess = counts @ (means - values.mean()) ** 2 - freedom * (values - means[groups]).var()
    return float(np.sqrt(max(excess, 0) / (len(values) - counts @ counts / len(values))))


def fisher_z(one: Array, other: Array) -> float:
    """The correlation of the known pairs, on the scale where its standard error is 1 / sqrt(n)."""
    pairs = np.array([one, other])[:, np.isfinite(one + other)]
    if pairs.shape[1] < 4 or not np.ptp(pairs, axis=1).all():
        return 0
    return float(np.arctanh(np.corrcoef(pairs)[0, 1].clip(-0.99, 0.99)))


def trailing_mean(values: Array, span: int) -> Array:
    """Of each value and those just before it. Missing ones count as 0."""
    total = np.cumsum(np.nan_to_num(values))
    total[span:] -= total[:-span].copy()
    mean: Array = total / span
    return mean
