"""Compares two texts by their letters and digits alone, so any script will do, with spaces or not.

Lengths are in bytes of UTF-8, which roughly weighs a Chinese character as three Latin letters.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from os.path import commonprefix
from unicodedata import normalize

# A shorter stretch, such as a heading or a stock phrase, turns up in unrelated texts.
TELLING_LENGTH = 40
# About two words. A text this short is compared only with its equal.
_LEAST_LENGTH = 10
# The share of a short text that is still a part of it.
_LEAST_PART = 1 / 4
# How much of either text a shared end must be. Neighbouring chunks of one index usually share a
# quarter at most. Lower shares flatter recall in benchmarks/rechunking.py, and higher ones fail
# harmless changes.
_EDGE_OF_OLD, _EDGE_OF_NEW = 1 / 3, 2 / 5
_SHINGLE, _SHORT = 8, 120
_NOT_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())
_LOWER = bytes(range(256)).lower()
_NOT_WORD = re.compile(r"\W+")


# Each text is compared with every label of its question, and comes back for other questions.
@lru_cache(4096)
def letters(text: str) -> bytes:
    """Equal for texts that differ only in case, spacing, punctuation or Unicode form."""
    folded = text if text.isascii() else normalize("NFKC", text).casefold()
    kept = folded.encode(errors="replace").translate(_LOWER, _NOT_ALPHANUMERIC)
    if not kept.isascii():
        kept = _NOT_WORD.sub("", kept.decode()).encode()
    return kept or text.encode(errors="replace")


def is_light_edit(old: bytes, new: bytes) -> bool:
    """Half of the shorter text's wording is in the other, and is a quarter of that one's."""
    shared, shorter, longer = _shared_shingles(old, new)
    return old == new or (shared >= shorter / 2 and shared >= longer / 4)


def is_near_copy(one: bytes, other: bytes) -> bool:
    """Four fifths of each one's wording is in the other."""
    if len(one) < 0.8 * len(other) or len(other) < 0.8 * len(one):
        return False
    # A few probes rule most pairs out, at a hundredth of the cost.
    if len(one) >= _SHORT:
        places = [*map(other.find, _probes(len(one))(one))]
        if len(places) - places.count(-1) < 3:
            return False
    shared, _, longer = _shared_shingles(one, other)
    return bool(one) and shared >= 0.8 * longer


def holds(whole: bytes, part: bytes) -> bool:
    return len(part) >= _LEAST_LENGTH and part in whole


def is_recut(old: bytes, new: bytes) -> bool:
    """Whether the new text is another cut of the old one's place in its document.

    It holds the old text, is a part of it, or runs into it at one end. Texts from one template,
    or with the same boilerplate, are none of these: each goes on in its own way.
    """
    # Every kind of overlap has the start of one text in the other.
    if new.find(old[:_LEAST_LENGTH]) < 0 and old.find(new[:_LEAST_LENGTH]) < 0:
        return False
    if _overlaps(old, new):
        return True
    if old[:_LEAST_LENGTH] != new[:_LEAST_LENGTH]:
        return False
    # Some splitters repeat the document's title at the start of each chunk.
    title = len(commonprefix([old, new]))  # noqa: RUF071
    a_few_words_apart = abs(len(old) - len(new)) < TELLING_LENGTH and old[-1:] == new[-1:]
    return not a_few_words_apart and _overlaps(old[title:], new[title:])


def runs_into(first: bytes, second: bytes, least: int = TELLING_LENGTH) -> bool:
    """Whether the first text ends as the second begins, for at least so long."""
    start = first.find(second[:least], max(len(first) - len(second), 0))
    # Later places are tried only where the opening recurs, and a few are enough for prose.
    for _ in range(8):
        if start < 0 or len(second) < least:
            break
        if second.startswith(first[start:]):
            return True
        start = first.find(second[:least], start + 1)
    return False


def _overlaps(old: bytes, new: bytes) -> bool:
    if holds(new, old):
        return True
    if holds(old, new):
        return len(new) >= min(TELLING_LENGTH, _LEAST_PART * len(old))
    least = max(int(min(_EDGE_OF_OLD * len(old), _EDGE_OF_NEW * len(new))), 2 * _LEAST_LENGTH)
    start_alike = old[:least] == new[:least]
    return not start_alike and (runs_into(old, new, least) or runs_into(new, old, least))


@lru_cache(4096)
def _probes(length: int) -> Callable[[bytes], tuple[bytes, ...]]:
    starts = range(0, length - _SHINGLE, length // 8)
    return itemgetter(*(slice(start, start + _SHINGLE) for start in starts))


def _shared_shingles(one: bytes, other: bytes) -> tuple[int, int, int]:
    """How many the two share, and how many the one with fewer and the one with more have."""
    # One changed word would spoil most of a short text's long shingles.
    width = _SHINGLE // 2 if max(len(one), len(other)) < _SHORT else _SHINGLE
    ours, theirs = _shingles(one, width), _shingles(other, width)
    return len(ours & theirs), min(len(ours), len(theirs)), max(len(ours), len(theirs))


@lru_cache(16)
def _shingles(text: bytes, width: int) -> set[bytes]:
    return {text[start : start + width] for start in range(max(len(text) - width, 0) + 1)}
