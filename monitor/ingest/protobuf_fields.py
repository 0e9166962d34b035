"""Finds the fields of a protobuf message, without its schema and without the library."""

from collections.abc import Iterator

from monitor.ingest.mapped_body import Body

# A tag is a field's number and its wire type, which is 2 for text and for a nested message.
FIRST, SECOND = 1 << 3 | 2, 2 << 3 | 2

_FIXED_SIZES = {1: 8, 5: 4}


class BrokenMessage(Exception):
    pass


def messages(body: Body, wanted: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    return ((first, last) for tag, first, last in fields(body, start, end) if tag == wanted)


def fields(body: Body, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Each field's tag, and where its value starts and ends."""
    while at < end:
        # Nearly every tag has one byte.
        tag, start = (body[at], at + 1) if body[at] < 0x80 else varint(body, at)
        if tag & 7 == 2:
            length, start = varint(body, start)
            at = start + length
        elif tag & 7 == 0:
            at = varint(body, start)[1]
        else:
            at = start + _FIXED_SIZES.get(tag & 7, end)
        if at > end or tag < 8:
            raise BrokenMessage
        yield tag, start, at


def varint(body: Body, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = shift = 0
    for byte in body[at : at + 10]:
        value |= (byte & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return value, at
        shift += 7
    raise BrokenMessage
