"""Hands rows to DuckDB, reading only the columns and the stretches that a statement asks for."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import and_
from typing import Any, Generic, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from monitor.store import Between, Narrowing

T = TypeVar("T")
Reader = Callable[[list[str], pc.Expression | None], Iterator[pa.Table]]
"""Gives at least those columns of at least the rows that match."""
Bounds = tuple[tuple[int, int], ...]
"""The least and the greatest value of each of `ORDERED`, with times in microseconds."""

ORDERED = ("seq", "timestamp", "received_at")

_FEW_ROWS = 4096
_FORMAT, _NO_FILES = ds.ParquetFileFormat(), LocalFileSystem()


class Rows:
    """A table that DuckDB filters itself, which is quicker on small ones than Arrow's planner."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def __arrow_c_schema__(self) -> Any:
        return self._table.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._table.__arrow_c_stream__(requested_schema)


class Scan(ds.Dataset):  # type: ignore[misc]
    """DuckDB calls `scanner` for each place where a statement reads the table."""

    def __init__(self, schema: pa.Schema, read: Reader, failures: list[Exception]) -> None:
        """DuckDB keeps only the text of an error, so the error itself is added to `failures`."""
        self._schema, self._read, self._failures = schema, read, failures

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def scanner(
        self, columns: list[str] | None = None, filter: pc.Expression | None = None
    ) -> "_Scanner":
        shown = columns or self._schema.names
        schema = pa.schema(map(self._schema.field, shown))
        return _Scanner(pa.RecordBatchReader.from_batches(schema, self._batches(shown, filter)))

    def _batches(self, shown: list[str], wanted: pc.Expression | None) -> Iterator[pa.RecordBatch]:
        needed = list(dict.fromkeys([*shown, *tested(wanted, self._schema.names)]))
        try:
            for rows in self._read(needed, wanted):
                yield from matching(rows.select(needed), wanted).select(shown).to_batches()
        except Exception as error:
            self._failures.append(error)
            raise


@dataclass(frozen=True)
class _Scanner:
    reader: pa.RecordBatchReader

    def to_reader(self) -> pa.RecordBatchReader:
        return self.reader


class ZoneMap(Generic[T]):
    """Tells which stretches of requests can hold a match, from their bounds alone."""

    def __init__(self, stretches: Sequence[T], bounds: Sequence[Bounds], schema: pa.Schema) -> None:
        self._stretches = [(_fragment(one), it) for one, it in zip(bounds, stretches, strict=True)]
        fragments = list({id(one): one for one, _ in self._stretches}.values())
        self._dataset = ds.FileSystemDataset(fragments, schema, _FORMAT, _NO_FILES)

    def possible(self, wanted: pc.Expression | None) -> list[T]:
        paths = {fragment.path for fragment in self._dataset.get_fragments(wanted)}
        return [stretch for fragment, stretch in self._stretches if fragment.path in paths]


def in_memory(rows: pa.Table, failures: list[Exception]) -> Rows | Scan:
    """DuckDB converts every row that it is handed, so a longer table is filtered first."""
    return (
        Rows(rows)
        if len(rows) < _FEW_ROWS
        else Scan(rows.schema, lambda *_: iter([rows]), failures)
    )


def bounds_of(rows: Mapping[str, Any]) -> Bounds:
    extremes = (pc.min_max(rows[name].cast(pa.int64())).as_py() for name in ORDERED)
    return tuple((one["min"], one["max"]) for one in extremes)


def tested(wanted: pc.Expression | None, names: Sequence[str]) -> list[str]:
    """At least the columns that the filter reads."""
    text = "" if wanted is None else str(wanted)
    return [name for name in names if re.search(rf"\b{name}\b", text)]


def matching(rows: pa.Table, wanted: pc.Expression | None) -> pa.Table:
    return rows if wanted is None or not len(rows) else rows.filter(wanted)


def narrowed(wanted: pc.Expression | None, only: Narrowing) -> pc.Expression | None:
    conditions = [] if wanted is None else [wanted]
    for name, values in only.items():
        field = pc.field(name)
        if not isinstance(values, Between):
            conditions.append(field.isin(values))
            continue
        conditions += [] if values.least is None else [field >= values.least]
        conditions += [] if values.greatest is None else [field <= values.greatest]
    return reduce(and_, conditions) if conditions else None


@lru_cache(16_384)
def _fragment(bounds: Bounds) -> ds.Fragment:
    """It names no file. Arrow compares its guarantee with a filter, and never opens it."""
    limits = []
    for name, (least, greatest) in zip(ORDERED, bounds, strict=True):
        field, kind = pc.field(name), pa.int64() if name == "seq" else pa.timestamp("us", "UTC")
        limits += [field >= pa.scalar(least, kind), field <= pa.scalar(greatest, kind)]
    return _FORMAT.make_fragment(f"/{bounds}", _NO_FILES, reduce(and_, limits))
