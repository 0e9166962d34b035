"""What value to expect of a request, given those of healthy requests like it."""

from collections.abc import Sequence

import numpy as np

from monitor.drift.sample import Array

# A factor counts once it explains this many times what noise would.
_BEYOND_NOISE = 1.5
# Passages differ far more than tenants or hours do, so one request already says much.
_PASSAGE_SHRINKAGE = 1.5


def group_means(values: Array, known: Array, groups: Array) -> Array:
    """For each row, the mean of its group's known values. 0 where it has none."""
    own = values.compress(known)
    if not groups.any():
        # The usual case, in which a plain sum is many times quicker.
        return np.full(len(groups), own.sum(dtype=float) / max(len(own), 1))
    among, size = groups.compress(known), groups.max() + 1
    means: Array = np.bincount(among, own, size) / np.maximum(np.bincount(among, None, size), 1)
    return means.take(groups)


def additive_effects(values: Array, known: Array, factors: Sequence[Array]) -> Array:
    """One pass of backfitting, in which each factor explains what those before it have left.

    Effects are shrunk as far as they could be noise (empirical Bayes).
    """
    effects, rows = np.zeros(len(values)), np.flatnonzero(known)
    rest = values[rows].astype(float)
    for factor in factors if len(rows) else ():
        levels, size = factor[rows], factor.max() + 1
        totals, counts = np.bincount(levels, rest, size), np.bincount(levels, None, size)
        explained, freedom = totals @ (totals / np.maximum(counts, 1)), np.count_nonzero(counts)
        noise = max(float(rest @ rest - explained), 0) / len(rows) + 1e-9
        if (between := (explained - _BEYOND_NOISE * freedom * noise) / len(rows)) > 0:
            effects += (totals / (counts + noise / between))[factor]
            rest = values[rows] - effects[rows]
    return effects


class PassageEffects:
    """What is usual for requests with a row's passages, by the `known` rows other than itself.

    `passages` are small numbers, where 0 is none. Earlier columns weigh more.
    """

    def __init__(self, known: Array, passages: Array) -> None:
        self._known, self._columns = known, np.ascontiguousarray(passages.T)
        self._weights = 0.5 ** np.arange(len(self._columns))[:, None] * (self._columns > 0)
        self._count = self._of_others(known.astype(float)) + _PASSAGE_SHRINKAGE
        self.guessed = _PASSAGE_SHRINKAGE / self._count
        """The share of each row's effect that nothing is known of."""

    def of(self, values: Array) -> Array:
        effects: Array = self._of_others(np.where(self._known, values, 0)) / self._count
        return effects

    def _of_others(self, values: Array) -> Array:
        own = self._weights * values
        others = np.bincount(self._columns.ravel(), own.ravel()).take(self._columns) - own
        total: Array = np.einsum("ij,ij->j", self._weights, others)
        return total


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
