"""Reads Protobuf into plain values, under the fields' own names.

A plain field at its default is not written, so it is read as absent and never as 0. The library's
JSON has no such rule for lists, writes 64-bit numbers as text, and is slower.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache, partial
from operator import attrgetter
from typing import Any

from google.protobuf.json_format import Error as JsonError
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from monitor.ingest.protobuf_fields import BrokenMessage, varint
from monitor.ingest.protobuf_text import parsed
from monitor.ingest.schemas.protobuf_schemas import build
from monitor.ingest.schemas.registry import Schema, Undecodable

Convert = Callable[[Any], Any]

_DEEPEST_INDEX = 32
_BY_TYPE: dict[str, Convert] = {
    # Every duration that a record has is in milliseconds.
    "google.protobuf.Duration": lambda span: span.seconds * 1e3 + span.nanos / 1e6,
    "google.protobuf.Timestamp": lambda time: time.ToJsonString(),
    "google.protobuf.Struct": MessageToDict,
    "google.protobuf.Value": MessageToDict,
    "google.protobuf.ListValue": MessageToDict,
    "confluent.type.Decimal": lambda number: float(
        Decimal(int.from_bytes(number.value, signed=True)).scaleb(-number.scale)
    ),
}


def reader(schema: Schema, referenced: dict[str, Schema]) -> Callable[[bytes], Any]:
    file, source = build(schema, referenced)
    plain = _Converter().message

    @cache
    def kind(indexes: tuple[int, ...]) -> Any:
        names, declared = [source.package], source.message_type
        for index in indexes:
            names.append(declared[index].name)
            declared = declared[index].nested_type
        return GetMessageClass(file.pool.FindMessageTypeByName(".".join(filter(None, names))))

    # Nearly always, a record names the same message as the one before.
    prefix, message_type = b"", None

    def read(data: bytes) -> Any:
        nonlocal prefix, message_type
        try:
            if message_type is None or not data.startswith(prefix):
                indexes, start = _message_indexes(data)
                prefix, message_type = data[:start], kind(indexes)
            return plain(parsed(message_type, data[len(prefix) :]))
        except (BrokenMessage, IndexError):
            raise Undecodable("the record names no message of it") from None
        except (DecodeError, JsonError, ValueError, ArithmeticError) as error:
            raise Undecodable(f"the record does not fit it ({type(error).__name__})") from None

    return read


def _message_indexes(data: bytes) -> tuple[tuple[int, ...], int]:
    """The way to the message among those of its file, and where its bytes start."""
    count, at = varint(data, 0)
    indexes = []
    # They are zigzag numbers, in which an odd one is negative.
    for _ in range(min(count // 2, _DEEPEST_INDEX)):
        index, at = varint(data, at)
        indexes.append(index)
    if count // 2 > _DEEPEST_INDEX or any(number % 2 for number in (count, *indexes)):
        raise BrokenMessage
    return tuple(index // 2 for index in indexes) or (0,), at


class _Converter:
    """Works out once for each field how its values are read."""

    def __init__(self) -> None:
        self._field = cache(self._plan)
        self._lists = cache(_list_names)

    def message(self, message: Any) -> dict[str, Any]:
        values: dict[str, Any] = dict.fromkeys(self._lists(message.DESCRIPTOR), ())
        for field, value in message.ListFields():
            name, convert = self._field(field)
            values[name] = convert(value) if convert else value
        return values

    def _plan(self, field: Any) -> tuple[str, Convert | None]:
        if _is_map(field):
            each = self._one(field.message_type.fields_by_name["value"])
            return field.name, (lambda held: {k: each(held[k]) for k in held}) if each else dict
        one = self._one(field)
        if not _is_repeated(field):
            return field.name, one
        if one == self.message:
            fields = field.message_type.fields
            is_flat = bool(fields) and all(map(_is_plain, fields))
            columns = [f.name for f in fields if is_flat or _is_plain_number(f)]
            return field.name, partial(self._items, is_flat, columns)
        return field.name, (lambda held: list(map(one, held))) if one else list

    def _one(self, field: Any) -> Convert | None:
        if field.enum_type:
            # The style guide starts each value with its type's name, as in FEEDBACK_UP.
            prefix = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", field.enum_type.name).upper() + "_"
            names = {one.number: one.name.removeprefix(prefix) for one in field.enum_type.values}
            return lambda number: names.get(number, number)
        if not field.message_type:
            return None
        if field.message_type.file.name == "google/protobuf/wrappers.proto":
            return lambda wrapper: wrapper.value
        return _BY_TYPE.get(field.message_type.full_name, self.message)

    def _items(self, is_flat: bool, columns: list[str], held: Any) -> list[dict[str, Any]]:
        """Where some items of a list have a number, such as a score, the others' is 0."""
        messages = held[:]
        items = [{} for _ in messages] if is_flat else list(map(self.message, messages))
        for name in columns:
            values = list(map(attrgetter(name), messages))
            if any(values):
                for item, value in zip(items, values, strict=True):
                    if value or type(value) in (int, float):
                        item[name] = value or 0
        return items


def _list_names(descriptor: Any) -> list[str]:
    return [field.name for field in descriptor.fields if _is_repeated(field) and not _is_map(field)]


def _is_repeated(field: Any) -> bool:
    """The library has had `is_repeated` since version 6, and `label` until then."""
    return bool(field.is_repeated if hasattr(field, "is_repeated") else field.label == 3)


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _is_plain(field: Any) -> bool:
    """One value that needs no conversion, and is absent at its default."""
    return not (field.has_presence or field.enum_type or _is_repeated(field))


def _is_plain_number(field: Any) -> bool:
    return _is_plain(field) and type(field.default_value) in (int, float)
