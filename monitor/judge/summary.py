"""The figures for a set of graded answers, and what a reader must know to believe them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from monitor.config.judge import JudgeSettings
from monitor.judge.budget import Usage
from monitor.judge.series import same_model
from monitor.quality.grades import ANSWER_METRICS, Answer, Grade, GradeSeries, scores
from monitor.quality.intervals import Estimate, estimate_mean

Graded = tuple[Answer, Grade]


@dataclass(frozen=True)
class Summary:
    series: str
    answers: int
    scored: int
    answered: int
    refused: int
    failed: int
    unchecked: int
    """Answered, but with no faithfulness: the passages' texts are missing, or cannot be read."""
    enough_scored: bool
    scored_detail: str
    metrics: dict[str, Estimate]
    notes: list[str]
    usage: Usage | None


def summarise(
    settings: JudgeSettings,
    series: GradeSeries,
    graded: Sequence[Graded],
    usage: Usage | None = None,
    waiting: int = 0,
) -> Summary:
    grades = [grade for _, grade in graded]
    outcomes = Counter(grade.outcome for grade in grades)
    total = len(grades) + waiting
    scored = len(grades) - outcomes["failed"]
    unchecked = sum(grade.unchecked for grade in grades)
    measured = metric_values(graded) if scored else {}
    estimates = {metric: estimate_mean(values) for metric, values in measured.items()}
    notes = [*failure_notes(grades), *self_judging_note(series.model, graded)]
    if outcomes["failed"] and scored:
        notes.insert(
            0, "A failed verdict counts as the lowest score, so the true ones may be higher."
        )
    if textless := sum(grade.unchecked and not grade.error for grade in grades):
        notes.append(
            f"Faithfulness is not known for {textless:,} of the answers: "
            "the text of a passage is missing."
        )
    if series.local:
        notes.append(
            "A local model does not judge relevance or agreement with a reference, "
            "and counts a contradicted claim as unsupported."
        )
    return Summary(
        series=series.name(grade.judged_by for grade in grades),
        answers=total,
        scored=scored,
        answered=outcomes["answered"],
        refused=outcomes["refused"],
        failed=outcomes["failed"],
        unchecked=unchecked,
        enough_scored=enough_of(settings, scored, total),
        scored_detail=scored_sentence(settings, scored, total),
        metrics={metric: estimate for metric, estimate in estimates.items() if estimate},
        notes=notes,
        usage=usage,
    )


def metric_values(graded: Iterable[Graded]) -> dict[str, list[float]]:
    values = defaultdict(list)
    for answer, grade in graded:
        for metric, value in scores(answer, grade).items():
            values[metric].append(value)
    return {metric: values[metric] for metric in ANSWER_METRICS if metric in values}


def enough_of(settings: JudgeSettings, scored: int, total: int) -> bool:
    return total > 0 and scored / total >= settings.min_scored


def scored_sentence(settings: JudgeSettings, scored: int, total: int) -> str:
    said = f"The judge scored {scored:,} of {total:,} answers"
    if enough_of(settings, scored, total):
        return f"{said}."
    return f"{said}, under the {settings.min_scored * 100:g}% needed."


def failure_notes(grades: Iterable[Grade]) -> list[str]:
    reasons = Counter(grade.error for grade in grades if grade.error)
    return [f"No verdict on {count:,}: {reason}" for reason, count in reasons.most_common()]


def self_judging_note(judge: str, graded: Sequence[Graded]) -> list[str]:
    judges = {judge, *(grade.judged_by for _, grade in graded if grade.judged_by)}
    writers = Counter(answer.llm_model for answer, _ in graded if answer.llm_model)
    own = sum(n for name, n in writers.items() if any(same_model(name, j) for j in judges))
    if not own:
        return []
    return [
        f"The judge is the model that wrote {own:,} of these answers. Models favour their own "
        "writing, so expect the scores to be too high."
    ]
