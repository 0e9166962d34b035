"""Reads what can still be read of a closed store, and changes none of its files."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Cursor

from monitor.errors import InputError
from monitor.store.engines import catalog
from monitor.store.engines.embedded import copying, damage
from monitor.store.engines.embedded.connection import connect, quoted
from monitor.store.engines.embedded.log_mark import log_damage, log_path

_FEWEST_ROWS = 256
# The others hold positions and decisions, which make no sense in part.
_CAN_LOSE_ROWS = {"requests", "rejects", "spans", "late feedback", "passages", "passage texts"}


@contextmanager
def readable(database: Path, scratch: Path, memory_limit_mb: int) -> Iterator[tuple[Cursor, bool]]:
    """A cursor on the store with as much of its log as can be replayed, and whether that is all."""
    link = scratch / "read-only.duckdb"
    link.hardlink_to(database)
    for log in database.parent.glob(f"{database.name}.wal*"):
        shutil.copy(log, f"{link}{log.name.removeprefix(database.name)}")
    whole = not log_damage(database)
    with connect(link, memory_limit_mb) as cursor:
        if not _attach(cursor, link) and log_path(link).exists():
            whole = False
            _cut_log(cursor, link, log_path(database))
        cursor.execute(f"ATTACH IF NOT EXISTS {quoted(link)} AS ragmon (READ_ONLY); USE ragmon")
        yield cursor, whole


def copy(cursor: Cursor, target: Path) -> dict[str, int]:
    """Returns how many rows of each kind were left out."""
    lost: Counter[str] = Counter()
    copying.create(cursor, target)
    for table in catalog.tables(cursor):
        for piece in copying.pieces(cursor, table):
            lost[catalog.contents(table)] += _copy(cursor, table, piece)
            cursor.execute("CHECKPOINT fresh")
    if essential := sorted({*+lost} - _CAN_LOSE_ROWS):
        raise InputError(
            f"The store cannot be repaired, since it cannot do without: {', '.join(essential)}. "
            "Restore a backup, or start again with an empty --data-dir. Nothing was changed."
        )
    cursor.execute("CHECKPOINT fresh; DETACH fresh")
    return dict(+lost)


def _copy(cursor: Cursor, table: str, piece: range) -> int:
    try:
        cursor.execute(f"INSERT INTO fresh.{table} FROM {copying.within(table, piece)}")
    except duckdb.Error as error:
        short_of_memory = isinstance(error, duckdb.OutOfMemoryException) and len(piece) > 1
        if not (short_of_memory or damage.is_damage(error)):
            raise
        if not short_of_memory and len(piece) <= _FEWEST_ROWS:
            return sum(copying.run(cursor, "SELECT count(*)", table, piece))
        middle = len(piece) // 2
        return _copy(cursor, table, piece[:middle]) + _copy(cursor, table, piece[middle:])
    return 0


def _attach(cursor: Cursor, path: Path) -> bool:
    try:
        cursor.execute(f"ATTACH {quoted(path)} AS ragmon (READ_ONLY)")
    except duckdb.Error as error:
        if not damage.is_damage(error):
            raise
        return False
    return True


def _cut_log(cursor: Cursor, link: Path, original: Path) -> None:
    """To the longest beginning that can be replayed."""
    good, bad = 0, original.stat().st_size
    while bad - good > 1:
        middle = (good + bad) // 2
        os.truncate(shutil.copy(original, log_path(link)), middle)
        if _attach(cursor, link):
            cursor.execute("DETACH ragmon")
            good = middle
        else:
            bad = middle
    with suppress(FileNotFoundError):
        os.truncate(log_path(link), good)
