"""The engine of one DuckDB file that one process owns."""

import threading
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO

from monitor.limits import MIB
from monitor.store.engines import backup, compaction, folder
from monitor.store.engines.file_snapshot import Snapshots
from monitor.store.engines.store_file import StoreFile
from monitor.store.snapshot import Snapshot

_CALM_LOG_BYTES = 16 * MIB


class EmbeddedEngine(StoreFile):
    """No other process can write, so its locks are the threads' and it never empties the cache."""

    def __init__(self, path: Path, memory_limit_mb: int) -> None:
        self.cache: dict[str, Any] = {}
        self._leases: dict[str, threading.RLock] = {}
        self._last_log_bytes = 0
        super().__init__(path, memory_limit_mb)
        self._snapshots = Snapshots(self)

    def lease(self, name: str) -> AbstractContextManager[object]:
        return self._leases.setdefault(name, threading.RLock())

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
