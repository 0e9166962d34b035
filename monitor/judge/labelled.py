"""Audits the judge on a file of answers that people have labelled."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from monitor.config.judge import JudgeSettings
from monitor.errors import InputError
from monitor.judge.agreement import Audit, audit_of
from monitor.judge.budget import Usage
from monitor.judge.grading import grade_answers
from monitor.judge.summary import failure_notes, self_judging_note
from monitor.quality.grades import Answer, Grade
from monitor.tabular.lists import split_passages
from monitor.tabular.marks import read_mark
from monitor.tabular.reader import read_table
from monitor.tabular.rows import Row, Table, cell_text, column_name

_COLUMNS = {
    "query": ("query", "question", "user_input"),
    "context": (
        "context",
        "contexts",
        "passages",
        "passage",
        "retrieved_texts",
        "retrieved_contexts",
    ),
    "answer": ("answer", "response"),
    "label": ("label", "faithful"),
    "model": ("llm_model", "model"),
}
_FAITHFUL = {"faithful", "supported", "grounded"}
_UNFAITHFUL = {"unfaithful", "not_faithful", "unsupported", "contradicted", "hallucinated"}


@dataclass(frozen=True)
class Labelled:
    where: str
    answer: Answer
    faithful: bool


@dataclass(frozen=True)
class Disagreement:
    where: str
    labelled_faithful: bool
    grade: Grade


@dataclass(frozen=True)
class FileAudit:
    series: str
    answers: int
    failed: int
    enough_scored: bool
    scored_detail: str
    audit: Audit
    notes: list[str]
    usage: Usage | None
    disagreements: list[Disagreement]

    @property
    def flagged(self) -> bool:
        return self.audit.flagged or not self.enough_scored


def read_labelled(data: bytes, name: str) -> tuple[list[Labelled], int]:
    """The labelled answers, and how many rows have no label yet."""
    table = read_table(data, name, known=[alias for each in _COLUMNS.values() for alias in each])
    columns = _columns(table, name)
    labelled, blank = [], 0
    for row in table.rows:
        try:
            faithful = _label(row, columns["label"])
            cells = {field: row.get(column) for field, column in columns.items()}
        except InputError as error:
            raise InputError(f"{name}, {error}") from None
        if faithful is None:
            blank += 1
            continue
        if not cells["answer"]:
            raise InputError(f"{name}, {row.where(columns['answer'])}: the answer is empty.")
        passages = tuple(filter(None, map(cell_text, split_passages(cells["context"]) or [])))
        answer = Answer(cells["query"], cells["answer"], passages, llm_model=cells["model"])
        labelled.append(Labelled(row.where(), answer, faithful))
    if not labelled:
        raise InputError(f"{name} has no labelled answers.")
    if not any(each.answer.passages for each in labelled):
        raise InputError(f"{name} has no passages: its column {columns['context']} is empty.")
    return labelled, blank


def random_subset(labelled: list[Labelled], size: int) -> list[Labelled]:
    """The same each time, and part of every larger subset, so that the cache serves it again."""
    shuffled = list(labelled)
    Random(0).shuffle(shuffled)
    return shuffled[:size]


def audit_labelled(
    settings: JudgeSettings,
    labelled: list[Labelled],
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> FileAudit:
    answers = [each.answer for each in labelled]
    grading = grade_answers(settings, answers, progress)
    grades, summary = grading.grades, grading.summary
    compared = [(e, g) for e, g in zip(labelled, grades, strict=True) if g.faithful is not None]
    graded = list(zip(answers, grades, strict=True))
    return FileAudit(
        series=summary.series,
        answers=summary.answers,
        failed=summary.failed,
        enough_scored=summary.enough_scored,
        scored_detail=summary.scored_detail,
        audit=audit_of(settings, [(each.faithful, bool(g.faithful)) for each, g in compared]),
        notes=[*failure_notes(grades), *self_judging_note(settings.model, graded)],
        usage=grading.usage,
        disagreements=[
            Disagreement(each.where, each.faithful, grade)
            for each, grade in compared
            if each.faithful != grade.faithful
        ],
    )


def _columns(table: Table, name: str) -> dict[str, str]:
    found = {
        field: next((alias for alias in aliases if alias in table.columns), field)
        for field, aliases in _COLUMNS.items()
    }
    for field in ("context", "answer", "label"):
        if found[field] not in table.columns:
            raise InputError(
                f"{name} has no column {field}. It needs context, answer and label, "
                f"and has {', '.join(table.headers[:12])}."
            )
    return found


def _label(row: Row, column: str) -> bool | None:
    text = row.get(column)
    if column_name(text) in _FAITHFUL:
        return True
    if column_name(text) in _UNFAITHFUL:
        return False
    mark = read_mark(text)
    if text and mark is None:
        raise InputError(
            f"{row.where(column)}: {text[:40]!r} is not a label. Write faithful or unfaithful."
        )
    return mark
