"""Weekly answer scores, the judge's audit, and what the judge has cost."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from monitor.exporter.metric import Collector, Metric, Sample
from monitor.judge.budget import Usage
from monitor.judge.latest import LatestGrades, latest_grades
from monitor.judge.series import series_of
from monitor.judge.weekly import WeeklyAnswers
from monitor.store.state.answer_grades import spending
from monitor.store.traffic import traffic_grades
from monitor.workspace import Workspace


def _gauge(name: str, text: str, *labels: str) -> Metric:
    return Metric(f"ragmon_{name}", "gauge", text, ("pipeline", "judge", *labels))


SCORE = _gauge(
    "answer_score",
    "Faithfulness, relevance, abstention, contradicted, unsupported or false_refusal in the newest "
    "week that is graded. Never compare two values of `judge`.",
    "metric",
)
LOW = _gauge("answer_score_low", "The lower end of an answer score's 95% interval.", "metric")
HIGH = _gauge("answer_score_high", "The upper end of an answer score's 95% interval.", "metric")
BASELINE = _gauge("answer_score_baseline", "What an answer score is held against.", "metric")
DROP = _gauge("answer_drop", "1 while an answer score is worse beyond sampling noise.", "metric")
ANSWERS = _gauge(
    "answers",
    "The newest graded sample's answers: answered, refused, failed or waiting.",
    "outcome",
)
KAPPA = _gauge("judge_kappa", "The judge's agreement with reviewers, as Cohen's kappa.")
KAPPA_LOW = _gauge("judge_kappa_low", "The lower end of kappa's 95% interval.")
KAPPA_HIGH = _gauge("judge_kappa_high", "The upper end of kappa's 95% interval.")
ACCURACY = _gauge("judge_balanced_accuracy", "The judge's balanced accuracy against reviewers.")
DISAGREES = _gauge("judge_disagrees", "1 while the audit shows that the judge cannot be trusted.")
TOKENS = Metric(
    "ragmon_judge_tokens_total", "counter", "Tokens spent on weekly samples.", ("direction",)
)
COST = Metric("ragmon_judge_cost_total", "counter", "Money spent on them, where prices are set.")
TRAFFIC = _gauge(
    "graded_requests",
    "The requests of the last day that the local judge drew: graded, refused, no_claims, "
    "no_answer, no_passages or unreadable.",
    "outcome",
)


def collect(ws: Workspace, now: datetime) -> Iterator[Sample]:
    if not ws.settings.judge.enabled:
        return
    if ws.settings.judge.local_model:
        judge = series_of(ws.settings.judge).name()
        for row in traffic_grades.outcomes(ws.db, judge, now - timedelta(days=1), now):
            yield TRAFFIC(row.pop("requests"), judge=judge, **row)
    usage = Usage(**spending(ws.db))
    yield TOKENS(usage.input_tokens, direction="input")
    yield TOKENS(usage.output_tokens, direction="output")
    yield COST(usage.cost)
    for pipeline, grades in latest_grades(ws).items():
        yield from _outcomes(grades.newest, pipeline)
        if counted := grades.counted:
            labels = {"pipeline": pipeline, "judge": counted.summary.series}
            yield from _scores(grades, counted, labels)
            yield from _audit(counted, labels)


def _outcomes(answers: WeeklyAnswers, pipeline: str) -> Iterator[Sample]:
    summary = answers.summary
    counts = {"answered": summary.answered, "refused": summary.refused, "failed": summary.failed}
    for outcome, count in (counts | {"waiting": answers.waiting}).items():
        yield ANSWERS(count, pipeline=pipeline, judge=summary.series, outcome=outcome)


def _scores(
    grades: LatestGrades, answers: WeeklyAnswers, labels: dict[str, str]
) -> Iterator[Sample]:
    for metric, estimate in answers.summary.metrics.items():
        yield SCORE(estimate.value, metric=metric, **labels)
        yield LOW(estimate.low, metric=metric, **labels)
        yield HIGH(estimate.high, metric=metric, **labels)
    for metric, (_, verdict) in grades.verdicts.items():
        yield BASELINE(verdict.baseline, metric=metric, **labels)
        yield DROP(int(verdict.verdict == "drop"), metric=metric, **labels)


def _audit(answers: WeeklyAnswers, labels: dict[str, str]) -> Iterator[Sample]:
    audit = answers.audit
    if audit.status == "too_few":
        return
    yield DISAGREES(int(audit.flagged), **labels)
    if audit.kappa:
        yield KAPPA(audit.kappa.value, **labels)
        yield KAPPA_LOW(audit.kappa.low, **labels)
        yield KAPPA_HIGH(audit.kappa.high, **labels)
    if audit.balanced_accuracy:
        yield ACCURACY(audit.balanced_accuracy.value, **labels)


COLLECTOR = Collector(
    [
        *(SCORE, LOW, HIGH, BASELINE, DROP, ANSWERS),
        *(KAPPA, KAPPA_LOW, KAPPA_HIGH, ACCURACY, DISAGREES, TOKENS, COST, TRAFFIC),
    ],
    collect,
    every_seconds=5,
)
