"""The last day's answer scores, from a team's own evaluators and from the local models."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from monitor.exporter.metric import Collector, Metric, Sample
from monitor.insights.answer_scores import MOST_NAMES, score_series
from monitor.store.traffic import rollups
from monitor.workspace import Workspace

# Evaluators run long after the request, and on few requests, so the usual window would be empty.
_SPAN = timedelta(days=1)
_QUARTER = timedelta(microseconds=rollups.QUARTER)
_MOST_PIPELINES = 100
_LABELS = ("pipeline", "source", "name")

SCORE = Metric(
    "ragmon_recent_answer_score",
    "gauge",
    "Mean score of the last day's requests. The `source` is `logged` for a pipeline's "
    f"{MOST_NAMES} most common `answer_scores`, or `local` for the local models' grades.",
    _LABELS,
)
SCORED = Metric(
    "ragmon_recent_scored_answers", "gauge", "The last day's requests with that score.", _LABELS
)


def collect(ws: Workspace, now: datetime) -> Iterator[Sample]:
    end = now - (now - datetime.fromtimestamp(0, UTC)) % _QUARTER + _QUARTER
    active = [each for each in rollups.pipelines(ws.db) if each.last_at >= end - _SPAN]
    for pipeline in sorted(active, key=lambda each: -each.requests)[:_MOST_PIPELINES]:
        for series in score_series(ws, pipeline.name, end - _SPAN, end, _SPAN):
            labels = {"pipeline": pipeline.name, "source": series.source, "name": series.name}
            yield SCORE(series.steps[0].mean, **labels)
            yield SCORED(series.steps[0].count, **labels)


COLLECTOR = Collector([SCORE, SCORED], collect, every_seconds=5)
