"""The weekly report, as data. The terminal and the pages each lay it out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from monitor.insights.documents.model import WeekDocuments
from monitor.insights.documents.operations import weekly_documents
from monitor.judge.failures import FailingRequest, week_diagnoses
from monitor.judge.weekly import WeeklyAnswers, weekly_answers
from monitor.quality.intervals import Estimate, estimate_mean, estimate_share
from monitor.quality.labels import Agreement, Label, agreement
from monitor.review.history import WeekResult, history_of, without_labels
from monitor.review.segments import Segment, segments
from monitor.review.settled import RECALL, K, document_recalls, metric_values
from monitor.store.database import Row
from monitor.store.state import review_labels, review_queue
from monitor.store.state.review_queue import SAMPLE, SampledRequest
from monitor.store.state.reviewed import Reviewed, labelled_passages, reviewed_requests
from monitor.store.traffic.review_feedback import feedback_bands
from monitor.uptime import Downtime, downtimes
from monitor.week_spans import requests_in_week, week_span
from monitor.weeks import Week
from monitor.workspace import Workspace

METRICS = (RECALL, f"precision@{K}", f"hit_rate@{K}", "mrr", "ndcg@10")
# A report must be quick, and links to the page that ranks documents by all requests.
MOST_FOR_DOCUMENTS = 100_000


@dataclass(frozen=True)
class Reranker:
    requests: int
    before: dict[str, Estimate]
    after: dict[str, Estimate]
    helped: int
    hurt: int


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
    tags: dict[str, str]


@dataclass(frozen=True)
class Gap:
    seq: int
    request_id: str
    query: str
    notes: str
    tags: dict[str, str]


@dataclass(frozen=True)
class Note:
    seq: int
    request_id: str
    query: str
    reviewer: str
    text: str
    tags: dict[str, str]


@dataclass(frozen=True)
class FeedbackBand:
    low_score: float | None
    high_score: float | None
    rated: int
    thumbs_down: Estimate


@dataclass(frozen=True)
class ReportDetails:
    requests: int
    downtime: list[Downtime]
    target: float | None
    metrics: dict[str, Estimate]
    reranker: Reranker | None
    segments: list[Segment]
    failures: list[Failure]
    gaps: list[Gap]
    notes: list[Note]
    """Every one of the week, whatever became of its request."""
    feedback: list[FeedbackBand]
    requests_kept: int
    """Those that retention has left, which is all that `feedback` covers."""
    reviewers: dict[str, int]
    agreement: Agreement | None
    answers: WeeklyAnswers | None
    documents: WeekDocuments


@dataclass(frozen=True)
class Report(ReportDetails):
    result: WeekResult
    history: list[WeekResult]


def weekly_report(ws: Workspace, pipeline: str, week: Week) -> Report:
    history = history_of(ws, pipeline)
    unsampled = WeekResult(pipeline, week, (), without_labels("no_data", history.baseline))
    result = next((each for each in history.weeks if each.week == week), unsampled)
    queued = review_queue.sampled_requests(ws.db, pipeline, week)
    labels = review_labels.current_labels(ws.db, pipeline, week)
    # A top-up is left out of everything but the notes until it counts.
    batches = max(SAMPLE, len(result.counted))
    listed = {request.seq: request for request in queued if request.batch <= batches}
    reviewed = [r for r in reviewed_requests(ws.db, pipeline, week) if r.request.seq in listed]
    answerable = [each for each in reviewed if not each.unanswerable]
    # Figures come only from what the verdict rests on, since a part-done review would flatter.
    counted = answerable if result.judged else []
    failing = [each for each in week_diagnoses(ws, pipeline, week) if each.seq in listed]
    bands = feedback_bands(ws.db, pipeline, *week_span(ws, pipeline, week))
    return Report(
        result=result,
        requests=requests_in_week(ws, pipeline, week),
        downtime=downtimes(ws, pipeline, *week_span(ws, pipeline, week), datetime.now(UTC)),
        target=history.target,
        history=[each for each in history.weeks if each.week <= week],
        metrics=_metrics(counted) | _by_document(ws, counted),
        reranker=_reranker([each for each in counted if each.request.reranked_doc_ids]),
        segments=segments(reviewed) if result.judged else [],
        failures=_failures(failing, answerable, listed, labels),
        gaps=[
            Gap(r.seq, r.request_id, r.query, _notes(labels[r.seq]), r.tags)
            for r in (each.request for each in reviewed if each.unanswerable)
        ],
        notes=[
            Note(r.seq, r.request_id, r.query, label.reviewer, label.notes, r.tags)
            for r in queued
            for label in labels.get(r.seq, [])
            if label.notes
        ],
        feedback=_feedback(bands),
        requests_kept=sum(band["requests"] for band in bands),
        reviewers=dict(Counter(label.reviewer for each in reviewed for label in each.labels)),
        agreement=agreement((each.request.shown_doc_ids, each.labels) for each in reviewed),
        answers=weekly_answers(ws, pipeline, week),
        documents=weekly_documents(ws, pipeline, week, MOST_FOR_DOCUMENTS),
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


def _failures(
    failing: Sequence[FailingRequest],
    answerable: Sequence[Reviewed],
    requests: Mapping[int, SampledRequest],
    labels: Mapping[int, Sequence[Label]],
) -> list[Failure]:
    """The most severe stage first."""
    recalls = metric_values(answerable, RECALL).tolist()
    known = {
        each.request.seq: (recall, sorted(each.relevant.difference(each.final_doc_ids[:K])))
        for each, recall in zip(answerable, recalls, strict=True)
    }
    failures = []
    for each in failing:
        recall, missed = known.get(each.seq, (None, []))
        notes, tags = _notes(labels.get(each.seq, [])), requests[each.seq].tags
        cause = each.diagnosis.title, each.diagnosis.detail, each.diagnosis.inspect
        failures.append(
            Failure(each.seq, each.request_id, each.query, recall, missed, notes, *cause, tags)
        )
    return failures


def _feedback(bands: Sequence[Row]) -> list[FeedbackBand]:
    return [
        FeedbackBand(band["low_score"], band["high_score"], band["rated"], share)
        for band in bands
        if (share := estimate_share(band["down"], band["rated"]))
    ]


def _notes(labels: Sequence[Label]) -> str:
    return "\n".join(label.notes for label in labels if label.notes)
