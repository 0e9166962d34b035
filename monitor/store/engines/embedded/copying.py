"""Copies the store's tables to a fresh file, in pieces that fit in memory."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Cursor

from monitor.files import sync
from monitor.limits import MIB
from monitor.store import BATCH_ROWS
from monitor.store.engines.embedded.connection import attach_statement
from monitor.store.engines.embedded.log_mark import log_path, mark_path

PIECE_BYTES = 32 * MIB


@dataclass(frozen=True)
class RowGroup:
    rows: int
    """With the deleted ones."""
    text_bytes: int
    blocks: int
    updated: bool
    """Since the last checkpoint."""


def count(cursor: Cursor, table: str, database: str = "ragmon") -> int:
    return int(cursor.execute(f"SELECT count(*) FROM {database}.{table}").fetchall()[0][0])


def row_groups(cursor: Cursor, table: str) -> list[RowGroup]:
    sql = f"""
        SELECT sum(count) FILTER (column_path = '[0]'),
            coalesce(sum(stats.total_string_length::BIGINT), 0),
            count(DISTINCT block_id) + coalesce(sum(len(additional_block_ids)), 0),
            bool_or(has_updates)
        FROM pragma_storage_info('ragmon.{table}') GROUP BY row_group_id ORDER BY row_group_id
    """
    return [RowGroup(*row) for row in cursor.execute(sql).fetchall()]


def pieces(cursor: Cursor, table: str, start: int = 0) -> list[range]:
    """Stretches of `rowid`, in order, that hold every row from `start` on.

    The sizes are estimates, since a row group that was dropped leaves a gap in `rowid`. Such gaps
    are mostly among the oldest rows, so the groups are counted off from the newest.
    """
    sql = f"SELECT min(rowid), max(rowid) + 1 FROM ragmon.{table} WHERE rowid >= {start}"
    [(first, stop)] = cursor.execute(sql).fetchall()
    if first is None:
        return []
    edges, edge, rows, size = {first, stop}, stop, 0, 0
    for group in reversed(row_groups(cursor, table)):
        if rows + group.rows > BATCH_ROWS or size + group.text_bytes > PIECE_BYTES:
            edges.add(edge)
            rows = size = 0
        if group.text_bytes > PIECE_BYTES:
            step = max(1, group.rows * PIECE_BYTES // group.text_bytes)
            edges.update(range(edge - group.rows, edge, step))
        edge, rows, size = edge - group.rows, rows + group.rows, size + group.text_bytes
    edges.update(range(edge, first, -BATCH_ROWS))
    ordered = sorted(edge for edge in edges if edge >= first)
    return list(map(range, ordered, ordered[1:]))


def within(table: str, piece: range) -> str:
    return f"ragmon.{table} WHERE rowid >= {piece.start} AND rowid < {piece.stop}"


def run(cursor: Cursor, statement: str, table: str, piece: range) -> Iterator[int]:
    """The results of `statement FROM` the piece, which is split for as long as memory is short."""
    try:
        result = cursor.execute(f"{statement} FROM {within(table, piece)}").fetchall()[0][0]
    except duckdb.OutOfMemoryException:
        if len(piece) == 1:
            raise
    else:
        yield result
        return
    middle = len(piece) // 2
    yield from run(cursor, statement, table, piece[:middle])
    yield from run(cursor, statement, table, piece[middle:])


def create(cursor: Cursor, path: Path) -> None:
    """An empty store, attached as `fresh`."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    cursor.execute(attach_without_log(path, "fresh"))
    path.chmod(0o600)
    cursor.execute("COPY FROM DATABASE ragmon TO fresh (SCHEMA)")


def attach_without_log(path: Path, name: str) -> str:
    """Only checkpoints write to it, so that each row is written once."""
    return attach_statement(path, name).removesuffix(")") + ", RECOVERY_MODE 'no_wal_writes')"


def insert(cursor: Cursor, table: str, piece: range) -> int:
    return sum(run(cursor, f"INSERT INTO fresh.{table}", table, piece))


def compare(cursor: Cursor, table: str, expected: int) -> None:
    if (copied := count(cursor, table, "fresh")) != expected:
        raise RuntimeError(f"Copied {copied} rows of {table}, and not {expected}")


def replace(database: Path, fresh: Path) -> None:
    """Both are closed."""
    if log_path(database).exists():
        raise RuntimeError("The store still has a log, which would be replayed into the new file")
    mark_path(database).unlink(missing_ok=True)
    shutil.copymode(database, fresh)
    fresh.replace(database)
    sync(database.parent)
