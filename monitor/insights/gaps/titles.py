"""Names a group in its users' own words."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from monitor.insights.gaps.grouping import Matrix, Numbers
from monitor.insights.gaps.terms import placed_terms, plain_form, terms
from monitor.text import shorten

_MOST_TERMS, _MOST_LISTED, _LONGEST_PHRASE, _LONGEST_TITLE = 10, 3, 48, 70
_BREAK = re.compile(r"[.?!,:;] ")
_EMPTY_WORDS = set(terms(" ".join(ENGLISH_STOP_WORDS) + " did does hi hello ve ll"))
_EMPTY_WORDS |= set(terms("don didn doesn isn hasn haven wasn won couldn"))
_EMPTY_WORDS -= set(terms("top up bill amount system name call interest fire"))


def key_terms(words: Matrix, members: Numbers, names: Numbers, overall: Numbers) -> list[str]:
    """Those that many of its questions have, and few others. `overall` is each one's share."""
    share = np.bincount(words[members].indices, minlength=len(names)) / len(members)
    held = np.flatnonzero(share)
    telling = share[held] * np.log1p(share[held] / overall[held])
    telling *= [0.1 if name in _EMPTY_WORDS else 1 for name in names[held]]
    best = np.argsort(-telling, kind="stable")[:_MOST_TERMS]
    return [names[held[one]] for one in best if telling[one] >= 0.45 * telling[best[0]]]


def title(key: Sequence[str], questions: Sequence[str]) -> str:
    """The phrase in which questions most often join the key terms, or else a list of them."""
    placed = [(text, placed_terms(text)) for text in map(plain_form, questions)]
    for count in range(len(key), 1, -1):
        found = (_phrase(text, own, set(key[:count])) for text, own in placed)
        phrases = Counter(filter(None, found))
        commonest = max(Counter(map(str.lower, phrases.elements())).values(), default=0)
        if commonest >= max(len(questions) / 8, 2):
            return _finished(min(phrases, key=lambda one: (-phrases[one], len(one), one)))
    spellings = [
        Counter(text[start:end] for text, own in placed for one, start, end in own if one == term)
        for term in key[:_MOST_LISTED]
    ]
    listed = ", ".join(one.most_common(1)[0][0] for one in spellings if one)
    return _finished(listed or questions[0]) or "Blank questions"


def _phrase(text: str, placed: list[tuple[str, int, int]], key: set[str]) -> str | None:
    own = [one for one in placed if one[0] in key]
    if len({term for term, _, _ in own}) < len(key):
        return None
    phrase = text[own[0][1] : own[-1][2]]
    return phrase if len(phrase) <= _LONGEST_PHRASE and not _BREAK.search(phrase) else None


def _finished(words: str) -> str:
    line = shorten(words, _LONGEST_TITLE)
    return line[0].upper() + line[1:] if line[:2].islower() else line
