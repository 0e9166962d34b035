"""One value against the baseline: its differences, and the labels that it still needs."""

from collections.abc import Collection, Sequence
from math import ceil, inf

import numpy as np

from monitor.comparison.measures import Measure, Observed, Rows, placed
from monitor.comparison.results import Difference, Figure, LabelNeed, Verdict
from monitor.quality.differences import Gap, Side, mean_gap, quantile_gap, values_needed
from monitor.quality.intervals import TAIL
from monitor.quality.overlap import overlap_weights
from monitor.quality.ranking import Floats
from monitor.store.database import Row

# The differences in recall that labels are asked for. A larger one only once it has been seen.
_WORTH_TELLING = (0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.001)
_USUAL_DIFFERENCE = 0.1
# Until labels say otherwise: as if ten had been seen, with a recall of 0.8.
_ASSUMED_VARIANCE, _ASSUMED_LABELS = 0.16, 10


class Pair:
    def __init__(self, values: Sequence[Row], observed: Observed, candidate: int) -> None:
        self._observed, self._values = observed, (0, candidate)
        rows = [values[n] for n in self._values]
        # The chance of any error is shared out. Labels are dear, so recall gets half of it.
        self._tail = TAIL / 2 / (len(values) - 1)
        self._quarters = np.union1d(rows[0]["quarters"], rows[1]["quarters"])
        first, second = self._counts = [
            np.bincount(self._steps(row["quarters"]), row["counts"], len(self._quarters)).astype(
                float
            )
            for row in rows
        ]
        weights = overlap_weights(first, second)
        self.side_by_side = weights is not None
        self._weights = weights or (np.ones(len(first)), np.ones(len(first)))
        self._shared = self._weights[0] > 0
        self.requests = [int(counts[self._shared].sum()) for counts in self._counts]
        self.split_moved = bool(np.ptp(self._weights[0][self._shared]))
        self.shared_quarters: list[int] = self._quarters[self._shared].tolist()

    def differences(self) -> list[Difference]:
        """Recall first."""
        recall, *others = self._observed.measures
        shared = self._tail / max(1, sum(bool(len(measure.rows)) for measure in others))
        return [
            self._difference(recall, self._tail),
            *(self._difference(m, shared) for m in others),
        ]

    def _difference(self, measure: Measure, tail: float) -> Difference:
        sides = self._sides(measure)
        figures = [Figure(_alone(side, measure.quantile), len(side.values)) for side in sides]
        about = measure.name, measure.source, measure.title, measure.unit
        if not (gap := _gap(sides, measure, tail)):
            return Difference(*about, figures[0], figures[1], None, None, None, "unknown")
        first, second = Figure(gap.first, figures[0].count), Figure(gap.second, figures[1].count)
        change = gap.second - gap.first
        verdict = _verdict(gap, measure.better if self.side_by_side else None)
        return Difference(*about, first, second, change, gap.low, gap.high, verdict)

    def among(self, seqs: Collection[int]) -> int:
        """How many of these requests the comparison is about."""
        rows = placed(self._observed.seqs, list(seqs))[0]
        return int(np.count_nonzero(self._weights_of(rows, 0) + self._weights_of(rows, 1)))

    def need(self, answerable: float, queued: int, reviewed: int) -> LabelNeed:
        """`answerable` is the share of labels that give a recall."""
        recall, tail = self._observed.measures[0], self._tail
        sides = self._sides(recall)
        gap = _gap(sides, recall, tail)
        variance, count = _ASSUMED_VARIANCE * _ASSUMED_LABELS, _ASSUMED_LABELS
        for side in sides:
            variance += float(np.var(side.values)) * len(side.values) if len(side.values) else 0
            count += len(side.values)
        inflation, seen, have = 1.0, 0.0, 0.0
        if gap and gap.inflation < inf:
            inflation, have = gap.inflation, 2 / sum(1 / side.size for side in sides)
            # A few labels show large differences by chance.
            seen = abs(gap.second - gap.first) - (2 * variance / count / have) ** 0.5
        for difference in (d for d in _WORTH_TELLING if d <= max(seen, _USUAL_DIFFERENCE)):
            lacking = values_needed(variance / count, difference, tail) * inflation - have
            if lacking > 0:
                break
        more = 10 * ceil(round(2 * max(lacking, 1) / answerable / self._efficiency()) / 10)
        available = max(0, min(sum(self.requests) - reviewed, 2 * min(self.requests)) - queued)
        return LabelNeed(difference, more, queued, available)

    def _efficiency(self) -> float:
        """What a randomly drawn request is worth, which is less where weights differ."""
        shares = [
            (counts @ weights) ** 2 / (counts @ weights**2) / requests
            for counts, weights, requests in zip(
                self._counts, self._weights, self.requests, strict=True
            )
        ]
        return float(np.mean(shares))

    def _steps(self, quarters: Rows) -> Rows:
        return np.searchsorted(self._quarters, quarters).clip(max=len(self._quarters) - 1)

    def _weights_of(self, rows: Rows, side: int) -> Floats:
        own = self._observed.values[rows] == self._values[side]
        weights = np.zeros(len(rows))
        weights[own] = self._weights[side][self._steps(self._observed.quarters[rows[own]])]
        return weights

    def _sides(self, measure: Measure) -> list[Side]:
        weights = [self._weights_of(measure.rows, side) for side in (0, 1)]
        if measure.samples is not None and all(own.any() for own in weights):
            weights = _pooled(weights, measure.samples)
        sides = []
        for own in weights:
            used = own > 0
            clusters = [each[measure.rows[used]] for each in self._observed.clusters]
            sides.append(Side(measure.values[used], own[used] / own.sum(), clusters))
        return sides


def _pooled(weights: list[Floats], samples: Rows) -> list[Floats]:
    """Values are compared within each sample, which weighs what it can tell (Mantel-Haenszel)."""
    pooled = [np.zeros(len(samples)), np.zeros(len(samples))]
    for number in np.unique(samples):
        parts = [own * (samples == number) for own in weights]
        if all(part.any() for part in parts):
            worth = 1 / sum(part @ part / part.sum() ** 2 for part in parts)
            for total, part in zip(pooled, parts, strict=True):
                total += worth * part / part.sum()
    return pooled


def _gap(sides: list[Side], measure: Measure, tail: float) -> Gap | None:
    first, second = sides
    if not (len(first.values) and len(second.values)):
        return None
    if measure.quantile:
        return quantile_gap(first, second, measure.quantile, tail)
    return mean_gap(first, second, tail)


def _alone(side: Side, quantile: float | None) -> float | None:
    if not len(side.values):
        return None
    if quantile:
        return float(
            np.quantile(side.values, quantile, weights=side.weights, method="inverted_cdf")
        )
    return float(np.average(side.values, weights=side.weights))


def _verdict(gap: Gap, better: str | None) -> Verdict:
    if gap.low is None or gap.high is None:
        return "unknown"
    if gap.low <= 0 <= gap.high:
        return "unclear"
    direction: Verdict = "higher" if gap.low > 0 else "lower"
    return direction if better is None else "better" if direction == better else "worse"
