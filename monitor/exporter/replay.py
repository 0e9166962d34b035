"""Metrics of golden-set replays and of known answers."""

from collections.abc import Iterator
from datetime import datetime

from monitor.exporter.metric import Collector, Metric, Sample
from monitor.quality.grades import ANSWER_METRICS
from monitor.replay.known_answers import known_answer_figures
from monitor.store.state import replays
from monitor.workspace import Workspace

_PIPELINE = ("pipeline",)
# Scores from different judges are different series. Retrieval metrics have no judge.
_BY_METRIC = ("pipeline", "metric", "judge")
SCORE = Metric(
    "ragmon_golden_score", "gauge", "Each metric of the latest golden-set replay.", _BY_METRIC
)
SCORE_LOW = Metric(
    "ragmon_golden_score_low", "gauge", "The low end of the score's 95% interval.", _BY_METRIC
)
SCORE_HIGH = Metric(
    "ragmon_golden_score_high", "gauge", "The high end of the score's 95% interval.", _BY_METRIC
)
PASSED = Metric(
    "ragmon_golden_passed", "gauge", "1 if the latest replay passed its gate, else 0.", _PIPELINE
)
CASES = Metric("ragmon_golden_cases", "gauge", "Cases in the latest replay.", _PIPELINE)
ERRORS = Metric(
    "ragmon_golden_errors", "gauge", "Queries that failed in the latest replay.", _PIPELINE
)
RAN_AT = Metric(
    "ragmon_golden_replay_timestamp_seconds", "gauge", "When the latest replay began.", _PIPELINE
)
KNOWN_RECALL = Metric(
    "ragmon_known_answers_recall",
    "gauge",
    "Recall@5 of the last day's requests that repeat a labelled question. Not the weekly recall.",
    _PIPELINE,
)
KNOWN_REQUESTS = Metric(
    "ragmon_known_answers_requests",
    "gauge",
    "Requests in the last day that repeat a labelled question.",
    _PIPELINE,
)
KNOWN_QUESTIONS = Metric(
    "ragmon_known_answers_questions",
    "gauge",
    "Labelled questions that were repeated in the last day.",
    _PIPELINE,
)


def _collect(ws: Workspace, now: datetime) -> Iterator[Sample]:
    for replay in replays.newest(ws.db):
        pipeline, figures = replay.pipeline, replay.figures
        yield PASSED(replay.passed, pipeline=pipeline)
        yield CASES(figures["counts"]["cases"], pipeline=pipeline)
        yield ERRORS(figures["counts"]["errors"], pipeline=pipeline)
        yield RAN_AT(replay.ran_at.timestamp(), pipeline=pipeline)
        for metric, interval in figures["intervals"].items():
            judge = figures["judge"] if metric in ANSWER_METRICS else None
            labels = {"pipeline": pipeline, "metric": metric, "judge": judge}
            yield SCORE(figures["metrics"][metric], **labels)
            yield SCORE_LOW(interval["low"], **labels)
            yield SCORE_HIGH(interval["high"], **labels)
    for known in known_answer_figures(ws, now):
        yield KNOWN_RECALL(known.recall, pipeline=known.pipeline)
        yield KNOWN_REQUESTS(known.requests, pipeline=known.pipeline)
        yield KNOWN_QUESTIONS(known.questions, pipeline=known.pipeline)


COLLECTOR = Collector(
    [
        *(SCORE, SCORE_LOW, SCORE_HIGH, PASSED, CASES, ERRORS, RAN_AT),
        *(KNOWN_RECALL, KNOWN_REQUESTS, KNOWN_QUESTIONS),
    ],
    _collect,
)
