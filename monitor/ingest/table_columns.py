"""A block of a table's rows, as the record's columns and as JSON records."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

from monitor.config.field_paths import mapped_paths, paths_of
from monitor.config.ingest import MappingSettings
from monitor.ingest.cell_columns import read_column
from monitor.ingest.column_checks import as_mask
from monitor.ingest.columns import Columns
from monitor.ingest.json_columns import of_objects, sliced
from monitor.ingest.json_object import as_logged
from monitor.ingest.layout import Layout, mapped_columns
from monitor.ingest.mapping import FieldMapping
from monitor.limits import MAX_RECORD_BYTES
from monitor.passages.presets import PRESETS
from monitor.records import RESULT_FIELDS, LogRecord
from monitor.tabular.parquet import python_values
from monitor.tabular.paths import FieldPath

# As JSON, a row can take several times its bytes.
_SURELY_SMALL = MAX_RECORD_BYTES // 16
# Past this share of the rows, it is quicker to convert them all.
_FEW = 1 / 20


class ColumnReader:
    """A column that is simply one field is read whole. The other cells of each row are read as a
    JSON record of their own, which gives the other fields and `extra`."""

    def __init__(self, layout: Layout, mapping: MappingSettings) -> None:
        self.layout, self._settings = layout, mapping
        self._mapping = FieldMapping(mapping) if mapping != MappingSettings() else None
        self._fields = _whole_fields(layout, mapping)
        self._of_results = set(mapped_columns(mapping, ("results", *RESULT_FIELDS)))
        self.is_usable = "query" in self._fields.values() and not paths_of(mapping, "record")

    def read(self, rows: pa.RecordBatch) -> Columns:
        by_key = dict(zip(self.layout.keys, rows.columns, strict=True))
        # The mapping finds nothing in a null, which then stays as an unknown field.
        whole = {
            key: field
            for key, field in self._fields.items()
            if field in (key, "query") or not by_key[key].null_count
        }
        # Results given as objects fill whichever of their parts a record lacks.
        if (by_key.keys() - whole.keys()) & self._of_results:
            whole = {key: field for key, field in whole.items() if field not in RESULT_FIELDS}
        others = {key: column for key, column in by_key.items() if key not in whole}
        columns = self._of_others(others) if others else Columns.empty(len(rows))
        for key, field in whole.items():
            columns.put(field, read_column(field, by_key[key], self._settings))
        # Such a row may be late feedback or a footer, or stand in for an uneven one.
        columns.unread |= as_mask(pc.equal(columns.arrays["query"], ""))
        columns.unread |= as_mask(
            pc.greater(pc.binary_length(columns.arrays["extra"]), _SURELY_SMALL)
        )
        columns.unread[list(_large_rows(rows, 0))] = True
        return columns

    def _of_others(self, others: dict[str, pa.Array]) -> Columns:
        rows = zip(*map(python_values, others.values()), strict=True)
        records = (dict(zip(others, row, strict=False)) for row in rows)
        if not others.keys() <= self.layout.unknown:
            return of_objects(sliced(list(map(self.layout.part, records))), self._mapped)
        extras = [to_json(r, bytes_mode="hex", fallback=str, inf_nan_mode="null") for r in records]
        columns = Columns.empty(len(extras))
        columns.arrays["extra"] = pa.array(extras, pa.string())
        return columns

    def _mapped(self, payload: bytes) -> dict[str, Any] | None:
        record = as_logged(payload)
        if record and self._mapping:
            self._mapping.apply(record)
        return record


def _whole_fields(layout: Layout, mapping: MappingSettings) -> dict[str, str]:
    """The field of each column that is its only source, and that nothing else reads."""
    paths = [(f, FieldPath.parse(p)) for f, own in mapped_paths(mapping).items() for p in own]
    uses = [(f, key, path) for key in layout.keys for f, path in paths if path.starts_among([key])]
    # These depend on other columns, or on more than their cell.
    entangled = {field.partition(".")[0] for field, _ in paths if "." in field}
    if layout.has_tag_columns:
        entangled.add("tags")
    if any(PRESETS[name].text_prefix for name in mapping.preset):
        entangled.update(RESULT_FIELDS)
    if mapping.timestamp_format:
        entangled.add("timestamp")
    if mapping.latency_unit != "ms":
        entangled.update(field for field, _, _ in uses if field.endswith("_ms"))
    if "extra" in layout.keys:
        entangled.update(LogRecord.model_fields if paths else ["retrieved_sources"])
    fields = {}
    for field in LogRecord.model_fields.keys() - entangled:
        sources = {key for f, key, _ in uses if f == field} | ({field} & {*layout.keys})
        if len(sources) == 1 and all(
            f == field and path.is_among(sources) for f, key, path in uses if key in sources
        ):
            fields[sources.pop()] = field
    return fields


def _large_rows(rows: pa.RecordBatch, first: int) -> Iterator[int]:
    if rows.nbytes <= _SURELY_SMALL:
        return
    if len(rows) == 1:
        yield first
        return
    half = len(rows) // 2
    yield from _large_rows(rows[:half], first)
    yield from _large_rows(rows[half:], first + half)


class TableRecords(Sequence[bytes]):
    """Each row as JSON, made when it is asked for."""

    def __init__(self, rows: pa.RecordBatch, layout: Layout, made: Mapping[int, bytes]) -> None:
        self.rows, self._layout, self._made = rows, layout, made
        self._asked = 0
        self._all: list[tuple[Any, ...]] = []

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> bytes: ...
    @overload
    def __getitem__(self, index: slice) -> list[bytes]: ...
    def __getitem__(self, index: int | slice) -> bytes | list[bytes]:
        at = range(len(self.rows))[index]
        if isinstance(at, range):
            return [self[one] for one in at]
        if at in self._made:
            return self._made[at]
        self._asked += 1
        if not self._all and self._asked > _FEW * len(self.rows):
            self._all = python_rows(self.rows)
        row = self._all[at] if self._all else python_rows(self.rows.slice(at, 1))[0]
        return self._layout.record(row)


def python_rows(rows: pa.RecordBatch) -> list[tuple[Any, ...]]:
    return list(zip(*map(python_values, rows.columns), strict=True))
