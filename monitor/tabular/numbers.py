"""Numbers that arrive as text, with either decimal mark."""

import re

from monitor.tabular.lists import NOTHING

# These could be an id or a name, as `na` is for North America, but never a number.
_NO_NUMBER = {"na", "-", "none"}
_PLAIN = re.compile(r"-?\d++\.?\d*+")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_GROUPED_BY_POINTS = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")


def read_number(text: str, mark: str | None = None) -> float | str | None:
    """None for a missing value. The text itself if it is no number, or 1,234 with no `mark`."""
    if mark != "," and _PLAIN.fullmatch(text):
        return float(text)
    word = text.strip()
    if word in NOTHING or word.lower() in _NO_NUMBER:
        return None
    word = re.sub(r"(?<=\d)[ '\u00a0\u202f](?=\d{3})", "", word).replace("\N{MINUS SIGN}", "-")
    if _GROUPED_BY_POINTS.fullmatch(word) and (mark == "," or "," in word):
        word = word.replace(".", "").replace(",", ".")
    elif _GROUPED.fullmatch(word) and (mark != "," or "." in word):
        if mark is None and "." not in word and word.count(",") == 1:
            return text
        word = word.replace(",", "")
    elif _DECIMAL_COMMA.fullmatch(word):
        word = word.replace(",", ".")
    try:
        return float(word)
    except ValueError:
        return text
