"""Turns a Python pattern into one for Arrow, which finds at least the same texts far quicker.

Arrow's engine, RE2, cannot look around and has its own idea of a letter, so it only screens: a
text in which it finds nothing has no match, and Python decides on the others.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import takewhile
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_ANYTHING = "(?s:.*)"
_CHARACTERS = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
_TAKING_NO_TEXT = ("AT", "ASSERT", "ASSERT_NOT")
_BEHIND, _AHEAD = -1, 1
_AROUND_A_JSON_VALUE = set('":,[]}')
_ASCII = "".join(map(chr, range(128)))
# With case ignored, these four are ASCII letters too.
_PROBES = _ASCII + "\u0130\u0131\u017f\u212a"
_BEYOND_ASCII = r"\x{80}-\x{10ffff}"
_MOST_REPEATS = 32


def screen_for(patterns: Iterable[re.Pattern[str]]) -> str:
    """It also finds them within compact JSON that has no escapes."""
    choices = [_other_digits()]
    for pattern in patterns:
        parsed = _parser.parse(pattern.pattern, pattern.flags)
        choices.append(_whole(list(parsed), parsed.state.flags))
    screen = "|".join(choices)
    try:
        pc.match_substring_regex(pa.array([""]), screen)
    except pa.ArrowInvalid:  # It is too large for RE2, so every text is let through.
        return ""
    return screen


@cache
def _other_digits() -> str:
    """Any text with one of these is let through: at each \\d they would be slow to compile."""
    zeros = (code for code in range(128, 0x20000) if unicodedata.decimal(chr(code), None) == 0)
    return f"[{''.join(_range(zero, zero + 9) for zero in zeros)}]"


def _range(first: int, last: int) -> str:
    return rf"\x{{{first:x}}}-\x{{{last:x}}}"


def _whole(parts: list[Any], flags: int) -> str:
    """What must come just before or after a pattern is taken as a part of it."""
    before = _neighbour(takewhile(_takes_no_text, parts), _BEHIND, flags)
    after = _neighbour(takewhile(_takes_no_text, reversed(parts)), _AHEAD, flags)
    return before + _sequence(parts, flags) + after


def _takes_no_text(part: Any) -> bool:
    return part[0].name in _TAKING_NO_TEXT


def _neighbour(assertions: Iterable[Any], side: int, flags: int) -> str:
    for kind, value in assertions:
        if kind.name == "AT" or value[0] != side:
            continue
        if kind.name == "ASSERT":
            return _sequence(value[1], flags)
        parts = value[1]
        if len(parts) == 1 and parts[0][0].name == "BRANCH":
            parts = parts[0][1][1][0]
        if len(parts) == 1 and parts[0][0].name in _CHARACTERS:
            allowed = set(_ASCII) - set(_matching(parts[0][0], parts[0][1], flags))
            if allowed >= _AROUND_A_JSON_VALUE:
                return f"(?:^|$|[{_listed(sorted(allowed))}{_BEYOND_ASCII}])"
    return ""


def _sequence(parts: Any, flags: int) -> str:
    return "".join(_part(kind, value, flags) for kind, value in parts)


def _part(kind: Any, value: Any, flags: int) -> str:
    match kind.name:
        case name if name in _CHARACTERS:
            return _character(kind, value, flags)
        case name if name in _TAKING_NO_TEXT:
            return ""
        case "BRANCH":
            return f"(?:{'|'.join(_sequence(choice, flags) for choice in value[1])})"
        case "SUBPATTERN":
            _, added, removed, parts = value
            return _sequence(parts, _compiler._combine_flags(flags, added, removed))
        case "ATOMIC_GROUP":
            return _sequence(value, flags)
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
            least, most, parts = value
            times = f"{min(least, _MOST_REPEATS)},{most if most <= _MOST_REPEATS else ''}"
            return f"(?:{_sequence(parts, flags)}){{{times}}}"
    return _ANYTHING


def _character(kind: Any, value: Any, flags: int) -> str:
    members = [_listed(_matching(kind, value, flags))]
    choices = value if kind.name == "IN" else [(kind, value)]
    members += [_beyond_ascii(part, detail, flags) for part, detail in choices]
    return f"[{''.join(members)}]" if any(members) else _ANYTHING


def _matching(kind: Any, value: Any, flags: int) -> list[str]:
    """Python itself says which ASCII characters match."""
    alone = _compiler.compile(_parser.SubPattern(_parser.State(), [(kind, value)]), flags)
    return list(filter(alone.match, _PROBES))


def _listed(characters: Iterable[str]) -> str:
    return "".join(rf"\x{{{ord(one):x}}}" for one in characters)


def _beyond_ascii(kind: Any, value: Any, flags: int) -> str:
    if kind.name == "CATEGORY" and value.name == "CATEGORY_DIGIT":
        return ""
    if kind.name in ("LITERAL", "RANGE"):
        first, last = value if kind.name == "RANGE" else (value, value)
        if last < 128:
            return ""
        if not flags & re.IGNORECASE:
            return _range(first, last)
    return _BEYOND_ASCII
