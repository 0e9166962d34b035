"""Writes a query's result to a file as it is computed."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.control import Session
from monitor.errors import InputError
from monitor.files import writing
from monitor.limits import MIB
from monitor.operate.query import read_query
from monitor.store.query_process import QueryStream
from monitor.store.snapshot import FileForm, OutOfQueryMemory, QueryLimits
from monitor.tabular.writer import guard

_FORMS: dict[str, FileForm] = {".csv": "csv", ".parquet": "parquet", ".jsonl": "jsonl"}
_ROW_GROUP_BYTES = 32 * MIB
_WIDE_ROWS_A_BATCH = 2

_Batches = Iterable[pa.RecordBatch]


def file_form(path: Path) -> FileForm:
    if form := _FORMS.get(path.suffix.lower()):
        return form
    raise InputError(f"{path} must end in .csv, .parquet or .jsonl.")


def export_query(
    session: Session, sql: str, path: Path, progress: Callable[[int], object] = int
) -> int:
    """Returns the number of rows. The file appears whole or not at all."""
    store, form = session.settings.store, file_form(path)
    limits = QueryLimits(
        store.export_timeout_seconds,
        store.sql_memory_mb,
        store.sql_disk_mb,
        "export_timeout_seconds",
    )
    write = partial(_write, path, form, progress)
    with suppress(OutOfQueryMemory):
        return read_query(session, sql, limits, write, form)
    # Records of several MiB fit only a few at a time, which would be slow for all others.
    return read_query(session, sql, replace(limits, rows_a_batch=_WIDE_ROWS_A_BATCH), write, form)


def _write(
    path: Path, form: FileForm, progress: Callable[[int], object], stream: QueryStream
) -> int:
    rows = 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal rows
        for batch in stream.batches:
            rows += len(batch)
            progress(rows)
            yield batch

    write = {"csv": _write_csv, "parquet": _write_parquet, "jsonl": _write_lines}[form]
    with writing(path) as unfinished, unfinished.open("wb") as file:
        write(file, stream.schema, counted())
    return rows


def _write_lines(file: IO[bytes], schema: pa.Schema, batches: _Batches) -> None:
    for batch in batches:
        lines = batch[0].cast(pa.large_string())
        _, offsets, text = lines.buffers()
        first, last = np.frombuffer(offsets, np.int64)[[lines.offset, lines.offset + len(lines)]]
        file.write(text[first:last])


def _write_csv(file: IO[bytes], schema: pa.Schema, batches: _Batches) -> None:
    from pyarrow import csv

    # A row of one missing value would be a blank line, which readers skip.
    alone = len(schema) == 1
    kinds = [pa.string()] if alone else schema.types
    written = pa.schema(zip(map(guard, schema.names), kinds, strict=True))
    # Excel needs the byte-order mark.
    file.write("\ufeff".encode())
    with csv.CSVWriter(file, written) as writer:
        for batch in batches:
            columns = list(map(_guarded, batch.columns))
            if alone:
                columns = [columns[0].cast(pa.string()).fill_null("")]
            writer.write_batch(pa.record_batch(columns, schema=written))


def _guarded(column: pa.Array) -> pa.Array:
    if not pa.types.is_string(column.type):
        return column
    # No formula begins with a letter, a digit or a bracket.
    first = pc.utf8_slice_codeunits(column, 0, 1)
    harmless = pc.or_(pc.utf8_is_alnum(first), pc.is_in(first, pa.array(["[", "{"])))
    doubtful = pc.invert(harmless).fill_null(False)
    texts = column.filter(doubtful).to_pylist()
    guarded = pa.array(map(guard, texts), pa.string())
    return pc.replace_with_mask(column, doubtful, guarded) if texts else column


def _write_parquet(file: IO[bytes], schema: pa.Schema, batches: _Batches) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        group: list[pa.RecordBatch] = []
        size = 0
        for batch in batches:
            group.append(batch)
            size += batch.get_total_buffer_size()
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        writer.write_table(pa.Table.from_batches(group, schema))
