"""Many records at once, as Arrow columns of the record's own types."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import SchemaValidator, ValidationError, core_schema

from monitor.ingest.column_checks import FIELDS, Mask, as_mask
from monitor.store.traffic.batch import INSTANT, RECORD

STORED = RECORD.append(pa.field("extra", pa.string()))

_CLOCK = r"^20\d\d-\d\d-\d\d[T ]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?"
_ZONED, _UNZONED = _CLOCK + r"(Z|[+-]([01]\d|2[0-3])(:?[0-5]\d)?)$", _CLOCK + "$"
_CONFIG = core_schema.CoreConfig(strict=True, allow_inf_nan=False, cache_strings="keys")


@dataclass
class Columns:
    """One row for each payload. `column_checks` has not yet looked at the values."""

    arrays: dict[str, pa.Array]
    """Those of `STORED`."""
    unread: Mask
    """The rows whose values here must not be used."""

    @classmethod
    def empty(cls, count: int) -> "Columns":
        arrays = {field.name: pa.nulls(count, field.type) for field in STORED}
        return cls(arrays, np.zeros(count, np.bool_))

    def put(self, name: str, column: "Column") -> None:
        self.arrays[name] = column[0]
        self.unread |= column[1]


Column = tuple[pa.Array, Mask]
"""One field's values, and the rows where they could not be read."""


def from_values(name: str, values: list[Any]) -> Column:
    """Validated and tidied by the field's own schema, in one call."""
    unread = np.zeros(len(values), np.bool_)
    try:
        valid = _validator(name).validate_python(values)
    except ValidationError as error:
        failed = {int(problem["loc"][0]) for problem in error.errors(include_url=False)}
        unread[list(failed)] = True
        others = [None if row in failed else value for row, value in enumerate(values)]
        valid = _validator(name).validate_python(others)
    return pa.array(valid, RECORD.field(name).type), unread


def from_times(name: str, texts: pa.StringArray) -> Column:
    """Arrow reads ISO 8601 as pydantic does, where it is spelled in the usual way."""
    instants, left = iso_instants(texts)
    if not left.any():
        return instants, left
    return mended((instants, left), from_values(name, texts.filter(left).to_pylist()))


def iso_instants(texts: pa.StringArray) -> Column:
    for pattern, zone in ((_ZONED, "UTC"), (_UNZONED, None)):
        usual = pc.match_substring_regex(texts, pattern)
        if usual.true_count:
            try:
                instants = (
                    only(texts, usual).cast(pa.timestamp("ns", zone)).cast(INSTANT, safe=False)
                )
            except pa.ArrowInvalid:  # Such as 30 February.
                break
            return instants, as_mask(pc.invert(usual))
    return pa.nulls(len(texts), INSTANT), as_mask(texts.is_valid())


def only(values: pa.Array, wanted: pa.BooleanArray) -> pa.Array:
    """Null in the other rows."""
    return pc.if_else(wanted, values, None) if wanted.false_count else values


def mended(column: Column, others: Column) -> Column:
    """`others` has a row for each that the column left unread."""
    values, left = column
    rows, unread = np.arange(len(values)), left.copy()
    rows[left] = len(values) + np.arange(len(others[0]))
    unread[left] = others[1]
    return pa.concat_arrays([values, others[0]]).take(rows), unread


def joined(parts: Sequence[pa.Array]) -> pa.Array:
    return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)


@cache
def _validator(name: str) -> SchemaValidator:
    field = core_schema.nullable_schema(FIELDS[name])
    return SchemaValidator(core_schema.list_schema(field), _CONFIG)
