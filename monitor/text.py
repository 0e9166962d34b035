"""Text for people: users' own, made safe to show, and times and sizes."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta, tzinfo
from unicodedata import bidirectional, category, combining

CUT = "..."
ERASED = "[erased]"
ESCAPE = re.compile(r"(?<!\\)\\++(?:u([0-9a-fA-F]{4})|[nrtbf])")
"""One of JSON's, however often it was encoded again. It may hide what a search would find."""

_LONGEST_WORD = 20
_LONGEST_CHARACTER = 32
_VIRAMA = 9
_FLAG_LETTERS = "".join(map(chr, range(0x1F1E6, 0x1F200)))
# Joiners, Thai and Lao "am", the later parts of a Korean syllable, half-width voicing marks, skin
# tones and the tags of a region's flag.
_ATTACHED = re.compile(
    r"[\u200c\u200d\u0e33\u0eb3\u1160-\u11ff\uff9e\uff9f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]"
)
_SIDES = {"L": 1, "R": -1, "AL": -1}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """On one line, with nothing that a terminal would obey."""
    return _CONTROL.sub(lambda match: " " if match[0] in "\t\r\n" else "\ufffd", text)


def unescaped(text: str) -> str:
    """With the character of each `ESCAPE`, or a space for one such as a line break's."""
    plain = ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)
    return plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def shorten(text: str, most: int) -> str:
    """On one line, and ending in dots where it was cut."""
    line = " ".join(text.split())
    return line if len(line) <= most else start_of(line, most - len(CUT)) + CUT


def start_of(text: str, most: int) -> str:
    """Ends with a word where one ends close to the limit, and otherwise with a whole character."""
    if len(text) <= most:
        return text
    ends = range(most, most - min(most // 4, _LONGEST_WORD), -1)
    end = next((at for at in ends if text[at].isspace()), None) or character_start(text, most)
    return text[:end].rstrip()


def character_start(text: str, at: int) -> int:
    """Steps back out of a letter with its marks, a joined emoji or a flag."""
    starts = range(at, max(at - _LONGEST_CHARACTER, -1), -1)
    return next((start for start in starts if not _continues(text, start)), at)


def _continues(text: str, at: int) -> bool:
    if not 0 < at < len(text):
        return False
    if text[at] in _FLAG_LETTERS:
        return (at - len(text[:at].rstrip(_FLAG_LETTERS))) % 2 == 1
    joined = text[at - 1] == "\N{ZERO WIDTH JOINER}" or combining(text[at - 1]) == _VIRAMA
    return joined or category(text[at])[0] == "M" or bool(_ATTACHED.match(text, at))


def direction(text: str) -> str:
    """That of most words. A browser goes by the first letter, often a Latin product name's."""
    lead = 0
    for word in text[:2000].split():
        lead += next(filter(None, (_SIDES.get(bidirectional(letter)) for letter in word)), 0)
    return "auto" if not lead else "ltr" if lead > 0 else "rtl"


def numbered_apart(names: Iterable[str]) -> list[str]:
    """Repeated names are numbered, or a JSON object would keep only one of them."""
    distinct: list[str] = []
    for name in names:
        while name in distinct:
            name += "_1"
        distinct.append(name)
    return distinct


def readable_size(size: float) -> str:
    for unit in ("KiB", "MiB", "GiB"):
        size /= 1024
        if size < 1024:
            return f"{size:.1f} {unit}"
    return f"{size / 1024:.1f} TiB"


def moment(at: datetime, zone: tzinfo) -> str:
    return f"{at.astimezone(zone):%Y-%m-%d %H:%M %Z}"


def duration(span: timedelta) -> str:
    minutes = max(round(span / timedelta(minutes=1)), 1)
    for unit, size in (("day", 24 * 60), ("hour", 60)):
        if minutes >= 2 * size:
            return f"{round(minutes / size)} {unit}s"
    return "1 minute" if minutes == 1 else f"{minutes} minutes"
