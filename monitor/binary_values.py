"""The values that a record in Avro or Protobuf may hold, read without its schema.

One could start at any byte, so most of those found are there by chance.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from uuid import UUID

# A registry's frame or a control character, in what does not start as JSON or UTF-16 does.
_BINARY = re.compile(rb"(?!\0?[{\[]|\xff\xfe|\xfe\xff)(?:\0\0|.*?[\x01-\x08\x0e-\x1f])", re.DOTALL)
_VARINT = re.compile(rb"(?=([\x80-\xff]{0,9}[\x00-\x7f]))")
_LONGEST_TEXT, _UUID_LENGTH = 256, 36


def is_binary(payload: bytes) -> bool:
    return bool(_BINARY.match(payload))


def possible_texts(payload: bytes) -> set[str]:
    """Each stands after its length."""
    return {
        payload[varint.end(1) : varint.end(1) + size].decode(errors="replace")
        for varint in _VARINT.finditer(payload)
        for size in _numbers(varint[1])
        if 0 < size <= _LONGEST_TEXT
    }


def possible_values(payload: bytes, lengths: Collection[int]) -> set[str]:
    """The texts, whole numbers and UUIDs that are written with so many characters."""

    def runs(width: int) -> set[bytes]:
        return {payload[start : start + width] for start in range(len(payload) - width + 1)}

    numbers = {number for varint in set(_VARINT.findall(payload)) for number in _numbers(varint)}
    numbers.update(int.from_bytes(fixed, "little") for fixed in runs(4) | runs(8))
    values = possible_texts(payload).union(map(str, numbers))
    if _UUID_LENGTH in lengths:
        values.update(str(UUID(bytes=run)) for run in runs(16))
    return {value for value in values if len(value) in lengths}


@lru_cache(1024)
def _numbers(varint: bytes) -> set[int]:
    """As Protobuf's uint64 and int64, and with the sign in the lowest bit, as Avro has it."""
    number = sum((byte & 127) << 7 * place for place, byte in enumerate(varint))
    return {number, number - (number >> 63 << 64), (number >> 1) ^ -(number & 1)}
