"""Everything that one evaluation found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from monitor.errors import InputError
from monitor.evaluate.cases import Case, GoldenSet
from monitor.evaluate.files import write_file
from monitor.evaluate.patterns import Pattern
from monitor.evaluate.retrieval import Retrieval
from monitor.evaluate.runs import MISSING, Run
from monitor.evaluate.tenants import Leak
from monitor.quality.intervals import Estimate, estimate_mean
from monitor.quality.metric_names import RANKING_METRIC
from monitor.quality.ranking import Floats, Rankings

HEADLINE = ("recall@5", "precision@5", "hit_rate@5", "mrr", "ndcg@10")


@dataclass(frozen=True)
class Segment:
    tag: str
    value: str
    cases: int
    metrics: Mapping[str, Estimate]


@dataclass(frozen=True)
class CaseResult:
    case: Case
    retrieval: Retrieval
    ranks: Mapping[str, int | None]
    """Where each relevant passage stands in the final list, from 1. None if it is absent."""

    @property
    def missed(self) -> list[str]:
        """The relevant passages that are not in the top 5."""
        return [doc for doc, rank in self.ranks.items() if rank is None or rank > 5]


@dataclass(frozen=True, repr=False)
class Result:
    """`result["recall@5"]` is a mean, and `result.metrics["recall@5"]` has its interval too."""

    golden: GoldenSet
    run: Run
    rankings: Rankings
    min_grade: float
    metrics: Mapping[str, Estimate | None]
    """None where no case counts towards the metric."""
    other_values: Mapping[str, Floats]
    """Each case's value of the metrics that do not follow from ranks."""
    segments: Sequence[Segment]
    patterns: Sequence[Pattern]
    leaks: Sequence[Leak] | None
    confidence_rule: str | None
    notes: Sequence[str]

    def __getitem__(self, metric: str) -> float:
        estimate = estimate_known(self.values(metric))
        if estimate is None:
            raise InputError(f"No case counts towards {metric}.")
        return estimate.value

    def values(self, metric: str) -> Floats:
        """The value for each case, NaN where the case does not count."""
        if RANKING_METRIC.fullmatch(metric):
            return self.rankings.values(metric)
        return self.other_values.get(metric, np.full(len(self.golden), np.nan))

    @property
    def counts(self) -> dict[str, int]:
        scored = int(self.rankings.answerable.sum())
        should_abstain = sum(case.should_abstain for case in self.golden.described)
        missing = sum(error == MISSING for error in self.run.errors.values())
        return {
            "cases": len(self.golden),
            "scored": scored,
            "should_abstain": should_abstain,
            "no_relevant_passage": len(self.golden) - scored - should_abstain,
            "missing": missing,
            "errors": len(self.run.errors) - missing,
        }

    @property
    def errors(self) -> dict[str, str]:
        """Why a case has no results, by its id. Each counts as a miss."""
        return {self.golden.ids[index]: error for index, error in self.run.errors.items()}

    @property
    def failing(self) -> list[CaseResult]:
        """The cases with a relevant passage outside the top 5."""
        return list(map(self.case, np.flatnonzero(self.values("recall@5") < 1).tolist()))

    def case(self, index: int) -> CaseResult:
        case = self.golden[index]
        ranks = self.rankings.label_ranks[self.golden.labels.span(index)].tolist()
        relevant = {
            doc: int(rank) if rank < np.inf else None
            for (doc, grade), rank in zip(case.relevant.items(), ranks, strict=True)
            if grade > 0 and grade >= self.min_grade
        }
        return CaseResult(case, self.run[index], relevant)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the figures and each case's result as JSON, which also serves as a baseline."""
        from monitor.evaluate.json_output import to_json

        write_file(Path(path), to_json(self))

    def __repr__(self) -> str:
        shown = [f"{m}={e.value:.3f}" for m in HEADLINE if (e := self.metrics.get(m))]
        return (
            f"Result({len(self.golden)} cases, {', '.join(shown)}, errors={len(self.run.errors)})"
        )


def estimate_known(values: Floats) -> Estimate | None:
    return estimate_mean(values[~np.isnan(values)])
