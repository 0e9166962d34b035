"""Reads a CSV or Parquet file in blocks, each as columns and, where asked, as JSON records."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from io import BufferedIOBase
from typing import IO, Any

import msgspec
import pyarrow as pa
import xxhash

from monitor.config.ingest import MappingSettings
from monitor.errors import InputError
from monitor.ingest.blocks import BLOCK_BYTES, gathered
from monitor.ingest.cell_columns import as_json
from monitor.ingest.json_columns import slice_length
from monitor.ingest.json_lines import places
from monitor.ingest.layout import MAPPABLE, REQUIRED, Layout, mapped_columns
from monitor.ingest.payloads import Payloads
from monitor.ingest.suggestions import ALIASES
from monitor.ingest.table_columns import ColumnReader, TableRecords, python_rows
from monitor.limits import MIB
from monitor.passages.presets import PRESETS
from monitor.records import LogRecord
from monitor.tabular.cell_blocks import CellBlock, stream_table

_PARQUET_ROWS = 2048


def read_csv(stream: BufferedIOBase, name: str, mapping: MappingSettings) -> Iterator[Payloads]:
    mapped = mapped_columns(mapping, MAPPABLE)
    aliases = [alias for names in ALIASES.values() for alias in names]
    aliases += [key for preset in PRESETS.values() for key in preset.record.paths.get("query", ())]
    known = [*(either[0] for either in REQUIRED), *LogRecord.model_fields, *mapped, *aliases]
    headers, blocks = stream_table(stream, name, known)
    reader = ColumnReader(Layout(headers, name, mapping), mapping)
    before = xxhash.xxh3_64()
    for block in blocks:
        written = _as_written(block)
        yield _of_csv(block, name, reader, _places(before.copy(), written))
        before.update(written)


def _as_written(block: CellBlock) -> bytes:
    """Each row's cells as a line of JSON. Unlike its record, it does not depend on settings."""
    rows: list[Any] = list(zip(*(column.to_pylist() for column in block.columns), strict=True))
    for index, row in block.uneven.items():
        rows[index] = row.values
    return msgspec.json.Encoder().encode_lines(rows)


def _places(before: xxhash.xxh3_64, written: bytes) -> Callable[[int], int]:
    return _when_needed(lambda: places(before, written.split(b"\n")))


def _when_needed(make: Callable[[], Callable[[int], int]]) -> Callable[[int], int]:
    made = cache(make)
    return lambda position: made()(position)


def _of_csv(
    block: CellBlock, name: str, reader: ColumnReader, place: Callable[[int], int]
) -> Payloads:
    # A faulty row stays a list, so that no replay can take its shifted cells for a record.
    uneven = {
        index: as_json(row.values) if row.problem else reader.layout.record(row.values)
        for index, row in block.uneven.items()
    }
    refused = {index: row.problem for index, row in block.uneven.items() if row.problem}
    rows = pa.record_batch(block.columns, reader.layout.keys)
    records = TableRecords(rows, reader.layout, uneven)
    return _payloads(records, reader, name, block.numbers, place, refused)


def _payloads(
    records: TableRecords,
    reader: ColumnReader,
    name: str,
    numbers: Sequence[int],
    place: Callable[[int], int],
    refused: dict[int, str],
) -> Payloads:
    return Payloads(
        "file",
        records if reader.is_usable else list(records),
        lambda position: f"{name} row {numbers[position]}",
        place,
        refused=refused,
        columns=partial(reader.read, records.rows) if reader.is_usable else None,
    )


def read_parquet(file: IO[bytes], name: str, mapping: MappingSettings) -> Iterator[Payloads]:
    """The blocks are to be used in their order, and while the file is open."""
    import pyarrow.parquet as pq

    with _reading(name, 0):
        parquet = pq.ParquetFile(file, buffer_size=MIB, pre_buffer=False)
        reader = ColumnReader(Layout(parquet.schema_arrow.names, name, mapping), mapping)
    history = _History(_parquet_blocks(parquet, name))
    for done, rows in _parquet_blocks(parquet, name):
        place = _when_needed(partial(history.places, done, rows))
        numbers = range(done + 1, done + len(rows) + 1)
        yield _payloads(TableRecords(rows, reader.layout, {}), reader, name, numbers, place, {})


def _parquet_blocks(parquet: Any, name: str) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Each after the number of rows before it."""
    done = 0
    batches = _parquet_batches(parquet, name)
    for some in gathered(batches, lambda batch: batch.nbytes, len):
        rows = pa.concat_batches(some)
        yield done, rows
        done += len(rows)


def _parquet_batches(parquet: Any, name: str) -> Iterator[pa.RecordBatch]:
    schema, done = parquet.schema_arrow, 0
    plain = [_plain_type(kind) for kind in schema.types]
    batches = parquet.iter_batches(_rows_a_batch(parquet.metadata), use_threads=False)
    while True:
        with _reading(name, done):
            if (batch := next(batches, None)) is None:
                return
            columns = [
                column.cast(kind, safe=False)
                for column, kind in zip(batch.columns, plain, strict=True)
            ]
        yield pa.record_batch(columns, schema.names)
        done += len(batch)


@contextmanager
def _reading(name: str, done: int) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise InputError(f"{name} cannot be read as Parquet after row {done}: {error}") from None


class _History:
    """The hash of the rows so far. Writing them out for it costs more than all else, so it waits
    for a row that needs its place, and then reads the blocks before that one again."""

    def __init__(self, read_again: Iterator[tuple[int, pa.RecordBatch]]) -> None:
        self._earlier = read_again
        self._hash, self._hashed = xxhash.xxh3_64(), 0

    def places(self, done: int, rows: pa.RecordBatch) -> Callable[[int], int]:
        while self._hashed < done:
            start, earlier = next(self._earlier)
            if start == self._hashed:
                self._add(earlier)
        assert self._hashed == done, "Blocks are used in their order."
        return places(self._hash.copy(), self._add(rows))

    def _add(self, rows: pa.RecordBatch) -> list[bytes]:
        step = slice_length(len(rows), rows.nbytes)
        slices = (python_rows(rows.slice(at, step)) for at in range(0, len(rows), step))
        written = [as_json(row) for some in slices for row in some]
        self._hash.update(b"\n".join([*written, b""]))
        self._hashed += len(rows)
        return written


def _rows_a_batch(metadata: Any) -> int:
    size = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
    return int(max(1, min(_PARQUET_ROWS, BLOCK_BYTES * metadata.num_rows // max(size, 1))))


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """Python has no nanoseconds."""
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_dictionary(kind) and pa.types.is_string(kind.value_type):
        return pa.large_string()
    if pa.types.is_duration(kind):
        return pa.duration("us")
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_plain_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain_type(field.type)) for field in kind])
    return kind
