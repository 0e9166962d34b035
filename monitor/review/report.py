"""The weekly report, as data. The terminal and the pages each lay it out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.judge.failures import FailingRequest, week_diagnoses
from monitor.judge.weekly import WeeklyAnswers, weekly_answers
from monitor.quality.intervals import Estimate, estimate_mean, estimate_share
from monitor.quality.labels import Agreement, agreement
from monitor.quality.query_length import length_segment
from monitor.review.history import WeekResult, history_of, without_labels
from monitor.review.settled import RECALL, K, document_recalls, metric_values
from monitor.review.spans import requests_in_week, week_span
from monitor.store.state.reviewed import Reviewed, labelled_passages, reviewed_requests
from monitor.store.traffic.review_feedback import feedback_bands
from monitor.weeks import Week
from monitor.workspace import Workspace

METRICS = (RECALL, f"precision@{K}", f"hit_rate@{K}", "mrr", "ndcg@10")
# Past this many values, as with a user id, those seen only once are left out.
MOST_VALUES_A_SEGMENT = 20


@dataclass(frozen=True)
class Reranker:
    requests: int
    before: dict[str, Estimate]
    after: dict[str, Estimate]
    helped: int
    hurt: int


@dataclass(frozen=True)
class Segment:
    dimension: str
    value: str
    recall: Estimate


@dataclass(frozen=True)
class Failure:
    seq: int
    request_id: str
    query: str
    recall: float | None
    """None where only the answer was graded, or the question is unanswerable."""
    missed_doc_ids: list[str]
    notes: str
    stage: str
    evidence: str
    advice: str
    """The first thing to inspect, which is the same for all of a stage."""


@dataclass(frozen=True)
class Gap:
    seq: int
    request_id: str
    query: str
    notes: str


@dataclass(frozen=True)
class FeedbackBand:
    low_score: float | None
    high_score: float | None
    rated: int
    thumbs_down: Estimate


@dataclass(frozen=True)
class Report:
    result: WeekResult
    requests: int
    target: float | None
    history: list[WeekResult]
    metrics: dict[str, Estimate]
    reranker: Reranker | None
    segments: list[Segment]
    failures: list[Failure]
    gaps: list[Gap]
    feedback: list[FeedbackBand]
    reviewers: dict[str, int]
    agreement: Agreement | None
    answers: WeeklyAnswers | None


def weekly_report(ws: Workspace, pipeline: str, week: Week) -> Report:
    history = history_of(ws, pipeline)
    unsampled = WeekResult(pipeline, week, (), without_labels("no_data", history.baseline))
    result = next((each for each in history.weeks if each.week == week), unsampled)
    reviewed = reviewed_requests(ws.db, pipeline, week)
    answerable = [each for each in reviewed if not each.unanswerable]
    # Figures come only from what the verdict rests on, since a part-done review would flatter.
    counted = [r for r in answerable if result.judged and r.request.batch <= len(result.counted)]
    return Report(
        result=result,
        requests=requests_in_week(ws, pipeline, week),
        target=history.target,
        history=[each for each in history.weeks if each.week <= week],
        metrics=_metrics(counted) | _by_document(ws, counted),
        reranker=_reranker([each for each in counted if each.request.reranked_doc_ids]),
        segments=_segments(counted),
        failures=_failures(week_diagnoses(ws, pipeline, week), answerable),
        gaps=[
            Gap(each.request.seq, each.request.request_id, each.request.query, _notes(each))
            for each in reviewed
            if each.unanswerable
        ],
        feedback=_feedback(ws, pipeline, week),
        reviewers=dict(Counter(label.reviewer for each in reviewed for label in each.labels)),
        agreement=agreement((each.request.shown_doc_ids, each.labels) for each in reviewed),
        answers=weekly_answers(ws, pipeline, week),
    )


def _metrics(counted: Sequence[Reviewed], *, reranked: bool = True) -> dict[str, Estimate]:
    estimates = {m: estimate_mean(metric_values(counted, m, reranked=reranked)) for m in METRICS}
    return {metric: estimate for metric, estimate in estimates.items() if estimate}


def _by_document(ws: Workspace, counted: Sequence[Reviewed]) -> dict[str, Estimate]:
    recall = estimate_mean(document_recalls(counted, labelled_passages(ws.db, counted)))
    return {f"document_{RECALL}": recall} if recall else {}


def _reranker(reranked: Sequence[Reviewed]) -> Reranker | None:
    if not reranked:
        return None
    gain = metric_values(reranked, RECALL) - metric_values(reranked, RECALL, reranked=False)
    before, after = _metrics(reranked, reranked=False), _metrics(reranked)
    return Reranker(len(reranked), before, after, int(np.sum(gain > 0)), int(np.sum(gain < 0)))


def _segments(counted: Sequence[Reviewed]) -> list[Segment]:
    recalls: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for each, recall in zip(counted, metric_values(counted, RECALL), strict=True):
        request = each.request
        values = {f"tag:{key}": value for key, value in request.tags.items()} | {
            "embedding_model": request.embedding_model,
            "llm_model": request.llm_model,
            "query_length": length_segment(request.query),
        }
        for dimension, value in values.items():
            if value is not None:
                recalls[dimension][value].append(recall)
    segments = []
    for dimension, by_value in sorted(recalls.items()):
        crowded = len(by_value) > MOST_VALUES_A_SEGMENT
        for value, own in sorted(by_value.items()):
            estimate = estimate_mean(own)
            if estimate and not (crowded and len(own) == 1):
                segments.append(Segment(dimension, value, estimate))
    return segments


def _failures(failing: Sequence[FailingRequest], answerable: Sequence[Reviewed]) -> list[Failure]:
    """The most severe stage first."""
    recalls = metric_values(answerable, RECALL).tolist()
    known = {
        each.request.seq: (
            recall,
            sorted(each.relevant.difference(each.final_doc_ids[:K])),
            _notes(each),
        )
        for each, recall in zip(answerable, recalls, strict=True)
    }
    failures = []
    for each in failing:
        recall, missed, notes = known.get(each.seq, (None, [], ""))
        cause = each.diagnosis.title, each.diagnosis.detail, each.diagnosis.inspect
        failures.append(
            Failure(each.seq, each.request_id, each.query, recall, missed, notes, *cause)
        )
    return failures


def _feedback(ws: Workspace, pipeline: str, week: Week) -> list[FeedbackBand]:
    return [
        FeedbackBand(band["low_score"], band["high_score"], band["rated"], share)
        for band in feedback_bands(ws.db, pipeline, *week_span(ws, pipeline, week))
        if (share := estimate_share(band["down"], band["rated"]))
    ]


def _notes(reviewed: Reviewed) -> str:
    return "\n".join(label.notes for label in reviewed.labels if label.notes)
