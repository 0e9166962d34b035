"""Grades an answer by whether each of its sentences follows from the passages."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from monitor.config.judge import JudgeSettings
from monitor.judge.local.claims import claims_of
from monitor.judge.local.evidence import Evidence, words
from monitor.judge.local.figures import invents_a_number, numbers
from monitor.judge.local.language import is_english
from monitor.judge.local.markdown import Sentence
from monitor.models.process import LocalModel
from monitor.quality.grades import Answer, Claim, Grade
from monitor.quality.refusals import is_refusal

VERSION = 1
"""Raise it with any change to this package's method: scores of two versions are not comparable."""

# The log-odds of entailment that a window must reach, and how far they rise where it has none of
# the claim's words: a small model finds vague claims entailed by almost anything.
_LOWEST_BAR, _BAR_RISE = -3, 8
MOST_CLAIMS = 200
MOST_CHARACTERS = 400_000

_TOO_LONG = (
    f"The local model reads up to {MOST_CLAIMS} sentences, "
    f"and {MOST_CHARACTERS:,} characters with the passages."
)
_NOT_ENGLISH = "They are not in English. If the model reads them, set judge.local_multilingual."


class LocalJudge:
    usage = None
    stopped = None

    def __init__(self, settings: JudgeSettings) -> None:
        assert settings.local_model
        self._any_language = settings.local_multilingual
        self._model = LocalModel(
            "entailment", settings.local_model, "judge.local_model", settings.local_threads
        )
        # A wrong model is refused even where no answer needs it.
        self._model.scores([])

    def close(self) -> None:
        """The model stays loaded for the next run."""

    def grade_each(self, answers: Sequence[Answer]) -> Iterator[Grade]:
        return map(self.grade, answers)

    def grade(self, answer: Answer) -> Grade:
        return replace(self._grade(answer), local=True)

    def _grade(self, answer: Answer) -> Grade:
        text, passages = answer.text, answer.passages
        if text is None:
            return Grade("failed", error="There was no answer to grade.")
        if len(text) + sum(map(len, passages or ())) > MOST_CHARACTERS:
            return Grade("answered", error=_TOO_LONG)
        claims = claims_of(text)
        if not claims:
            return (
                Grade("refused") if is_refusal(text) or not text.strip() else Grade("answered", ())
            )
        if passages is None:
            return Grade("answered")
        if len(claims) > MOST_CLAIMS:
            return Grade("answered", error=_TOO_LONG)
        stated = " ".join(claim.text for claim in claims)
        if not (self._any_language or (is_english(stated) and is_english(" ".join(passages)))):
            return Grade("answered", error=_NOT_ENGLISH)
        supported = self._supported(claims, answer.question, passages)
        checked = (
            Claim(
                text[slice(*c.span)], "supported" if c.text in supported else "unsupported", c.span
            )
            for c in claims
        )
        return Grade("answered", tuple(checked))

    def _supported(
        self, claims: Sequence[Sentence], question: str, passages: Sequence[str]
    ) -> set[str]:
        evidence, known = Evidence(passages), numbers(" ".join([question, *passages]))
        supported, untried = set(), {}
        for claim in dict.fromkeys(each.text for each in claims):
            windows = evidence.windows(claim)
            if windows and _is_quoted(claim, windows[0]):
                supported.add(claim)
            elif not invents_a_number(claim, known, " ".join(windows)):
                untried[claim] = windows
        # Most claims are settled by their first window.
        while pairs := [
            (own.pop(0), c) for c, own in untried.items() if own and c not in supported
        ]:
            scores = zip(pairs, self._model.scores(pairs), strict=True)
            supported |= {
                claim for (window, claim), score in scores if score >= _bar(window, claim)
            }
        return supported


def _bar(window: str, claim: str) -> float:
    stated = words(claim)
    missing = len(stated - words(window)) / max(len(stated), 1)
    return 1 / (1 + math.exp(-_LOWEST_BAR - _BAR_RISE * missing))


def _is_quoted(claim: str, sentence: str) -> bool:
    """The whole sentence, or a name from it. Any other part could be under a "not"."""
    bare = claim.rstrip(".!")
    is_name = " " in bare and bare.istitle()
    return bare in sentence if is_name else bare.lower() == sentence.rstrip(".!").lower()
