"""Writes the store's rows to a new file, which then takes the old one's place.

Nothing less removes deleted data. DuckDB leaves it in row groups that have other rows, in blocks
that have other segments, in free blocks, and in the minimum and maximum of each column.
"""

import logging
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Cursor

from monitor.errors import CompactionFailed, StoreUnavailable
from monitor.limits import MIB
from monitor.store.engines import catalog
from monitor.store.engines.embedded import blocks, copying, damage, moving
from monitor.store.engines.embedded.connection import staging_folder
from monitor.store.engines.embedded.store_file import Check, StoreFile
from monitor.store.engines.engine import refuse_if
from monitor.text import readable_size

log = logging.getLogger(__name__)

_ROOM_FOR_INGEST = 64 * MIB
_MOST_ROUNDS = 4


def compact(store: StoreFile, stopping: threading.Event) -> None:
    with store.spare_room(), store.checkpoint_lock:
        if store.problem:
            raise StoreUnavailable(store.problem)
        # A move must not be begun that a bad block would stop.
        store.verify(stopping)
        try:
            # Where a move is not possible either, what is left may still be small enough.
            if _has_room_for_a_copy(store, stopping) or not _move(store, stopping):
                _copy(store, stopping)
        finally:
            shutil.rmtree(staging_folder(store.path), ignore_errors=True)


def _has_room_for_a_copy(store: StoreFile, stopping: threading.Event) -> bool:
    with store.alone(partial(refuse_if, stopping)):
        store.checkpoint()
        with store.connect() as cursor:
            used = "SELECT used_blocks * block_size FROM pragma_database_size() WHERE block_size"
            needed: int = cursor.execute(used).fetchall()[0][0] * 5 // 4 + _ROOM_FOR_INGEST
            if store.free_bytes() < needed:
                blocks.release_free(cursor, store.descriptor, store.path.parent)
    return store.free_bytes() >= needed


def _copy(store: StoreFile, stopping: threading.Event) -> None:
    """Writes wait only while the copy catches up with them."""
    with store.checkpoints_held(stopping) as (cursor, check), _writing_fresh_file(store, cursor):
        copy = Copy(cursor, store.path, check)
        copy.begin()
        with store.alone(check):
            check()
            copy.finish()
            # A log that a crash left behind would be replayed into the new file.
            store.checkpoint()
            with store.closed():
                copying.replace(store.path, copy.path)


def _move(store: StoreFile, stopping: threading.Event) -> bool:
    """Everything waits until it is done. False where it cannot be begun."""
    alone = store.alone(partial(refuse_if, stopping))
    with alone, store.connect() as cursor, _writing_fresh_file(store, cursor):
        store.checkpoint()
        room = moving.room_needed(cursor, blocks.header(store.descriptor).block_bytes)
        shrinks = blocks.release_free(cursor, store.descriptor, store.path.parent)
        if not shrinks or store.free_bytes() < room:
            return False
        log.warning("The disk has no room for a copy of the store, so ingest waits for compaction")
        try:
            moving.begin(cursor, store.path, room)
        finally:
            with store.closed():
                pass  # Opening it finishes the move.
    return True


@contextmanager
def _writing_fresh_file(store: StoreFile, cursor: Cursor) -> Iterator[None]:
    """A failure to write that is no failure of the store."""
    try:
        yield
    except (duckdb.Error, OSError) as error:
        advice = ""
        if damage.is_lack_of_room(error):
            advice = f" Make {readable_size(store.size_bytes())} free on the disk."
        raise CompactionFailed(
            "Deleted data is still in the store's file, since compaction failed: "
            f"{damage.first_line(error)}.{advice}"
        ) from error
    finally:
        with suppress(duckdb.Error):
            cursor.execute("DETACH DATABASE IF EXISTS fresh")


class Copy:
    """Made beside the store while writes go on. The store must not be checkpointed meanwhile:
    that hides which rows were updated, and may number them afresh."""

    def __init__(self, cursor: Cursor, database: Path, check: Check) -> None:
        self.path = staging_folder(database) / "fresh.duckdb"
        self._cursor, self._check = cursor, check
        self._copied: dict[str, list[tuple[range, int]]] = {t: [] for t in catalog.tables(cursor)}

    def begin(self) -> None:
        """Copies until little is left that has been added meanwhile."""
        copying.create(self._cursor, self.path)
        for _ in range(_MOST_ROUNDS):
            if max(map(self._append, self._copied)) <= 1:
                break

    def finish(self) -> None:
        """Catches up. Nothing else may write now."""
        for table, copied in self._copied.items():
            unchanged = self._unchanged(table)
            if len(unchanged) < len(copied):
                kept = sum(rows for _, rows in unchanged)
                self._cursor.execute(f"DELETE FROM fresh.{table} WHERE rowid >= {kept}")
                copied[:] = unchanged
            self._append(table)
            copying.compare(self._cursor, table, copying.count(self._cursor, table))
        self._cursor.execute("CHECKPOINT fresh; DETACH fresh")

    def _append(self, table: str) -> int:
        copied = self._copied[table]
        pieces = copying.pieces(self._cursor, table, copied[-1][0].stop if copied else 0)
        for piece in pieces:
            self._check()
            copied.append((piece, copying.insert(self._cursor, table, piece)))
            if len(pieces) > 1:
                self._cursor.execute("CHECKPOINT fresh")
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
