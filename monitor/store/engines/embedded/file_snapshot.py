"""Lets another process read the open file: its last checkpoint, and its log as it then is.

Until the next checkpoint, no block of that is written over. So the owner puts checkpoints off for a
while, and the reader makes sure that there has been none.
"""

import fcntl
import secrets
import shutil
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from duckdb import DuckDBPyConnection as Cursor

from monitor.limits import MIB
from monitor.store.engines.embedded import blocks, damage
from monitor.store.engines.embedded.connection import open_to_read, staging_folder
from monitor.store.engines.embedded.store_file import StoreFile
from monitor.store.snapshot import Snapshot

# Past this the checkpoint would keep writers waiting for many seconds, so the reader has to yield.
_MOST_LOG_BYTES = 256 * MIB
_GRACE_SECONDS = 5


@dataclass(frozen=True)
class FileSnapshot:
    path: Path
    header: blocks.Header
    scratch: Path

    def connect(self, memory_mib: int, disk_mib: int, sql: str) -> Cursor:
        half_of_free = shutil.disk_usage(self.path.parent).free // 2
        return open_to_read(self.path, memory_mib, self.scratch, min(disk_mib * MIB, half_of_free))

    def is_intact(self) -> bool:
        # Closing it also lifts the reader's lock, which would keep the owner from opening it again.
        with self.path.open("rb") as file:
            return blocks.header(file.fileno()) == self.header

    def fault(self, error: Exception) -> Exception | None:
        return damage.unreadable(self.path, error) if damage.is_damage(error) else None


class Snapshots:
    """Those that are out. One whose reader was killed ends when its time is up."""

    def __init__(self, store: StoreFile) -> None:
        self._store = store
        self._ends: dict[FileSnapshot, float] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._ends)

    def take(self, seconds: float) -> Snapshot:
        store = self._store
        staging = staging_folder(store.path.absolute())
        with suppress(OSError):
            staging.mkdir(0o700, exist_ok=True)
        # With the write lock, no checkpoint is under way.
        with store.write_lock(), store.connect() as cursor, self._lock:
            store.allow_log(cursor, "snapshots", _MOST_LOG_BYTES)
            fcntl.lockf(store.descriptor, fcntl.LOCK_SH)
            scratch = staging / f"query-{secrets.token_hex(8)}"
            taken = FileSnapshot(store.path.absolute(), blocks.header(store.descriptor), scratch)
            self._ends[taken] = time.monotonic() + seconds + _GRACE_SECONDS
        return taken

    def release(self, snapshot: Snapshot) -> None:
        assert isinstance(snapshot, FileSnapshot)
        shutil.rmtree(snapshot.scratch, ignore_errors=True)
        with self._store.connect() as cursor, self._lock:
            self._ends.pop(snapshot, None)
            if not self._ends:
                self._store.allow_log(cursor, "snapshots", 0)
                with suppress(OSError):
                    fcntl.lockf(self._store.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def release_overdue(self) -> None:
        for snapshot, end in list(self._ends.items()):
            if end < time.monotonic():
                self.release(snapshot)
