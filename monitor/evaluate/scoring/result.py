"""Everything that one evaluation found."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from monitor.errors import InputError
from monitor.evaluate.formats.files import write_file
from monitor.evaluate.golden.cases import Case, GoldenSet
from monitor.evaluate.runs.retrieval import Passage, Retrieval
from monitor.evaluate.runs.run import MISSING, Run
from monitor.evaluate.scoring.patterns import Pattern
from monitor.evaluate.scoring.segments import Segment, estimate_known, segment
from monitor.evaluate.scoring.stages import diagnose_by_ids
from monitor.evaluate.scoring.tenants import Leak
from monitor.quality.diagnosis import TOP, Diagnosis, Facts, diagnose
from monitor.quality.grades import Grade
from monitor.quality.intervals import Estimate
from monitor.quality.metric_names import RANKING_METRIC
from monitor.quality.ranking import Floats, Rankings

if TYPE_CHECKING:
    from monitor.judge.grading import Grading

HEADLINE = ("recall@5", "precision@5", "hit_rate@5", "mrr", "ndcg@10")
AT_EACH_K = ("recall", "precision", "hit_rate", "ndcg")


@dataclass(frozen=True)
class CaseResult:
    case: Case
    retrieval: Retrieval
    ranks: Mapping[str, int | None]
    """Where each relevant passage stands in the final list, from 1. None if it is absent."""
    grade: Grade | None
    diagnosis: Diagnosis | None
    """The stage that most likely failed. None if the case passed, or its query failed."""

    @property
    def missed(self) -> list[str]:
        """The relevant passages that are not in the top 5."""
        return [doc for doc, rank in self.ranks.items() if rank is None or rank > TOP]


@dataclass(frozen=True, repr=False)
class Result:
    """`result["recall@5"]` is a mean, and `result.metrics["recall@5"]` has its interval too."""

    golden: GoldenSet
    run: Run
    corpus: Mapping[str, Passage]
    rankings: Rankings
    ks: Sequence[int]
    min_grade: float
    other_values: Mapping[str, Floats]
    """Each case's value of the metrics that do not follow from ranks."""
    patterns: Sequence[Pattern]
    leaks: Sequence[Leak] | None
    confidence_rule: str | None
    notes: Sequence[str]
    grading: "Grading | None" = None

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

    @cached_property
    def metrics(self) -> dict[str, Estimate | None]:
        """None where no case counts towards the metric."""
        names = [*(f"{name}@{k}" for name in AT_EACH_K for k in self.ks), "mrr", *self.other_values]
        return {name: estimate_known(self.values(name)) for name in names}

    @cached_property
    def segments(self) -> list[Segment]:
        if not self.golden.described:
            return []
        names = (*HEADLINE, *self.other_values)
        return segment(self.golden, {name: self.values(name) for name in names})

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
        """The cases with a relevant passage outside the top 5, or an answer that failed."""
        return [one for one in map(self.case, self._suspects) if one.missed or one.diagnosis]

    @cached_property
    def diagnoses(self) -> dict[int, Diagnosis]:
        """Of every failing case whose query gave results, by its position."""
        detailed = [index for index in self._suspects if self._knows_more_than_ids(index)]
        plain = np.ones(len(self.golden), bool)
        plain[[*detailed, *self.run.errors]] = False
        labels, ranks = self.golden.labels, self.rankings.label_ranks
        relevant = (labels.values > 0) & (labels.values >= self.min_grade)
        found = diagnose_by_ids(plain, labels, relevant, ranks, self.run.final)
        return found | {index: one for index in detailed if (one := self.case(index).diagnosis)}

    def case(self, index: int) -> CaseResult:
        case, retrieval = self.golden[index], self.run[index]
        found = self.rankings.label_ranks[self.golden.labels.span(index)].tolist()
        ranks = {
            doc: int(rank) if rank < np.inf else None
            for (doc, grade), rank in zip(case.relevant.items(), found, strict=True)
            if grade > 0 and grade >= self.min_grade
        }
        grade = self.grading.grades[index] if self.grading else None
        facts = Facts(
            relevant=ranks.keys() or None,
            retrieved=[passage.id for passage in retrieval.passages],
            reranked=retrieval.reranked_doc_ids,
            unanswerable=case.should_abstain,
            texts=self.texts(index) if self.run.described else {},
            foreign=self._foreign.get(case.id, ()),
            reference=case.reference_answer,
            grade=grade,
        )
        return CaseResult(
            case, retrieval, ranks, grade, None if retrieval.error else diagnose(facts)
        )

    def texts(self, index: int) -> dict[str, str]:
        """Those known of a case's retrieved and relevant passages."""
        retrieval = self.run[index]
        wanted = (*retrieval.final_ids, *self.golden[index].relevant)
        passages = [
            *(self.corpus[doc] for doc in wanted if doc in self.corpus),
            *retrieval.passages,
        ]
        return {passage.id: passage.text for passage in passages if passage.text}

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the figures and each case's result as JSON, which also serves as a baseline."""
        from monitor.evaluate.output.as_json import to_json

        write_file(Path(path), to_json(self))

    def _knows_more_than_ids(self, index: int) -> bool:
        if self.grading or self.corpus or self.golden.ids[index] in self._foreign:
            return True
        return bool(self.run.described) and self.run[index].has_texts_or_reranking

    @cached_property
    def _suspects(self) -> list[int]:
        suspect = (self.values("recall@5") < 1) | (self.grading is not None)
        return list(np.flatnonzero(suspect).tolist())

    @cached_property
    def _foreign(self) -> Mapping[str, set[str]]:
        foreign = defaultdict(set)
        for leak in self.leaks or ():
            foreign[leak.case_id].add(leak.doc_id)
        return foreign

    def __repr__(self) -> str:
        shown = ", ".join(f"{m}={e.value:.3f}" for m in HEADLINE if (e := self.metrics[m]))
        return f"Result({len(self.golden)} cases, {shown}, errors={len(self.run.errors)})"
