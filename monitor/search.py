"""What a search matches, and the part of a text that shows why.

Folding every stored text would be too slow. So only the search is folded, and each of its terms
becomes a regular expression for all the spellings that fold to it, in syntax that both DuckDB and
Python read.
"""

import re
from collections import defaultdict
from functools import cache, lru_cache
from typing import NamedTuple
from unicodedata import decimal, normalize

from monitor.text import CUT, character_start, start_of

MOST_TERMS = 12
LONGEST_TERM = 100

# Accents, Hebrew and Arabic vowel marks, the Arabic stretch, and characters that are not seen.
# Other scripts' marks make a different letter.
_IGNORED = (
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u0640\u064b-\u065f\u0670"
    "\u200b-\u200f\u2060\ufe00-\ufe0f\ufeff]"
)
_ALIKE = {
    "'": "\u2018\u2019\u201a\u201b\u02bc\u2032\u00b4`\uff40",
    '"': "\u201c\u201d\u201e\u201f\u00ab\u00bb\u300c\u300d\u300e\u300f",
    "-": "\u2010\u2012\u2013\u2014\u2212",
    "ae": "æ",
    "oe": "œ",
    "d": "đ",
    "i": "\N{LATIN SMALL LETTER DOTLESS I}",
    "l": "ł",
    "o": "ø",
    "\N{ARABIC LETTER KAF}": "\N{ARABIC LETTER KEHEH}",
    "\N{ARABIC LETTER YEH}": "\N{ARABIC LETTER FARSI YEH}\N{ARABIC LETTER ALEF MAKSURA}",
}
_PLAIN = {ord(other): plain for plain, others in _ALIKE.items() for other in others}
# Later characters are emoji and rare ideographs.
_LAST_FOLDED = 0x1EFFF
# A Korean syllable or the ligature "ffi". Longer ones are signs, and are left as they are.
_MOST_PARTS = 3
# Where ligatures could overlap without end, as in "ssssss", the spellings would be too many.
_LONGEST_RUN = 6
_TERM = re.compile(r'"([^"]*)"?|(\S+)')


class Piece(NamedTuple):
    text: str
    matches: bool = False


def fold(text: str) -> str:
    """Equal for texts that differ only in case, accents, Unicode form or the style of a sign."""
    return "".join(map(_folded, text))


@lru_cache(64)
def patterns(search: str) -> tuple[str, ...]:
    """One for each word or quoted phrase."""
    terms = (" ".join((phrase or word).split()) for phrase, word in _TERM.findall(fold(search)))
    distinct = list(dict.fromkeys(filter(None, terms)))[:MOST_TERMS]
    return tuple(_pattern(start_of(term, LONGEST_TERM)) for term in distinct)


def excerpt(text: str, search: str, most: int) -> list[Piece]:
    """On one line, the stretch that holds the most terms, with dots where it was cut."""
    line, terms = " ".join(text.split()), patterns(search)
    start = _best_start(line, terms, most) if len(line) > most else 0
    shown = start_of(line[start:], most)
    parts = re.split(f"({'|'.join(terms)})", shown) if terms else [shown]
    parts[0] = CUT * (start > 0) + parts[0]
    parts[-1] += CUT * (start + len(shown) < len(line))
    return [Piece(part, n % 2 == 1) for n, part in enumerate(parts) if part]


def _best_start(line: str, terms: tuple[str, ...], most: int) -> int:
    lead = most // 4
    found = [
        [match.span() for match, _ in zip(re.finditer(term, line), range(20), strict=False)]
        for term in terms
    ]

    def terms_after(start: int) -> int:
        return sum(any(start <= at and end <= start + most for at, end in own) for own in found)

    starts = {min(max(at - lead, 0), len(line) - most) for own in found for at, _ in own}
    start = max(sorted({0, *starts}), key=terms_after)
    space = line.find(" ", start - 1, start + lead // 2) if start else -1
    return space + 1 or character_start(line, start)


@lru_cache(4096)
def _folded(character: str) -> str:
    if character.isspace():
        return " "
    cased = normalize("NFKD", character.translate(_PLAIN)).casefold()
    plain = re.sub(_IGNORED, "", normalize("NFKD", cased)).translate(_PLAIN)
    if len(plain) > _MOST_PARTS or " " in plain:
        return character
    return str(decimal(plain)) if len(plain) == 1 and plain.isdecimal() else plain


@cache
def _spellings() -> dict[str, str]:
    """For each folded text, the characters other than itself that fold to it."""
    spellings: defaultdict[str, str] = defaultdict(str)
    for character in map(chr, range(_LAST_FOLDED + 1)):
        # Most characters have no other form, and this is far quicker than folding them.
        unchanged = normalize("NFKD", character).casefold() == character
        may_fold = not unchanged or ord(character) in _PLAIN or character.isdecimal()
        if (may_fold or character.isspace()) and (folded := _folded(character)) != character:
            spellings[folded] += character
    return dict(spellings)


def _pattern(term: str) -> str:
    """Made of runs between the places that no one character can span, as ß spans "ss"."""
    runs, start, reach = [], 0, 0
    for at in range(len(term)):
        reach = max(reach, at + max(_first_lengths(term[at : at + _MOST_PARTS])))
        if reach == at + 1 or at + 1 - start == _LONGEST_RUN:
            runs.append(_ways_to_spell(term[start : at + 1]))
            start = reach = at + 1
    return "".join(runs)


def _first_lengths(folded: str) -> list[int]:
    """How much of its start one character can stand for."""
    longer = range(2, min(len(folded), _MOST_PARTS) + 1)
    return [1, *(length for length in longer if folded[:length] in _spellings())]


def _ways_to_spell(run: str) -> str:
    if not run:
        return ""
    ways = [_character(run[:n]) + _ways_to_spell(run[n:]) for n in _first_lengths(run)]
    return ways[0] if len(ways) == 1 else f"(?:{'|'.join(ways)})"


def _character(folded: str) -> str:
    characters = _spellings().get(folded, "") + (folded if len(folded) == 1 else "")
    return f"[{re.escape(characters)}]{'+' if folded == ' ' else ''}{_IGNORED}*"
