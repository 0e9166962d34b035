"""Writes the store's rows to a new file, which then takes the old one's place.

Nothing less removes deleted data. DuckDB leaves it in row groups that have other rows, in blocks
that have other segments, in free blocks, and in the minimum and maximum of each column.
"""

import json
import os
import shutil
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Cursor

from monitor.errors import StoreUnavailable
from monitor.files import sync, write_file
from monitor.limits import MIB
from monitor.store.engines import blocks, copying
from monitor.store.engines.connection import attach_statement, staging_folder

_ROOM_FOR_CHECKPOINTS = 4 * MIB
_MOST_ROUNDS = 4


class Copy:
    """Made beside the store while writes go on. The store must not be checkpointed meanwhile:
    that hides which rows were updated, and may number them afresh."""

    def __init__(self, cursor: Cursor, database: Path, check: Callable[[], None]) -> None:
        self.path = staging_folder(database) / "compacted.duckdb"
        self._cursor, self._check = cursor, check
        self._copied: dict[str, list[tuple[range, int]]] = {t: [] for t in copying.tables(cursor)}

    def begin(self) -> None:
        """Copies until little is left that has been added meanwhile."""
        _create(self._cursor, self.path)
        for _ in range(_MOST_ROUNDS):
            if max(map(self._append, self._copied)) <= 1:
                break

    def finish(self) -> None:
        """Catches up. Nothing else may write now."""
        for table, copied in self._copied.items():
            unchanged = self._unchanged(table)
            if len(unchanged) < len(copied):
                kept = sum(rows for _, rows in unchanged)
                self._cursor.execute(f"DELETE FROM compacted.{table} WHERE rowid >= {kept}")
                copied[:] = unchanged
            self._append(table)
            _compare(self._cursor, table, copying.count(self._cursor, table))
        self._advance_sequences()
        self._cursor.execute("CHECKPOINT compacted; DETACH compacted")

    def _advance_sequences(self) -> None:
        # Only its SQL says for certain which number comes next.
        behind = """
            SELECT sequence_name, max(next) - min(next) FROM (
                SELECT sequence_name, regexp_extract(sql, 'START (\\d+)', 1)::BIGINT AS next
                FROM duckdb_sequences()
            ) GROUP BY sequence_name
        """
        for name, numbers in self._cursor.execute(behind).fetchall():
            self._cursor.execute(f"SELECT max(nextval('compacted.{name}')) FROM range({numbers})")
            self._cursor.fetchall()

    def _append(self, table: str) -> int:
        copied = self._copied[table]
        pieces = copying.pieces(self._cursor, table, copied[-1][0].stop if copied else 0)
        for piece in pieces:
            self._check()
            copied.append((piece, _insert(self._cursor, table, piece)))
            if len(pieces) > 1:
                self._cursor.execute("CHECKPOINT compacted")
        return len(pieces)

    def _unchanged(self, table: str) -> list[tuple[range, int]]:
        """The pieces before the first that has had a row deleted or updated."""
        if not (copied := self._copied[table]):
            return []
        groups = copying.row_groups(self._cursor, table)
        intact = list(takewhile(lambda group: not group.updated, groups))
        # Gaps in `rowid` can only put the first updated row later than this.
        limit = sum(group.rows for group in intact) if intact != groups else copied[-1][0].stop

        def is_unchanged(entry: tuple[range, int]) -> bool:
            piece, rows = entry
            now = copying.run(self._cursor, "SELECT count(*)", table, piece)
            return piece.stop <= limit and sum(now) == rows

        return list(takewhile(is_unchanged, copied))


def replace(database: Path, compacted: Path) -> None:
    """Both are closed."""
    if Path(f"{database}.wal").exists():
        raise RuntimeError("The store still has a log, which would be replayed into the new file")
    shutil.copymode(database, compacted)
    compacted.replace(database)
    sync(database.parent)


def room_to_move(cursor: Cursor, block_bytes: int) -> int:
    """A row group is freed only once all of it has been copied."""
    groups = (g for table in copying.tables(cursor) for g in copying.row_groups(cursor, table))
    return 2 * max(group.blocks for group in groups) * block_bytes + _ROOM_FOR_CHECKPOINTS


def begin_move(cursor: Cursor, database: Path, room: int) -> None:
    """For a disk with no room for a copy. From here on the store opens only after `finish_move`."""
    target, plan = _move_files(database)
    _create(cursor, staged := staging_folder(database) / target.name)
    cursor.execute("CHECKPOINT compacted; DETACH compacted")
    staged.replace(target)
    totals = {table: copying.count(cursor, table) for table in copying.tables(cursor)}
    write_file(plan, json.dumps({"room": room, "rows": totals}).encode(), private=True)


def finish_move(database: Path, memory_limit_mb: int) -> None:
    """Moves rows from the closed store to the new file, freeing their room as it goes.

    Rows are deleted only once their copy is on disk, so it can go on from a crash at any point.
    """
    target, plan = _move_files(database)
    if plan.exists() and target.exists():
        planned = json.loads(plan.read_bytes())
        config = {"memory_limit": f"{memory_limit_mb}MiB", "temp_directory": f"{database}.tmp"}
        try:
            with database.open("r+b") as file, duckdb.connect(config={**config}) as cursor:
                cursor.execute("SET max_vacuum_tasks = 0")
                cursor.execute(_without_log(database, "ragmon"))
                cursor.execute(_without_log(target, "compacted"))
                for table, total in planned["rows"].items():
                    _move(cursor, file.fileno(), table, total, planned["room"])
            replace(database, target)
        except (duckdb.Error, OSError) as error:
            raise StoreUnavailable(
                f"The store is being moved to {target.name}, and that stopped: "
                f"{str(error).splitlines()[0]}. Nothing is lost while both files are kept. "
                "Free some room on the disk, and it will go on."
            ) from error
    for leftover in (plan, target):
        leftover.unlink(missing_ok=True)


def _move(cursor: Cursor, file: int, table: str, total: int, room: int) -> None:
    while True:
        both = copying.count(cursor, table) + copying.count(cursor, table, "compacted")
        if both > total:
            last = f"SELECT max(rowid) FROM (SELECT rowid FROM ragmon.{table} LIMIT {both - total})"
            cursor.execute(f"DELETE FROM ragmon.{table} WHERE rowid <= ({last})")
        if _free_bytes(file) < 2 * room:
            cursor.execute("CHECKPOINT ragmon")
            blocks.release_free(cursor, file)
        for piece in copying.pieces(cursor, table):
            _insert(cursor, table, piece)
            cursor.execute("CHECKPOINT compacted")
            if _free_bytes(file) < room:
                break
        else:
            return _compare(cursor, table, total)


def _free_bytes(file: int) -> int:
    disk = os.fstatvfs(file)
    return disk.f_bavail * disk.f_frsize


def _move_files(database: Path) -> tuple[Path, Path]:
    return Path(f"{database}.moving"), Path(f"{database}.moving.json")


def _create(cursor: Cursor, path: Path) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    cursor.execute(_without_log(path, "compacted"))
    path.chmod(0o600)
    cursor.execute("COPY FROM DATABASE ragmon TO compacted (SCHEMA)")


def _without_log(path: Path, name: str) -> str:
    """Only checkpoints write to it, so that each row is written once."""
    return attach_statement(path, name).removesuffix(")") + ", RECOVERY_MODE 'no_wal_writes')"


def _insert(cursor: Cursor, table: str, piece: range) -> int:
    return sum(copying.run(cursor, f"INSERT INTO compacted.{table}", table, piece))


def _compare(cursor: Cursor, table: str, expected: int) -> None:
    if (copied := copying.count(cursor, table, "compacted")) != expected:
        raise RuntimeError(f"Compaction copied {copied} rows of {table}, and not {expected}")
