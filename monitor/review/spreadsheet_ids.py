"""Ids as a spreadsheet hands them back: 007 as 7, long ones rounded, 3-4 as a date."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

NUMBER = re.compile(r"[-+]?\d{1,100}([.,]\d{1,100})?(e[-+]?\d{1,3})?", re.IGNORECASE)
ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+"
# What may be read as a date, a time, an amount, a truth value or a formula.
_REWRITABLE = re.compile(rf"(?:[\d\s.,:/+\-%$()et]|{_MONTH}|[ap]m)++|true|false|['=+\-@].*", re.I)
_BEYOND_ASCII = re.compile(r"[^ ->@-~]+")
_DIGITS_KEPT = 15


class Ids:
    """Known ids, looked up by what a cell holds."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._exact = {each.strip(): each for each in ids}
        self._folded = defaultdict(list)
        for text, each in self._exact.items():
            self._folded[_fold(text)].append(each)
        self._numbers = sorted(
            (_value(text), each) for text, each in self._exact.items() if NUMBER.fullmatch(text)
        )

    def __contains__(self, cell: str) -> bool:
        return cell in self._exact

    def meant_by(self, cell: str) -> list[str]:
        """The id itself, or else those that differ only in case, or that are the same number."""
        if cell in self._exact:
            return [self._exact[cell]]
        if not NUMBER.fullmatch(cell):
            return self._folded.get(_fold(cell), [])
        shown, lost = _value(cell), _lost_in_rounding(cell)
        low, high = (shown - lost, shown + lost) if lost else (shown, shown)
        first = bisect_left(self._numbers, low, key=lambda entry: entry[0])
        last = bisect_right(self._numbers, high, key=lambda entry: entry[0])
        return [each for _, each in self._numbers[first:last]]


def could_have_become(original: str, cell: str) -> bool:
    original = original.strip()
    if NUMBER.fullmatch(original) and NUMBER.fullmatch(cell):
        return abs(_value(original) - _value(cell)) <= _lost_in_rounding(cell)
    # Saving in a narrower encoding turns letters into question marks, or into other letters.
    before, after = (_BEYOND_ASCII.sub("?", _fold(text)) for text in (original, cell))
    return before == after or bool(_REWRITABLE.fullmatch(original))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()


def _value(number: str) -> Decimal:
    return Decimal(number.replace(",", "."))


def _lost_in_rounding(cell: str) -> Decimal:
    """How far from the id the cell's number can be, given the digits that it shows."""
    shown = _value(cell)
    place = shown.adjusted() + 1 - _DIGITS_KEPT
    if "e" in cell.lower():
        place = max(place, int(shown.as_tuple().exponent))
    elif place > 0 and not cell.endswith("0" * place):
        place = 0
    return Decimal(10) ** place - 1 if place > 0 else Decimal(0)
