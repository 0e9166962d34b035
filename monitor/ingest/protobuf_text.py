"""Parses protobuf whose text was cut inside a character, which the library refuses whole."""

import re
from typing import Any, TypeVar

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message

from monitor.ingest.protobuf_fields import BrokenMessage, fields

M = TypeVar("M", bound=Message)

_CUT_CHARACTER = re.compile(rb"(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z")


def parsed(kind: type[M], data: bytes) -> M:
    """Raises DecodeError."""
    try:
        return kind.FromString(data)
    except DecodeError as error:
        mended = bytearray(data)
        try:
            _mend(data, mended, kind.DESCRIPTOR, 0, len(data))
        except (BrokenMessage, RecursionError):
            raise error from None
        return kind.FromString(bytes(mended))


def _mend(data: bytes, mended: bytearray, descriptor: Any, start: int, end: int) -> None:
    """Puts a question mark for each byte, so that every length stays true."""
    for tag, first, last in fields(data, start, end):
        field = descriptor.fields_by_number.get(tag >> 3) if tag & 7 == 2 else None
        if field and field.message_type:
            _mend(data, mended, field.message_type, first, last)
        elif (
            field
            and field.type == FieldDescriptor.TYPE_STRING
            and (cut := _CUT_CHARACTER.search(data, max(first, last - 3), last))
        ):
            mended[cut.start() : last] = b"?" * len(cut[0])
