"""Weekly recall and the review queue."""

from collections.abc import Iterator
from datetime import datetime
from typing import get_args

from monitor.exporter.metric import Collector, Metric, Sample
from monitor.quality.verdict import Verdict
from monitor.review.history import WeeklyHistory, histories
from monitor.review.queues import queues_in
from monitor.week_spans import week_span
from monitor.workspace import Workspace


def _gauge(name: str, text: str, *labels: str) -> Metric:
    return Metric(f"ragmon_{name}", "gauge", text, ("pipeline", *labels))


RECALL = _gauge("weekly_recall", "Recall@5 of the newest week that is reviewed.")
LOW = _gauge("weekly_recall_low", "The lower end of weekly recall's 95% interval.")
HIGH = _gauge("weekly_recall_high", "The upper end of weekly recall's 95% interval.")
BASELINE = _gauge("weekly_recall_baseline", "The baseline that weekly recall is held against.")
TARGET = _gauge("weekly_recall_target", "The target for weekly recall, where one is set.")
WEEK_START = _gauge(
    "weekly_recall_week_start_timestamp_seconds", "When the week that weekly recall is for began."
)
VERDICT = _gauge("weekly_verdict", "1 for the verdict on weekly recall, else 0.", "verdict")
QUEUED = _gauge("review_queue_requests", "Requests in the newest queue, with any top-up.")
REVIEWED = _gauge("review_queue_reviewed", "Requests reviewed in the newest queue.")
OVERDUE = _gauge("review_queue_overdue", "1 while a queue is unfinished past its due time.")


def collect(ws: Workspace, now: datetime) -> Iterator[Sample]:
    for pipeline, history in histories(ws).items():
        yield from _recall(ws, pipeline, history)
        if queues := queues_in(ws, history):
            newest = queues[-1]
            yield QUEUED(newest.size + newest.top_up_size, pipeline=pipeline)
            yield REVIEWED(newest.reviewed + newest.top_up_reviewed, pipeline=pipeline)
            yield OVERDUE(int(any(queue.is_overdue(now) for queue in queues)), pipeline=pipeline)


def _recall(ws: Workspace, pipeline: str, history: WeeklyHistory) -> Iterator[Sample]:
    latest = history.latest
    baseline = latest.baseline if latest else history.baseline
    yield BASELINE(baseline.value if baseline else None, pipeline=pipeline)
    yield TARGET(history.target, pipeline=pipeline)
    if latest and latest.recall:
        yield RECALL(latest.recall.value, pipeline=pipeline)
        yield LOW(latest.recall.low, pipeline=pipeline)
        yield HIGH(latest.recall.high, pipeline=pipeline)
        yield WEEK_START(week_span(ws, pipeline, latest.week)[0].timestamp(), pipeline=pipeline)
    if history.weeks:
        in_force = (latest or history.weeks[-1]).verdict
        for verdict in get_args(Verdict):
            yield VERDICT(int(verdict == in_force), pipeline=pipeline, verdict=verdict)


COLLECTOR = Collector(
    [RECALL, LOW, HIGH, BASELINE, TARGET, WEEK_START, VERDICT, QUEUED, REVIEWED, OVERDUE], collect
)
