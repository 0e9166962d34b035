"""The terms of a question, in any script."""

import re
from functools import cache
from unicodedata import category, normalize

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from monitor.search import fold

# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, and Korean joins its particles on.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Python takes the vowel signs of Indian scripts for no part of a word.
_MARKS = "".join(mark for mark in map(chr, range(0x300, 0xE00)) if category(mark)[0] == "M")
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[{_MARKS}])"
_TERM = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|({_LETTER}{{2,}})")
_STEM_LENGTH = 6


def terms(question: str) -> list[str]:
    """Each word's stem, and each pair of characters where there are no words."""
    return [_stem(pair or word) for pair, word in _TERM.findall(plain_form(question))]


def placed_terms(plain: str) -> list[tuple[str, int, int]]:
    """With where each starts and ends."""
    found = _TERM.finditer(plain)
    return [(_stem(one[1] or one[2]), *one.span(1 if one[1] else 2)) for one in found]


def plain_form(question: str) -> str:
    return normalize("NFC", question)


@cache
def _stem(word: str) -> str:
    folded = fold(word)
    if not folded.isalpha() and folded.isascii():
        return folded  # A code or a number means something else once it is cut.
    return re.sub("(?<=...)(?:ing|ed|es|e|s)$", "", folded)[:_STEM_LENGTH]


# They name no subject. In other languages, only their being common says so.
STOP_TERMS = set(terms(" ".join(ENGLISH_STOP_WORDS) + " did does hi hello ve ll"))
STOP_TERMS |= set(terms("don didn doesn isn hasn haven wasn won couldn"))
STOP_TERMS -= set(terms("top up bill amount system name call interest fire"))
