"""A user's SQL query, and its result as plain values."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar

import pyarrow as pa

from monitor.control import Session
from monitor.errors import InputError, StoreDamaged, StoreUnavailable
from monitor.limits import MIB
from monitor.store.query_process import QueryStream, querying
from monitor.store.snapshot import FileForm, QueryLimits, Snapshot, SnapshotLost
from monitor.workspace import Workspace

T = TypeVar("T")

MAX_RESULT_BYTES = 256 * MIB
_ATTEMPTS = 4


@dataclass(frozen=True)
class QueryResult:
    table: pa.Table
    json_columns: list[int]


def run_query(session: Session, sql: str) -> QueryResult:
    store = session.settings.store
    limits = QueryLimits(store.sql_timeout_seconds, store.sql_memory_mb, store.sql_disk_mb)
    return read_query(session, sql, limits, _collected)


def read_query(
    session: Session,
    sql: str,
    limits: QueryLimits,
    read: Callable[[QueryStream], T],
    form: FileForm | None = None,
) -> T:
    """`read` begins again if the store has to drop the snapshot."""
    for _ in range(_ATTEMPTS):
        with suppress(SnapshotLost), _streaming(session, sql, limits, form) as stream:
            return read(stream)
    raise StoreUnavailable(
        "The store is being written to faster than this query can read it, and ingest comes "
        "first. Ask for less, or try again once the backlog is stored."
    )


@contextmanager
def _streaming(
    session: Session, sql: str, limits: QueryLimits, form: FileForm | None
) -> Iterator[QueryStream]:
    """A daemon only lends a snapshot: neither the query nor its result is in its memory."""
    snapshot = session.call(take_snapshot, limits.seconds)
    try:
        with querying(snapshot, sql, limits, form) as stream:
            yield stream
    except StoreDamaged:
        session.call(verify_store)
        raise
    finally:
        with suppress(StoreUnavailable):
            session.call(release_snapshot, snapshot)


def take_snapshot(ws: Workspace, seconds: float) -> Snapshot:
    return ws.db.take_snapshot(seconds)


def release_snapshot(ws: Workspace, snapshot: Snapshot) -> None:
    ws.db.release_snapshot(snapshot)


def verify_store(ws: Workspace) -> None:
    """So that the store's owner knows of the damage too, and says what it holds."""
    ws.db.verify(ws.stopping)


def _collected(stream: QueryStream) -> QueryResult:
    table = pa.Table.from_batches(_bounded(stream.batches), stream.schema)
    return QueryResult(table, stream.json_columns)


def _bounded(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    size = 0
    for batch in batches:
        size += batch.get_total_buffer_size()
        if size > MAX_RESULT_BYTES:
            raise InputError(
                f"The result is over {MAX_RESULT_BYTES // MIB} MiB. Add a LIMIT or a WHERE clause, "
                "or write it to a file with -o."
            )
        yield batch


def result_rows(result: QueryResult) -> Iterator[list[Any]]:
    for batch in result.table.to_batches():
        columns = [
            [_value(cell, index in result.json_columns) for cell in _cells(column)]
            for index, column in enumerate(batch.columns)
        ]
        yield from map(list, zip(*columns, strict=True))


def _cells(column: pa.Array) -> list[Any]:
    try:
        cells: list[Any] = column.to_pylist(maps_as_pydicts="lossy")
    except (OverflowError, ValueError):
        # Python has no value for some of SQL's times, such as infinity.
        if pa.types.is_nested(column.type):
            raise InputError(
                "A list, map or struct holds a time outside the years 1 to 9999. "
                "Cast it to VARCHAR."
            ) from None
        cells = column.cast(pa.string()).to_pylist()
    return cells


def _value(cell: Any, is_json: bool = False) -> Any:
    if is_json and cell is not None:
        return json.loads(cell)
    if isinstance(cell, Decimal):
        return int(cell) if cell.as_tuple().exponent == 0 else float(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, pa.MonthDayNano):
        return f"P{cell.months}M{cell.days}DT{cell.nanoseconds / 1e9:.6f}S"
    if isinstance(cell, list):
        return list(map(_value, cell))
    if isinstance(cell, dict):
        return {key: _value(item) for key, item in cell.items()}
    return cell
