"""The audit's verdict on a judge, from answers that people graded too."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from monitor.config.judge import JudgeSettings
from monitor.quality.intervals import Estimate
from monitor.quality.judge_agreement import Confusion, agreement_of

FEWEST_COMPARED = 20

Status = Literal["too_few", "agrees", "uncertain", "disagrees"]


@dataclass(frozen=True)
class Audit:
    compared: int
    confusion: Confusion
    kappa: Estimate | None
    balanced_accuracy: Estimate | None
    status: Status
    explanation: str

    @property
    def flagged(self) -> bool:
        return self.status == "disagrees"


def audit_of(settings: JudgeSettings, pairs: Sequence[tuple[bool, bool]]) -> Audit:
    """From whether the person, and then the judge, found each answer faithful."""
    confusion = Confusion.of(pairs)
    kappa, balanced_accuracy = agreement_of(confusion)
    status, explanation = _verdict(len(pairs), kappa, settings.min_kappa)
    return Audit(len(pairs), confusion, kappa, balanced_accuracy, status, explanation)


def _verdict(compared: int, kappa: Estimate | None, needed: float) -> tuple[Status, str]:
    if compared < FEWEST_COMPARED:
        return "too_few", (
            f"The judge is not audited yet: that takes {FEWEST_COMPARED} answers that a person "
            f"has graded too, and so far there are {compared}."
        )
    if kappa is None:
        return "uncertain", (
            "The judge and the people gave every answer the same grade, "
            "so it has yet to show that it can tell good from bad."
        )
    if kappa.high < needed:
        return "disagrees", (
            f"The judge does not agree with people: kappa is under {needed:g} beyond sampling "
            "noise. Do not rely on its scores, and try a stronger model."
        )
    if kappa.low >= needed:
        return (
            "agrees",
            f"The judge agrees with people: kappa is over {needed:g} beyond sampling noise.",
        )
    return "uncertain", f"More graded answers are needed to tell whether kappa is over {needed:g}."
