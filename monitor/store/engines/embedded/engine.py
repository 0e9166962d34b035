"""The engine of one DuckDB file that one process owns."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO, cast

import duckdb
import pyarrow as pa

from monitor.limits import MIB
from monitor.store import Narrowing
from monitor.store.engines.embedded import backup, compaction, folder
from monitor.store.engines.embedded.file_snapshot import Snapshots
from monitor.store.engines.embedded.store_file import StoreFile
from monitor.store.engines.engine import Cursor, insert_by_name
from monitor.store.snapshot import Snapshot

_CALM_LOG_BYTES = 16 * MIB


class EmbeddedEngine(StoreFile):
    """No other process can write, so its locks are the threads'."""

    is_shared = False
    cluster = None
    changes_seen = 0

    def __init__(self, path: Path, memory_limit_mb: int) -> None:
        self._leases: dict[str, threading.RLock] = {}
        self._last_log_bytes = 0
        super().__init__(path, memory_limit_mb)
        self._snapshots = Snapshots(self)

    def insert(self, cursor: Cursor, table: str, rows: pa.Table) -> None:
        insert_by_name(cursor, table, rows)

    def commit(self, cursor: Cursor) -> None:
        cast(duckdb.DuckDBPyConnection, cursor).commit()

    def narrowed(self, table: str, only: Narrowing) -> AbstractContextManager[None]:
        return nullcontext()

    def version_of(self, key: str) -> None:
        return None

    def announce(self, key: str) -> None:
        """There is nobody else to tell."""

    @contextmanager
    def lease(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        lock = self._leases.setdefault(name, threading.RLock())
        taken = lock.acquire(blocking=wait)
        try:
            yield taken
        finally:
            if taken:
                lock.release()

    def upkeep(self) -> None:
        """Recovers from a failed write, and frees the log's memory once ingest is calm."""
        self._snapshots.release_overdue()
        self.keep_writable()
        previous, size = self._last_log_bytes, self.log_bytes()
        self._last_log_bytes = size
        due = 0 <= size - previous < _CALM_LOG_BYTES / 2 and size > _CALM_LOG_BYTES
        free = not (self.problem or self._snapshots)
        if due and free and self.checkpoint_lock.acquire(blocking=False):
            try:
                self.checkpoint(merges=1)
            finally:
                self.checkpoint_lock.release()

    def compact(self, stopping: threading.Event) -> None:
        compaction.compact(self, stopping)

    def back_up(self, out: BinaryIO, stopping: threading.Event) -> int:
        return backup.write(self, out, stopping)

    def take_snapshot(self, seconds: float) -> Snapshot:
        return self._snapshots.take(seconds)

    def release_snapshot(self, snapshot: Snapshot) -> None:
        self._snapshots.release(snapshot)

    def set_aside(self) -> list[Path]:
        return folder.set_aside_files(self.path.parent)
