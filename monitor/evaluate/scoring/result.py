"""Everything that one evaluation found."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from monitor.errors import InputError
from monitor.evaluate.golden.cases import Case, GoldenSet
from monitor.evaluate.runs.replies import Retrieval
from monitor.evaluate.runs.run import MISSING, Run
from monitor.evaluate.scoring.confidence import false_confidence
from monitor.evaluate.scoring.notes import find_notes
from monitor.evaluate.scoring.patterns import Pattern, find_patterns
from monitor.evaluate.scoring.placing import Placement, by_document, place
from monitor.evaluate.scoring.segments import SegmentScores, estimate_known, segment
from monitor.evaluate.scoring.tenants import Leak, find_leaks
from monitor.passages.matching import first_match, slots
from monitor.passages.passage import Passage
from monitor.quality.diagnosis import TOP, Diagnosis, Facts, diagnose
from monitor.quality.grades import Grade
from monitor.quality.intervals import Estimate
from monitor.quality.metric_names import DOCUMENT_METRIC, RANKING_METRIC
from monitor.quality.ranking import Floats, Ints, Mask, Rankings

if TYPE_CHECKING:
    from monitor.judge.grading import Grading

PATTERN_SAMPLE = 1000
HEADLINE = ("recall@5", "precision@5", "hit_rate@5", "mrr", "ndcg@10")
AT_EACH_K = ("recall", "precision", "hit_rate", "ndcg")
_UNDESCRIBED = Case("")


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
class Evaluation:
    """`result["recall@5"]` is a mean, and `result.metrics["recall@5"]` has its interval too."""

    golden: GoldenSet
    run: Run
    corpus: Mapping[str, Passage]
    placement: Placement
    relevant: Mask
    """For each label, whether its grade is enough."""
    rankings: Rankings
    documents: Rankings | None
    ks: Sequence[int]
    min_grade: float
    other_values: Mapping[str, Floats]
    """Each case's value of the metrics that do not follow from ranks."""
    patterns: Sequence[Pattern]
    leaks: Sequence[Leak] | None
    confidence_rule: str | None
    notes: Sequence[str]
    grading: "Grading | None" = None

    @classmethod
    def of(
        cls,
        golden: GoldenSet,
        run: Run,
        corpus: Mapping[str, Passage],
        ks: Sequence[int],
        min_grade: float,
        confident_score: float | None,
    ) -> Self:
        labels, (run, placement) = golden.labels, place(golden, run, corpus)
        relevant = (labels.values > 0) & (labels.values >= min_grade)
        grades = np.where(placement.set_aside, 0, labels.values)
        rankings = Rankings(labels.counts, grades, placement.ranks, min_grade)
        documents = by_document(golden, run, placement, relevant, corpus)
        others = {"document_recall@5": documents.values("recall@5")} if documents else {}
        hits = rankings.values("hit_rate@5") == 1
        confidence = false_confidence(golden, run, hits, confident_score)
        step = len(golden) // PATTERN_SAMPLE + 1
        sample = [
            (_as_retrieved(golden, placement, n), run[n]) for n in range(0, len(golden), step)
        ]
        return cls(
            *(golden, run, corpus, placement, relevant, rankings, documents, ks, min_grade),
            other_values=others | ({"false_confidence": confidence.values} if confidence else {}),
            patterns=find_patterns(rankings, sample),
            leaks=find_leaks(golden, run),
            confidence_rule=confidence.rule if confidence else None,
            notes=find_notes(golden, run, rankings, placement, sample),
        )

    def __getitem__(self, metric: str) -> float:
        estimate = estimate_known(self.values(metric))
        if estimate is None:
            raise InputError(f"No case counts towards {metric}.")
        return estimate.value

    def values(self, metric: str) -> Floats:
        """The value for each case, NaN where the case does not count."""
        if RANKING_METRIC.fullmatch(metric):
            return self.rankings.values(metric)
        if self.documents and (by_source := DOCUMENT_METRIC.fullmatch(metric)):
            return self.documents.values(by_source[1])
        return self.other_values.get(metric, np.full(len(self.golden), np.nan))

    @cached_property
    def metrics(self) -> dict[str, Estimate | None]:
        """None where no case counts towards the metric."""
        at_each_k = (*AT_EACH_K, "document_recall") if self.documents else AT_EACH_K
        names = [*(f"{name}@{k}" for name in at_each_k for k in self.ks), "mrr", *self.other_values]
        return {name: estimate_known(self.values(name)) for name in names}

    @cached_property
    def segments(self) -> list[SegmentScores]:
        if not self.golden.described:
            return []
        names = (*HEADLINE, *self.other_values)
        return segment(self.golden, {name: self.values(name) for name in names})

    @property
    def counts(self) -> dict[str, int]:
        scored = int(self.rankings.answerable.sum())
        should_abstain = sum(case.should_abstain for case in self.golden.described)
        missing = sum(error == MISSING for error in self.run.errors.values())
        labelled = int(self.golden.labels.having(self.relevant).sum())
        return {
            "cases": len(self.golden),
            "scored": scored,
            "should_abstain": should_abstain,
            "no_relevant_passage": len(self.golden) - labelled - should_abstain,
            "missing": missing,
            "errors": len(self.run.errors) - missing,
        }

    @property
    def matches(self) -> dict[str, int]:
        """How many relevant labels were found by id, by text and by overlap, or were set aside."""
        return self.placement.counts(self.relevant) | {"set_aside": self.set_aside_count}

    @property
    def set_aside_count(self) -> int:
        return int((self.placement.set_aside & self.relevant).sum())

    @cached_property
    def set_aside(self) -> dict[int, list[str]]:
        """The labels that could not be placed, by their case's position."""
        labels, aside = self.golden.labels, defaultdict(list)
        for label in np.flatnonzero(self.placement.set_aside):
            aside[int(labels.owners[label])].append(labels.docs[label].as_py())
        return dict(aside)

    @property
    def errors(self) -> dict[str, str]:
        """Why a case has no results, by its id. Each counts as a miss."""
        return {self.golden.ids[index]: error for index, error in self.run.errors.items()}

    @property
    def failing(self) -> list[CaseResult]:
        """The cases with a relevant passage outside the top 5, or an answer that failed."""
        return [
            one for one in map(self.case, self._suspects.tolist()) if one.missed or one.diagnosis
        ]

    @cached_property
    def diagnoses(self) -> dict[int, Diagnosis]:
        """Of every failing case whose query gave results, by its position."""
        found = zip(self._suspects.tolist(), self._facts(self._suspects), strict=True)
        errors = self.run.errors
        return {n: one for n, facts in found if n not in errors and (one := diagnose(facts))}

    def case(self, index: int) -> CaseResult:
        case, retrieval, span = self.golden[index], self.run[index], self.golden.labels.span(index)
        labels = zip(case.relevant, self.placement.ranks[span], self._scored[span], strict=True)
        ranks = {doc: int(rank) if rank < np.inf else None for doc, rank, kept in labels if kept}
        grade = self.grading.grades[index] if self.grading else None
        return CaseResult(case, retrieval, ranks, grade, self.diagnoses.get(index))

    def texts(self, index: int) -> dict[str, str]:
        """Those known of a case's retrieved and relevant passages."""
        lists = self.golden.labels, self.run.retrieved, self.run.reranked
        return self._texts(index, *(one.row(index)[0] for one in lists))

    def _texts(
        self, index: int, labelled: Sequence[str], retrieved: Sequence[str], reranked: Sequence[str]
    ) -> dict[str, str]:
        lists, corpus = self.run.retrieved, self.corpus
        # The run already has the corpus's texts of what it retrieved.
        texts = [(doc, corpus[doc].text) for doc in (*reranked, *labelled) if doc in corpus]
        if self.run.has_texts:
            texts += zip(retrieved, lists.details["texts"][lists.span(index)].tolist(), strict=True)
        return {doc: text for doc, text in texts if text}

    def _facts(self, cases: Ints) -> Iterator[Facts]:
        labels, run = self.golden.labels, self.run
        scored = labels.keep(self._scored)
        lists = (one.take(cases).lists() for one in (scored, run.retrieved, run.reranked))
        knows_more = run.has_texts or self.grading or self.leaks or self.placement.matches
        for index, relevant, retrieved, reranked in zip(cases.tolist(), *lists, strict=True):
            if knows_more:
                yield self._with_details(index, relevant, retrieved, reranked)
            else:
                yield Facts(relevant=relevant or None, retrieved=retrieved, reranked=reranked)

    def _with_details(
        self, index: int, relevant: list[str], retrieved: list[str], reranked: list[str]
    ) -> Facts:
        case = self.golden.described[index] if self.golden.described else _UNDESCRIBED
        texts = self._texts(index, relevant, retrieved, reranked)
        if self.placement.by_id_alone[index]:
            names = relevant
        else:
            retrieval = self.run[index]
            names = list(self._as_matched(index, retrieval, retrieved))
            reranked = reranked and slots(retrieval.final, names)
        for name, doc in zip(names, relevant, strict=True):
            texts.setdefault(name, case.relevant_texts.get(doc, ""))
        return Facts(
            relevant=names or None,
            retrieved=retrieved,
            reranked=reranked,
            unanswerable=case.should_abstain,
            texts=texts,
            foreign=self._foreign.get(case.id, ()),
            reference=case.reference_answer,
            grade=self.grading.grades[index] if self.grading else None,
        )

    def _as_matched(self, index: int, retrieval: Retrieval, retrieved: list[str]) -> Iterator[str]:
        """Each scored label goes by the id of the result that it matches, even a dropped one."""
        dropped = list(enumerate(retrieval.passages, 1)) if retrieval.reranked_doc_ids else []
        start = int(self.golden.labels.starts[index])
        for number, label in enumerate(self.golden[index].passages, start):
            if self._scored[number]:
                match = self.placement.matches.get(number) or first_match(label, dropped)
                taken = label.id in retrieved
                yield match.passage.id if match else label.id + " as labelled" * taken

    @cached_property
    def _scored(self) -> Mask:
        return self.relevant & ~self.placement.set_aside

    @cached_property
    def _suspects(self) -> Ints:
        return np.flatnonzero((self.values("recall@5") < 1) | (self.grading is not None))

    @cached_property
    def _foreign(self) -> Mapping[str, set[str]]:
        foreign = defaultdict(set)
        for leak in self.leaks or ():
            foreign[leak.case_id].add(leak.doc_id)
        return foreign

    def __repr__(self) -> str:
        shown = ", ".join(f"{m}={e.value:.3f}" for m in HEADLINE if (e := self.metrics[m]))
        return f"Result({len(self.golden)} cases, {shown}, errors={len(self.run.errors)})"


def _as_retrieved(golden: GoldenSet, placement: Placement, index: int) -> Case:
    """The case, with each label that was found under the id of its result."""
    case, start = golden[index], int(golden.labels.starts[index])
    relevant = {
        placement.matches[label].passage.id if label in placement.matches else doc: grade
        for label, (doc, grade) in enumerate(case.relevant.items(), start)
    }
    return case if relevant == case.relevant else replace(case, relevant=relevant)
