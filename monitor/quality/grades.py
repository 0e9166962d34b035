"""What a judge says about an answer, and the scores that follow from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Support = Literal["supported", "contradicted", "unsupported"]
Relevance = Literal["full", "partial", "off_topic"]
Agreement = Literal["agrees", "partial", "disagrees"]

HIGHER_IS_BETTER = ("faithfulness", "relevance", "reference_agreement", "abstention")
LOWER_IS_BETTER = ("contradicted", "unsupported", "false_refusal")
ANSWER_METRICS = (*HIGHER_IS_BETTER, *LOWER_IS_BETTER)
LOCAL_METRICS = ("faithfulness", "unsupported", "abstention", "false_refusal")

_CREDIT = {"full": 1.0, "agrees": 1.0, "partial": 0.5, "off_topic": 0.0, "disagrees": 0.0}


@dataclass(frozen=True)
class GradeSeries:
    """All that a score depends on, besides the answer."""

    model: str
    prompts: int
    passages: int
    local: bool = False

    def name(self, served: Iterable[str | None] = ()) -> str:
        """With the models that the endpoint said it used. Only scores of one name are compared."""
        others = sorted({model for model in served if model} - {self.model})
        model = f"{self.model} (served as {', '.join(others)})" if others else self.model
        return (
            f"{model}, {'local' if self.local else 'prompts'} v{self.prompts}, top {self.passages}"
        )


@dataclass(frozen=True)
class Answer:
    """An answer to grade, with what is known about its question."""

    question: str
    text: str | None
    passages: tuple[str, ...] | None
    """Empty where nothing was retrieved. None where the texts are not known."""
    reference: str | None = None
    unanswerable: bool | None = False
    """None where nobody has said."""
    llm_model: str | None = None


@dataclass(frozen=True)
class Claim:
    text: str
    support: Support
    span: tuple[int, int] | None = None
    """Where it stands in the answer, if it is a sentence of it."""


@dataclass(frozen=True)
class Grade:
    outcome: Literal["answered", "refused", "failed"]
    claims: tuple[Claim, ...] | None = None
    """None where they were not checked: there was no answer, or no text to check it against."""
    relevance: Relevance | None = None
    agreement: Agreement | None = None
    """With the reference answer, where there is one."""
    error: str | None = None
    """Why it failed, or why its claims could not be checked."""
    judged_by: str | None = None
    """The model as the endpoint named it, which can change behind a configured alias."""
    local: bool = False
    """By an entailment model, which tells only whether each claim is supported."""

    def claims_that_are(self, support: Support) -> list[str]:
        return [claim.text for claim in self.claims or () if claim.support == support]

    @property
    def unchecked(self) -> bool:
        return self.outcome == "answered" and self.claims is None

    @property
    def faithful(self) -> bool | None:
        """Whether it states nothing beyond its passages. None where that is not known."""
        if self.outcome == "failed" or self.unchecked:
            return None
        return all(claim.support == "supported" for claim in self.claims or ())


def scores(answer: Answer, grade: Grade) -> dict[str, float]:
    """The answer's value for each metric that it counts towards."""
    values = _worst_scores(answer) if grade.outcome == "failed" else _scores(answer, grade)
    return {name: values[name] for name in values if not grade.local or name in LOCAL_METRICS}


def _scores(answer: Answer, grade: Grade) -> dict[str, float]:
    refused = grade.outcome == "refused"
    values = {}
    if answer.unanswerable is not None:
        values["abstention" if answer.unanswerable else "false_refusal"] = float(refused)
    if grade.claims:
        values["faithfulness"] = len(grade.claims_that_are("supported")) / len(grade.claims)
        values["contradicted"] = len(grade.claims_that_are("contradicted")) / len(grade.claims)
        values["unsupported"] = len(grade.claims_that_are("unsupported")) / len(grade.claims)
    if grade.relevance:
        values["relevance"] = _CREDIT[grade.relevance]
    if answer.reference and not answer.unanswerable:
        values["reference_agreement"] = _CREDIT[grade.agreement or "disagrees"]
    return values


def _worst_scores(answer: Answer) -> dict[str, float]:
    """Long and odd answers fail most often, so leaving failures out would flatter the means."""
    applies = {
        "faithfulness": answer.passages is not None,
        "relevance": True,
        "reference_agreement": answer.reference and not answer.unanswerable,
        "abstention": answer.unanswerable,
    }
    return {metric: 0.0 for metric, counted in applies.items() if counted}
