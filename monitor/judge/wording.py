"""Answer scores and the audit, in words."""

from dataclasses import dataclass

from monitor.judge.agreement import Audit
from monitor.judge.verdicts import MetricVerdict
from monitor.judge.weekly import WeeklyAnswers
from monitor.quality.intervals import Estimate, in_words

TITLES = {
    "faithfulness": "Faithfulness",
    "relevance": "Relevance",
    "abstention": "Abstention",
    "contradicted": "Contradicted claims",
    "unsupported": "Unsupported claims",
    "false_refusal": "False refusal",
}
_VERDICTS = {
    "learning": "learning the baseline",
    "ok": "ok",
    "possible_drop": "worse, but within sampling noise",
    "drop": "worse, beyond sampling noise",
}


@dataclass(frozen=True)
class MetricRow:
    title: str
    estimate: Estimate
    baseline: float | None
    verdict: str | None


def metric_rows(answers: WeeklyAnswers) -> list[MetricRow]:
    rows = []
    for metric, estimate in answers.summary.metrics.items():
        own = answers.verdicts.get(metric)
        judged = (own.baseline, _VERDICTS[own.verdict]) if own else (None, None)
        rows.append(MetricRow(TITLES[metric], estimate, *judged))
    return rows


def weekly_notes(answers: WeeklyAnswers) -> list[str]:
    summary = answers.summary
    counts = (
        f"{summary.scored_detail} Answered: {summary.answered:,}. Refused: {summary.refused:,}."
    )
    if answers.waiting:
        counts += f" Waiting for the judge: {answers.waiting:,}."
    return [
        f"Judge: {summary.series}.",
        counts,
        *summary.notes,
        " ".join(audit_lines(answers.audit)),
    ]


def weekly_lines(answers: WeeklyAnswers) -> list[str]:
    lines = []
    for row in metric_rows(answers):
        baseline = "" if row.baseline is None else f", baseline {row.baseline:.2f}"
        verdict = f": {row.verdict}" if row.verdict else ""
        lines.append(f"{row.title} {in_words(row.estimate)}{baseline}{verdict}.")
    return [*lines, *weekly_notes(answers)]


def verdict_sentence(metric: str, verdict: MetricVerdict) -> str:
    return (
        f"{TITLES[metric]} is {verdict.value:.2f} over {verdict.count:,} graded answers, against "
        f"a baseline of {verdict.baseline:.2f}: {_VERDICTS[verdict.verdict]}."
    )


def audit_lines(audit: Audit) -> list[str]:
    if audit.status == "too_few":
        return [audit.explanation]
    measures = {"Kappa": audit.kappa, "Balanced accuracy": audit.balanced_accuracy}
    cells = audit.confusion
    return [
        audit.explanation,
        *(f"{name} is {in_words(estimate)}." for name, estimate in measures.items() if estimate),
        f"Of {cells.both_unfaithful + cells.only_person_objects:,} answers that people found "
        f"unfaithful, the judge caught {cells.both_unfaithful:,}. Of "
        f"{cells.both_faithful + cells.only_judge_objects:,} that they found faithful, it "
        f"objected to {cells.only_judge_objects:,}.",
    ]
