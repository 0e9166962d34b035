"""Splits JSON that is not one record a line: an array, or objects spread over several lines.

It follows only quotes and brackets, so an item that is not valid JSON costs no more than itself.
"""

import re
from collections.abc import Iterable, Iterator

from pydantic_core import from_json

from monitor.errors import InputError
from monitor.limits import MAX_BODY_BYTES, MAX_RECORD_BYTES, MIB

_STRING = rb'"(?:[^"\\\n]++|\\.)*+"'
_FLAT = rb'(?:[^"\[\]{}]++|' + _STRING + rb")*+"
_MOST_BRACKETS = 500_000
_UNPAIRED = "its quotes or brackets do not pair up"


def _nested(depth: int) -> bytes:
    inside = rb'[^"\[\]{}]++|' + _STRING + (b"|" + _nested(depth - 1) if depth > 1 else b"")
    return rb"[\[{](?:" + inside + rb")*+[\]}]"


# One match takes a whole record of ordinary depth. Deeper ones are walked bracket by bracket.
_VALUE = re.compile(_nested(8) + b"|" + _STRING + rb'|[^\s,"\[\]{}]++(?=[\s,\]])')
_TO_BRACKET = re.compile(_FLAT + rb"([\[\]{}])")
_BETWEEN = re.compile(rb"[\s,]*+")
_START = re.compile(rb'\s*+(?:\[\s*+(?:[{\]]|$)|\{[ \t\r]*+\n\s*+["}])')
_MEMBER_ON_NEXT_LINE = re.compile(rb'\s*+\{[^\n]*+\n\s*+["\]}]|\s*+\{[^\n]*+\n[ \t]++\{')


class BrokenDocument(InputError):
    """The quotes or brackets do not pair up, so there is no telling where the next item starts."""


class CutOffDocument(BrokenDocument):
    def __init__(self, rest: bytes) -> None:
        super().__init__("the JSON is cut off")
        self.rest = rest


def is_document(start: bytes) -> bool:
    """Whether text that starts so is for `split_document` and not JSON Lines."""
    if _START.match(start):
        return True
    if not _MEMBER_ON_NEXT_LINE.match(start):
        return False
    end = _end_of_value(start, start.index(b"{"))
    return end is not None and b"\n" in start[:end].lstrip()


def split_document(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The items, wherever the pieces end. Several arrays or objects may follow each other."""
    pending, in_array = b"", False
    for piece in pieces:
        pending += piece
        position = 0
        while (position := _after_separators(pending, position)) < len(pending):
            if pending[position] == ord("]" if in_array else "["):
                in_array, position = not in_array, position + 1
            elif end := _end_of_value(pending, position):
                yield pending[position:end]
                position = end
            else:
                break
        pending = pending[position:]
        if len(pending) > MAX_BODY_BYTES:
            raise BrokenDocument(f"{_UNPAIRED}, or it is over {MAX_BODY_BYTES // MIB} MiB")
    if pending.strip() and not _reaches_the_end(pending):
        raise BrokenDocument(_UNPAIRED)
    if in_array or pending:
        raise CutOffDocument(pending)


def _after_separators(text: bytes, position: int) -> int:
    found = _BETWEEN.match(text, position)
    return found.end() if found else position


def _end_of_value(text: bytes, start: int) -> int | None:
    """None where the text ends, or stops making sense, before the value does."""
    if whole := _VALUE.match(text, start, start + MAX_RECORD_BYTES):
        return whole.end()
    if text[start] not in b"[{":
        return None
    depth, position = 0, start
    for _ in range(_MOST_BRACKETS):
        if not (bracket := _TO_BRACKET.match(text, position)):
            break
        depth += 1 if bracket[1] in b"[{" else -1
        position = bracket.end()
        if depth == 0:
            return position
    return None


def _reaches_the_end(rest: bytes) -> bool:
    """A cut-off item is the start of valid JSON. One with a stray quote or bracket is not."""
    try:
        from_json(rest.rstrip())
    except ValueError as error:
        return str(error).startswith("EOF")
    return True
