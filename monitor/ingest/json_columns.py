"""Reads JSON records into columns, without making a `LogRecord` of each."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from monitor.ingest.column_checks import CLEAN, Schema
from monitor.ingest.columns import Column, Columns, from_times, from_values, joined
from monitor.ingest.exported import spread_if_exported
from monitor.ingest.parsing import RecordParser
from monitor.limits import MAX_RECORD_BYTES, MIB
from monitor.store.traffic.batch import INSTANT, RECORD

# Python objects for this many records stay in the processor's cache; 20,000 take twice as long.
_SLICE = 512
# As objects, a long list of short ids takes twenty times its bytes.
_SLICE_BYTES = 2 * MIB
_SAMPLE = 16
_TIMES = [field.name for field in RECORD if field.type == INSTANT]


def _python_type(schema: Schema) -> Any:
    """Only the type: `column_checks` sees to the limits. A time stays text."""
    match schema["type"]:
        case "nullable":
            return _python_type(schema["schema"]) | None
        case "list":
            return list[_python_type(schema["items_schema"])]  # type: ignore[misc]
        case "dict":
            return dict[str, _python_type(schema["values_schema"])]  # type: ignore[misc]
    return {"str": str, "literal": str, "datetime": str, "float": float}[schema["type"]]


_Plain = msgspec.defstruct(
    "_Plain",
    [(name, _python_type(schema) | None, None) for name, schema in CLEAN.items()],
    forbid_unknown_fields=True,
    gc=False,
)
_decode = msgspec.json.Decoder(_Plain).decode
_AS_DECODED = pa.struct([f.with_type(pa.string()) if f.name in _TIMES else f for f in RECORD])
# It lacks the required fields, so the checks doubt it.
_NOT_PLAIN = _Plain()


def read_columns(data: Sequence[bytes], parser: RecordParser) -> Columns:
    """Nothing is redacted yet."""
    slices = sliced(data)
    sample = _decoded(slices[-1][: _SAMPLE // 2]) + _decoded(slices[0][: _SAMPLE // 2])
    if parser.reshapes or sample.count(_NOT_PLAIN) > len(sample) // 4:
        return of_objects(slices, parser.reshaped)
    rows = [
        pa.array(list(map(msgspec.structs.astuple, _decoded(part))), _AS_DECODED) for part in slices
    ]
    columns = Columns.empty(len(data))
    columns.arrays |= zip(RECORD.names, joined(rows).flatten(), strict=True)
    for name in _TIMES:
        columns.put(name, from_times(name, columns.arrays[name]))
    return columns


def sliced(data: Sequence[bytes]) -> list[Sequence[bytes]]:
    """As many in each as should be held as Python objects at once. One too large is left empty."""
    if (size := sum(map(len, data))) > MAX_RECORD_BYTES:
        data = [payload if len(payload) <= MAX_RECORD_BYTES else b"" for payload in data]
    step = slice_length(len(data), size)
    return [data[at : at + step] for at in range(0, len(data), step)]


def slice_length(count: int, size: int) -> int:
    return min(_SLICE, _SLICE_BYTES * count // (size + 1) + 1)


def _decoded(payloads: Sequence[bytes]) -> list[Any]:
    """The quickest way, for records that have only known fields, each of its own type."""
    rows = []
    for payload in payloads:
        try:
            rows.append(_decode(payload))
        except (msgspec.DecodeError, UnicodeError):
            rows.append(_NOT_PLAIN)
    return rows


def of_objects(
    slices: list[Sequence[bytes]], read: Callable[[bytes], dict[str, Any] | None]
) -> Columns:
    parts: dict[str, list[Column]] = {name: [] for name in RECORD.names}
    times: dict[str, list[Any]] = {name: [] for name in _TIMES}
    extras: list[bytes | None] = []
    unread: list[bool] = []
    for payloads in slices:
        found = list(map(read, payloads))
        unread += [record is None for record in found]
        records = [record or {} for record in found]
        present = set(chain.from_iterable(records))
        for field in RECORD:
            name = field.name
            if name in times:
                times[name] += map(dict.pop, records, repeat(name), repeat(None))
            elif name in present:
                values = list(map(dict.pop, records, repeat(name), repeat(None)))
                parts[name].append(from_values(name, values))
            else:
                nothing = pa.nulls(len(records), field.type), np.zeros(len(records), np.bool_)
                parts[name].append(nothing)
        extras += [extra_json(record) if record else None for record in records]
    columns = Columns.empty(len(extras))
    columns.put("extra", (pa.array(extras, pa.string()), np.array(unread)))
    for name, values in times.items():
        parts[name] = [_times(name, values)]
    for name, column in parts.items():
        arrays, masks = zip(*column, strict=True)
        columns.put(name, (joined(arrays), np.concatenate(masks)))
    return columns


def _times(name: str, values: list[Any]) -> Column:
    with suppress(pa.ArrowException):
        return from_times(name, pa.array(values, pa.string()))
    return from_values(name, values)


def extra_json(fields: dict[str, Any]) -> bytes | None:
    """A record's unknown fields, as they are stored."""
    if "extra" in fields:
        spread_if_exported(fields)
    return to_json(fields, inf_nan_mode="null") if fields else None
