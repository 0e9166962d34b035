"""A saved result, read back to compare against."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from monitor.errors import InputError, describe_invalid
from monitor.evaluate.golden.cases import Case
from monitor.quality.questions import question_key
from monitor.tabular.reader import decode

FORMAT = 1


class SavedCase(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    id: str
    question: str = ""
    should_abstain: bool = False
    relevant: dict[str, float]
    ranks: dict[str, Annotated[int, Field(ge=1, le=10**9)] | None]
    metrics: dict[str, float | None]
    set_aside: list[str] = []
    error: str | None = None

    def is_same_as(self, case: Case) -> bool:
        """Passages judged not relevant change no figure, and qrels have no question to compare."""
        questions = {question_key(text) for text in (self.question, case.question) if text}
        return (
            len(questions) <= 1
            and self.should_abstain == case.should_abstain
            and _gaining(self.relevant) == _gaining(case.relevant)
        )


class SavedAnswers(BaseModel):
    series: str


class SavedResult(BaseModel):
    format: int
    answers: SavedAnswers | None = None
    cases: list[SavedCase]


def parse_baseline(data: bytes, name: str) -> SavedResult:
    try:
        baseline = SavedResult.model_validate_json(decode(data, name))
    except ValidationError as error:
        raise InputError(
            f"{name} is not a result of `ragmon eval --save` or `--json` "
            f"({describe_invalid(error, 1)})."
        ) from None
    if baseline.format > FORMAT:
        raise InputError(f"{name} was saved by a newer ragmon. Upgrade, or save it again.")
    return baseline


def _gaining(grades: Mapping[str, float]) -> dict[str, float]:
    return {doc: grade for doc, grade in grades.items() if grade > 0}
