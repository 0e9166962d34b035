"""How often earlier weeks asked about each group's subject.

Only words count here: the passages that a question retrieves change when an index does.
"""

import numpy as np
from scipy.special import bdtr, bdtrc

from monitor.insights.gaps.grouping import Matrix, Numbers, centres, likeness_to_others
from monitor.insights.gaps.results import Trend

_CHANGE, _CHANCE, _ENOUGH = 1.5, 0.005, 8


class EarlierWeeks:
    def __init__(
        self, words: Matrix, groups: Numbers, weight: Numbers, weeks: list[tuple[int, int]]
    ) -> None:
        """`words` has this week's rows and then those of `weeks`: how many stored, and drawn."""
        own = len(groups)
        self._groups, self._weight, self._weeks = groups, weight, weeks
        alike = (words @ centres(words[:own], groups).T).toarray()
        # Left in its own group, a question would match it better than any earlier one could.
        alike[np.arange(own), groups] = likeness_to_others(words[:own], groups)
        self._alike = alike
        self._best = alike.max(axis=1)

    def of(self, group: int) -> tuple[Trend | None, list[int | None]]:
        """The same rule picks out questions in every week, and the group's size sets the scale."""
        own, members = len(self._groups), self._groups == group
        alike = self._alike[:, group]
        floor = max(np.median(alike[:own][members]), 0.1) - 1e-4
        matched = (alike >= floor) & (alike >= 0.8 * self._best)
        weights = self._weight[matched[:own]]
        if not len(weights):
            return None, [None] * len(self._weeks)
        scale = self._weight[members].sum() / weights.sum()
        ends = np.cumsum([drawn for _, drawn in self._weeks])
        counts = [int(week.sum()) for week in np.split(matched[own:], ends[:-1])]
        earlier = [
            round(scale * count * stored / drawn) if drawn else None
            for count, (stored, drawn) in zip(counts, self._weeks, strict=True)
        ]
        expected = ends[-1] * weights.sum() / self._weight.sum()
        return _trend(sum(counts), expected, weights.sum() ** 2 / (weights @ weights)), earlier


def _trend(before: int, expected: float, now: float) -> Trend | None:
    """From the earlier matches, how many this week's share would give, and this week's matches."""
    if not expected:
        return None
    share = expected / (expected + now)
    if before * _CHANGE < expected and bdtr(before, before + round(now), share) < _CHANCE:
        return "new" if before < expected / 10 else "rising"
    if before > expected * _CHANGE and bdtrc(before - 1, before + round(now), share) < _CHANCE:
        return "falling"
    return "steady" if min(expected, now) >= _ENOUGH else None
