"""Names a group in its users' own words."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from monitor.insights.gaps.grouping import Matrix, Numbers
from monitor.insights.gaps.terms import STOP_TERMS, placed_terms, plain_form, terms
from monitor.quality.questions import question_key
from monitor.text import shorten

_MOST_TERMS, _MOST_LISTED, _LONGEST_PHRASE, _LONGEST_TITLE = 10, 3, 48, 70
_BREAK = re.compile(r"[.?!,:;] ")


def key_terms(words: Matrix, members: Numbers, names: Numbers, overall: Numbers) -> list[str]:
    """Those that many of its questions have, and few others. `overall` is each one's share."""
    share = np.bincount(words[members].indices, minlength=len(names)) / len(members)
    held = np.flatnonzero(share)
    telling = share[held] * np.log1p(share[held] / overall[held])
    telling *= [0.1 if name in STOP_TERMS else 1 for name in names[held]]
    best = np.argsort(-telling, kind="stable")[:_MOST_TERMS]
    return [names[held[one]] for one in best if telling[one] >= 0.45 * telling[best[0]]]


def title(key: Sequence[str], questions: Sequence[str]) -> str:
    """The one question that most of them ask, or else a common phrase, or else the key terms."""
    placed = [(text, placed_terms(text)) for text in map(plain_form, questions)]
    holding = Counter(term for _, own in placed for term in {term for term, _, _ in own})
    commonest, times = _commonest(questions)
    if min((holding[term] for term in terms(commonest)), default=0) >= 0.4 * len(questions):
        return _finished(commonest)
    often = max(len(questions) / 8, 2)
    for count in range(len(key), 1, -1):
        found = [_phrase(text, own, set(key[:count])) for text, own in placed]
        phrase, uses = _commonest([one for one in found if one])
        if uses >= often:
            return _finished(phrase)
    if not key or (times >= often and holding[key[0]] < 0.8 * len(questions)):
        return _finished(commonest) or "Blank questions"
    spellings = (
        [text[start:end] for text, own in placed for one, start, end in own if one == term]
        for term in key[:_MOST_LISTED]
    )
    return _finished(", ".join(_commonest(own)[0] for own in spellings if own))


def _commonest(texts: Sequence[str]) -> tuple[str, int]:
    """In its usual spelling, with how often it comes in any. Of equals, the shortest."""
    counts, spellings = Counter(map(question_key, texts)), Counter(texts)
    best = max(
        spellings,
        key=lambda one: (counts[question_key(one)], spellings[one], -len(one)),
        default="",
    )
    return best, counts[question_key(best)]


def _phrase(text: str, placed: list[tuple[str, int, int]], key: set[str]) -> str | None:
    own = [one for one in placed if one[0] in key]
    if len({term for term, _, _ in own}) < len(key):
        return None
    phrase = text[own[0][1] : own[-1][2]]
    return phrase if len(phrase) <= _LONGEST_PHRASE and not _BREAK.search(phrase) else None


def _finished(words: str) -> str:
    line = shorten(words, _LONGEST_TITLE)
    return line[0].upper() + line[1:] if line[:2].islower() else line
