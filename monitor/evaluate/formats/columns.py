"""Records turned into a column for each field, so that each is read once for all of them."""

import json
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from monitor.errors import InputError
from monitor.evaluate.formats.files import for_each_record
from monitor.tabular.fields import Fields, Names, as_text
from monitor.tabular.rows import column_name

Column = Any
"""A list or a chunked Arrow array, with None where a record lacks the field."""

_LONGEST_FIRST_LINE = 2**20
_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


@dataclass(frozen=True)
class Columns:
    by_name: dict[str, Column]
    length: int

    @classmethod
    def of(cls, records: Sequence[dict[str, object]], known: Collection[str]) -> Self:
        names = set[str]().union(*records).intersection(known)
        return cls({name: [record.get(name) for record in records] for name in names}, len(records))

    def among(self, names: Names) -> Names:
        return tuple(name for name in names if name in self.by_name)

    def first(self, names: Names) -> Column | None:
        """Each record's value under the first of these names that it has."""
        columns = [self.by_name[name] for name in self.among(names)]
        if len(columns) < 2 or not getattr(columns[0], "null_count", True):
            return columns[0] if columns else None
        rows = zip(*map(as_list, columns), strict=True)
        return [next((value for value in row if value is not None), None) for row in rows]

    def texts(self, names: Names) -> list[str]:
        """Each record's first value under these names that is not empty."""
        found = [""] * self.length
        for name in self.among(names):
            cells = zip(found, as_list(self.by_name[name]), strict=True)
            found = [text or as_text(value) for text, value in cells]
        return found

    def records(self) -> list[Fields]:
        rows = zip(*map(as_list, self.by_name.values()), strict=True)
        return [Fields(dict(zip(self.by_name, row, strict=True))) for row in rows]


def as_list(column: Column) -> list[Any]:
    return column if isinstance(column, list) else list(column.to_pylist())


def read_columns(
    data: bytes,
    name: str,
    known: Collection[str],
    prepare: Callable[[Fields], dict[str, object]],
    under: str,
) -> Columns:
    """`prepare` checks a record and unwraps it. Alike records that it leaves are checked once."""
    with suppress(
        ValueError, RecursionError, LookupError, AttributeError, InputError, pa.ArrowException
    ):
        first = json.loads(data[:_LONGEST_FIRST_LINE].partition(b"\n")[0])
        fields = Fields(first if isinstance(first, dict) else {})
        if prepare(fields) is fields.values and (table := _json_lines(data, first)):
            names = map(column_name, table.column_names)
            return Columns(dict(zip(names, table.columns, strict=True)), len(table))
    records: list[dict[str, object]] = []
    for_each_record(data, name, known, lambda fields: records.append(prepare(fields)), under)
    return Columns.of(records, known)


def _json_lines(data: bytes, first: dict[str, object]) -> pa.Table | None:
    """Ten times as fast as Python's parser, where every line is like the first."""
    from pyarrow import json as arrow_json

    def type_of(value: object) -> pa.DataType:
        if isinstance(value, list):
            return pa.list_(_TYPES[type(value[0]) if value else str])
        return pa.string() if value is None else _TYPES[type(value)]

    schema = pa.schema({key: type_of(value) for key, value in first.items()})
    options = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
    table = arrow_json.read_json(pa.BufferReader(data), parse_options=options)
    table.validate(full=True)
    lacking = any(table[key].null_count for key, value in first.items() if isinstance(value, list))
    return None if lacking or len(table) < 2 else table
