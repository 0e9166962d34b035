"""One DuckDB file that one process owns, and its recovery from a failed write."""

import logging
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import duckdb

from monitor.errors import StoreUnavailable
from monitor.limits import MIB
from monitor.store import Backup
from monitor.store.engines import backup
from monitor.store.engines.connection import open_file

log = logging.getLogger(__name__)

# After one of these the file's state is unknown: a commit that raised may still be durable.
_FAILED_WRITE = (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException)
_CALM_LOG_BYTES = 16 * MIB
_ROOM_TO_RECOVER = 8 * MIB
_MERGES_AFTER_DELETING = 4


class EmbeddedEngine:
    """No other process can write, so its locks are the threads' and it never empties the cache."""

    def __init__(self, path: Path, memory_limit_mb: int) -> None:
        self.problem: str | None = None
        self.cache: dict[str, Any] = {}
        self._path = path
        self._log_path = path.with_name(f"{path.name}.wal")
        self._log_bytes = 0
        self._memory_limit_mb = memory_limit_mb
        self._connection = open_file(path, memory_limit_mb)
        self._must_reopen = False
        self._open_cursors = 0
        self._gate = threading.Condition()
        self._write_lock = threading.RLock()
        self._leases: dict[str, threading.RLock] = {}
        self._thread = threading.local()

    @contextmanager
    def connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
        nested = getattr(self._thread, "cursors", 0)
        with self._gate:
            if self._must_reopen and not nested:
                self._reopen()
            cursor = self._connection.cursor()
            self._open_cursors += 1
        self._thread.cursors = nested + 1
        try:
            yield cursor.execute("USE ragmon")
        except _FAILED_WRITE as error:
            self._must_reopen = True
            raise self._unavailable(error) from error
        except duckdb.OutOfMemoryException as error:
            advice = "The store is short of memory. If this lasts, raise store.memory_limit_mb."
            raise StoreUnavailable(advice) from error
        finally:
            cursor.close()
            self._thread.cursors = nested
            with self._gate:
                self._open_cursors -= 1
                self._gate.notify_all()

    def close(self) -> None:
        with self._write_lock, suppress(*_FAILED_WRITE):
            self._connection.close()

    def write_lock(self) -> AbstractContextManager[object]:
        return self._write_lock

    def lease(self, name: str) -> AbstractContextManager[object]:
        return self._leases.setdefault(name, threading.RLock())

    def upkeep(self, *, after_deleting: bool = False) -> None:
        """Recovers from a failed write, and frees the log's memory once ingest is calm."""
        if self.problem:
            self._recover()
        previous, self._log_bytes = self._log_bytes, _size(self._log_path)
        calm = 0 <= self._log_bytes - previous < _CALM_LOG_BYTES / 2
        if after_deleting or (calm and self._log_bytes > _CALM_LOG_BYTES):
            self._checkpoint(_MERGES_AFTER_DELETING if after_deleting else 1)

    def back_up(self) -> Backup:
        # It may still be copying for a command that was interrupted.
        with self.lease("backup"), self.connect() as cursor:
            return backup.stage(cursor, self._path, self.size_bytes())

    def size_bytes(self) -> int:
        return _size(self._path) + _size(self._log_path)

    def _checkpoint(self, merges: int) -> None:
        """Up to `merges` merges a table give back the room of deleted rows."""
        with self._write_lock, self.connect() as cursor:
            cursor.execute(f"SET max_vacuum_tasks = {merges}")
            try:
                # Put off where a query that is under way still needs rows as they were.
                with suppress(duckdb.TransactionException):
                    cursor.execute("CHECKPOINT")
            finally:
                cursor.execute("SET max_vacuum_tasks = 0")

    def _recover(self) -> None:
        # A small write can fit on a full disk, and readiness would flap.
        try:
            with TemporaryFile(dir=self._path.parent) as probe:
                probe.write(bytes(_ROOM_TO_RECOVER))
        except OSError:
            raise StoreUnavailable(self.problem) from None
        with self.connect():
            self.problem = None
        log.info("The store takes writes again")

    def _reopen(self) -> None:
        if not self._gate.wait_for(lambda: not (self._must_reopen and self._open_cursors), 5):
            raise StoreUnavailable("The store is recovering from a failed write.")
        if self._must_reopen:
            with suppress(duckdb.Error):
                self._connection.close()
            self._connection = open_file(self._path, self._memory_limit_mb)
            self._must_reopen = False

    def _unavailable(self, error: duckdb.Error) -> StoreUnavailable:
        problem = f"Cannot write to the store: {str(error).splitlines()[0]}"
        if not self.problem:
            log.error(problem)
        self.problem = problem
        return StoreUnavailable(problem)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
