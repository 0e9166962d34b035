"""Grades an answer by whether each of its sentences follows from the passages."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from monitor.config.judge import JudgeSettings
from monitor.judge.local.claims import claims_of
from monitor.judge.local.evidence import Evidence, words
from monitor.judge.local.figures import invents_a_number, numbers
from monitor.judge.local.language import is_english
from monitor.judge.local.markdown import Sentence
from monitor.models.process import LocalModel
from monitor.quality.grades import Answer, Claim, Grade, Support
from monitor.quality.refusals import is_refusal

VERSION = 1
"""Raise it with any change to this package's method: scores of two versions are not comparable."""

# The log-odds of entailment that a window must reach, and how far they rise where it has none of
# the claim's words: a small model finds vague claims entailed by almost anything.
_LOWEST_BAR, _BAR_RISE = -3, 8
_ANSWERS_AT_ONCE = 50
MOST_CLAIMS = 200
MOST_CHARACTERS = 400_000

_TOO_LONG = (
    f"The local model reads up to {MOST_CLAIMS} sentences, "
    f"and {MOST_CHARACTERS:,} characters with the passages."
)
_NOT_ENGLISH = "They are not in English. If the model reads them, set judge.local_multilingual."


@dataclass
class _Check:
    sentence: Sentence
    as_written: str
    untried: list[str]
    supported: bool

    @property
    def claim(self) -> Claim:
        support: Support = "supported" if self.supported else "unsupported"
        return Claim(self.as_written, support, self.sentence.span)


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
        # The model is much quicker on many pairs at once.
        for start in range(0, len(answers), _ANSWERS_AT_ONCE):
            prepared = list(map(self._prepare, answers[start : start + _ANSWERS_AT_ONCE]))
            self._settle([check for each in prepared if isinstance(each, list) for check in each])
            for each in prepared:
                if isinstance(each, list):
                    each = Grade("answered", tuple(check.claim for check in each))
                yield replace(each, local=True)

    def grade(self, answer: Answer) -> Grade:
        return next(self.grade_each([answer]))

    def _prepare(self, answer: Answer) -> Grade | list[_Check]:
        """A grade, where there is nothing for the model to do."""
        text, passages = answer.text, answer.passages
        if text is None:
            return Grade("failed", error="There was no answer to grade.")
        if len(text) + sum(map(len, passages or ())) > MOST_CHARACTERS:
            return Grade("answered", error=_TOO_LONG)
        claims = claims_of(text)
        if not claims:
            return Grade("refused") if is_refusal(text) or not text.strip() else []
        if passages is None:
            return Grade("answered")
        if len(claims) > MOST_CLAIMS:
            return Grade("answered", error=_TOO_LONG)
        stated = " ".join(claim.text for claim in claims)
        if not (self._any_language or (is_english(stated) and is_english(" ".join(passages)))):
            return Grade("answered", error=_NOT_ENGLISH)
        evidence, known = Evidence(passages), numbers(" ".join([answer.question, *passages]))
        checks = []
        for claim in claims:
            windows = evidence.windows(claim.text)
            quoted = bool(windows) and _is_quoted(claim.text, windows[0])
            if invents_a_number(claim.text, known, " ".join(windows)):
                windows = []
            checks.append(_Check(claim, text[slice(*claim.span)], windows, quoted))
        return checks

    def _settle(self, checks: list[_Check]) -> None:
        """A window at a time, since most claims need only their first."""
        while checks := [check for check in checks if check.untried and not check.supported]:
            pairs = [(check.untried.pop(0), check.sentence.text) for check in checks]
            for check, pair, score in zip(checks, pairs, self._model.scores(pairs), strict=True):
                check.supported = score >= _bar(*pair)


def _bar(window: str, claim: str) -> float:
    stated = words(claim)
    missing = len(stated - words(window)) / max(len(stated), 1)
    return 1 / (1 + math.exp(-_LOWEST_BAR - _BAR_RISE * missing))


def _is_quoted(claim: str, sentence: str) -> bool:
    """The whole sentence, or a name from it. Any other part could be under a "not"."""
    bare = claim.rstrip(".!")
    is_name = " " in bare and bare.istitle()
    return bare in sentence if is_name else bare.lower() == sentence.rstrip(".!").lower()
