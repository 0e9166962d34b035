"""Sets a result beside a baseline, case by case."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from monitor.errors import InputError
from monitor.evaluate.gate.baseline import SavedCase, SavedResult
from monitor.evaluate.golden.cases import GoldenSet
from monitor.evaluate.scoring.result import Evaluation
from monitor.quality.metric_names import RANKING_METRIC
from monitor.quality.ranking import Floats, Rankings

ROUNDING = 1e-9


@dataclass(frozen=True)
class MetricChange:
    """One metric over the cases that have it in both runs."""

    before: float
    after: float
    worse: int
    better: int
    p_value: float
    """Of a two-sided paired t-test: how often chance alone would move the mean this far."""

    @property
    def relative(self) -> float | None:
        return self.after / self.before - 1 if self.before else None


@dataclass(frozen=True)
class Missed:
    doc_id: str
    rank_before: int | None
    rank: int | None


@dataclass(frozen=True)
class Regression:
    id: str
    question: str
    before: float
    after: float
    missed: Sequence[Missed]
    error: str | None


@dataclass(frozen=True)
class Comparison:
    compared: int
    difference: str | None
    """How the two golden sets differ, if they do."""
    changes: Mapping[str, MetricChange]
    regressions: Sequence[Regression]
    """The cases whose recall@5 fell, furthest first."""


def shared_cases(
    golden: GoldenSet, baseline: SavedResult, allow_different: bool
) -> tuple[dict[int, SavedCase], str | None]:
    """The baseline's unchanged cases by their position in the golden set, and what differs."""
    saved = {case.id: case for case in baseline.cases}
    shared = {}
    changed: list[str] = []
    new: list[str] = []
    for index, case in enumerate(golden):
        before = saved.pop(case.id, None)
        if before and before.is_same_as(case):
            shared[index] = before
        else:
            (changed if before else new).append(case.id)
    kinds = {"new": new, "removed": list(saved), "changed": changed}
    parts = [f"{len(ids):,} {kind} (such as {ids[0]!r})" for kind, ids in kinds.items() if ids]
    if parts and not allow_different:
        raise InputError(
            f"The baseline was made with a different golden set. Cases: {', '.join(parts)}. "
            "Save a new baseline, or compare the unchanged cases with --allow-different-golden."
        )
    return shared, ", ".join(parts) or None


def compare(
    result: Evaluation, baseline: SavedResult, metrics: Iterable[str], allow_different: bool
) -> Comparison:
    shared, difference = shared_cases(result.golden, baseline, allow_different)
    places, cases = np.array(list(shared), np.int64), list(shared.values())
    earlier, rankings = _rankings(result, shared)
    changes = {}
    for metric in metrics:
        if RANKING_METRIC.fullmatch(metric):
            before, after = earlier.values(metric), rankings.values(metric)
        else:
            before = np.array([case.metrics.get(metric) for case in cases], np.float64)
            after = result.values(metric)[places]
        if change := _change(before, after):
            changes[metric] = change
    before, after = earlier.values("recall@5"), rankings.values("recall@5")
    fell = np.flatnonzero(after < before - ROUNDING)
    regressions = [
        _regression(result, int(places[n]), cases[n], float(before[n]), float(after[n]))
        for n in fell[np.argsort((after - before)[fell], kind="stable")]
    ]
    return Comparison(len(shared), difference, changes, regressions)


def _rankings(result: Evaluation, shared: Mapping[int, SavedCase]) -> tuple[Rankings, Rankings]:
    """Before and now, over the labels that both runs could place.

    Rebuilt from the saved ranks, so that a baseline serves any metric at any k.
    """
    places, cases = np.array(list(shared), np.int64), list(shared.values())
    labels, placement = result.golden.labels.take(places), result.placement
    own = np.isin(result.golden.labels.owners, places)
    saved = list(zip(labels.docs.to_pylist(), map(cases.__getitem__, labels.owners), strict=True))
    before = np.array([case.ranks.get(doc) or np.inf for doc, case in saved], np.float64)
    aside = placement.set_aside[own] | np.array([doc in one.set_aside for doc, one in saved], bool)
    grades = np.where(aside, 0, labels.values)
    return (
        Rankings(labels.counts, grades, before, result.min_grade),
        Rankings(labels.counts, grades, placement.ranks[own], result.min_grade),
    )


def _change(before: Floats, after: Floats) -> MetricChange | None:
    known = ~np.isnan(before + after)
    if not known.any():
        return None
    steps = (after - before)[known]
    worse, better = int((steps < -ROUNDING).sum()), int((steps > ROUNDING).sum())
    p_value = _paired_test(steps) if worse or better else 1.0
    return MetricChange(
        float(before[known].mean()), float(after[known].mean()), worse, better, p_value
    )


def _paired_test(steps: Floats) -> float:
    from scipy.special import stdtr

    if np.ptp(steps) < ROUNDING:
        # Every case moved alike, so t is undefined. This is the sign test.
        return float(0.5 ** (len(steps) - 1))
    t = abs(steps.mean()) / steps.std(ddof=1) * np.sqrt(len(steps))
    return float(2 * stdtr(len(steps) - 1, -t))


def _regression(
    result: Evaluation, index: int, saved: SavedCase, before: float, after: float
) -> Regression:
    now = result.case(index)
    missed = [Missed(doc, saved.ranks.get(doc), now.ranks[doc]) for doc in now.missed]
    return Regression(now.case.id, now.case.question, before, after, missed, now.retrieval.error)
