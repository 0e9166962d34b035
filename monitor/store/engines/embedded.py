"""One DuckDB file that one process owns, and its recovery from a failed write."""

import logging
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import duckdb

from monitor.errors import RagmonError, StoreUnavailable
from monitor.limits import MIB
from monitor.store import Backup
from monitor.store.engines import backup, blocks, compaction
from monitor.store.engines.connection import open_file, staging_folder
from monitor.store.engines.gate import Gate
from monitor.text import readable_size

log = logging.getLogger(__name__)

# After one of these the file's state is unknown: a commit that raised may still be durable.
_FAILED_WRITE = (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException)
_CALM_LOG_BYTES = 16 * MIB
_ROOM_TO_RECOVER = 8 * MIB
_ROOM_FOR_INGEST = 64 * MIB
_SHORT_QUERY_SECONDS = 1
_PATIENCE_SECONDS = 600


class EmbeddedEngine:
    """No other process can write, so its locks are the threads' and it never empties the cache."""

    _connection: duckdb.DuckDBPyConnection
    _must_reopen: bool

    def __init__(self, path: Path, memory_limit_mb: int) -> None:
        self.problem: str | None = None
        self.cache: dict[str, Any] = {}
        self._path = path
        self._log_path = path.with_name(f"{path.name}.wal")
        self._log_bytes = 0
        self._memory_limit_mb = memory_limit_mb
        self._gate = Gate()
        self._write_lock = threading.RLock()
        self._leases: dict[str, threading.RLock] = {}
        self._file_lock = threading.RLock()
        """Held to checkpoint the file, and to keep it from being checkpointed."""
        self._open()

    @contextmanager
    def connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
        if self._must_reopen and not self._gate.is_inside:
            self._reopen()
        with self._gate.entered():
            if not self._is_open:
                raise StoreUnavailable(self.problem or "The store is closed.")
            try:
                with self._connection.cursor() as cursor:
                    yield cursor.execute("USE ragmon")
            except _FAILED_WRITE as error:
                self._must_reopen = True
                raise self._unavailable(error) from error
            except duckdb.OutOfMemoryException as error:
                advice = "The store is short of memory. If this lasts, raise store.memory_limit_mb."
                raise StoreUnavailable(advice) from error

    def close(self) -> None:
        with self._write_lock:
            self._close()

    def write_lock(self) -> AbstractContextManager[object]:
        return self._write_lock

    def lease(self, name: str) -> AbstractContextManager[object]:
        return self._leases.setdefault(name, threading.RLock())

    def upkeep(self) -> None:
        """Recovers from a failed write, and frees the log's memory once ingest is calm."""
        if self.problem:
            self._recover()
        previous, self._log_bytes = self._log_bytes, _size(self._log_path)
        calm = 0 <= self._log_bytes - previous < _CALM_LOG_BYTES / 2
        if calm and self._log_bytes > _CALM_LOG_BYTES and self._file_lock.acquire(blocking=False):
            try:
                self._checkpoint(merges=1)
            finally:
                self._file_lock.release()

    def compact(self, stopping: threading.Event) -> None:
        with self._file_lock:
            try:
                if self._make_room_for_a_copy():
                    self._compact_beside(stopping)
                else:
                    self._compact_in_place(stopping)
            finally:
                shutil.rmtree(staging_folder(self._path), ignore_errors=True)

    def back_up(self) -> Backup:
        # It may still be copying for a command that was interrupted.
        with self._file_lock, self.connect() as cursor:
            return backup.stage(cursor, self._path, self.size_bytes())

    def size_bytes(self) -> int:
        return _size(self._path) + _size(self._log_path)

    def _make_room_for_a_copy(self) -> bool:
        with self._write_lock, self.connect() as cursor:
            checkpointed = self._checkpoint()
            sizes = "SELECT used_blocks * block_size FROM pragma_database_size() WHERE block_size"
            needed: int = cursor.execute(sizes).fetchall()[0][0] * 5 // 4 + _ROOM_FOR_INGEST
            if (
                self._free_bytes() < needed
                and checkpointed
                and blocks.takes_holes(self._path.parent)
            ):
                blocks.release_free(cursor, self._file)
        return self._free_bytes() >= needed

    def _compact_beside(self, stopping: threading.Event) -> None:
        """Writes wait only while the copy catches up with them."""
        with self._checkpoints_held(stopping) as (cursor, check), _compacting(cursor):
            copy = compaction.Copy(cursor, self._path, check)
            copy.begin()
            with self._alone(check):
                check()
                copy.finish()
                # A log that a crash left behind would be replayed into the new file.
                cursor.execute("CHECKPOINT ragmon")
                self._close()
                try:
                    compaction.replace(self._path, copy.path)
                finally:
                    self._open()

    def _compact_in_place(self, stopping: threading.Event) -> None:
        """Everything waits until it is done."""
        alone = self._alone(lambda: _refuse_if(stopping))
        with alone, self.connect() as cursor, _compacting(cursor):
            cursor.execute("CHECKPOINT")
            if not (
                blocks.takes_holes(self._path.parent) and blocks.release_free(cursor, self._file)
            ):
                raise self._no_room(self.size_bytes() * 5 // 4 + _ROOM_FOR_INGEST)
            room = compaction.room_to_move(cursor, blocks.header(self._file).block_bytes)
            if self._free_bytes() < room:
                raise self._no_room(room)
            log.warning("The disk has no room for a copy, so ingest waits for compaction")
            try:
                compaction.begin_move(cursor, self._path, room)
            finally:
                self._close()
                self._open()

    def _no_room(self, needed: int) -> RagmonError:
        return RagmonError(
            f"Deleted data is still in the store's file. Clearing it needs {readable_size(needed)} "
            f"free in {self._path.parent}, which has {readable_size(self._free_bytes())}. "
            "Free some room, then run `ragmon prune`."
        )

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._path.parent).free

    @contextmanager
    def _checkpoints_held(
        self, stopping: threading.Event
    ) -> Iterator[tuple[duckdb.DuckDBPyConnection, Callable[[], None]]]:
        """What the file holds stays as it is, and writes go to the log. The function that comes
        with the cursor raises once the work has to be given up."""
        with self._file_lock, self.connect() as cursor:
            with self._write_lock:
                cursor.execute("SET checkpoint_threshold = '1000TB'")
                header = blocks.header(self._file)

            def check() -> None:
                _refuse_if(stopping)
                if self._must_reopen or blocks.header(self._file) != header:
                    raise StoreUnavailable(self.problem or "The store changed. Try again.")

            try:
                yield cursor, check
            finally:
                with suppress(duckdb.Error):
                    cursor.execute("SET checkpoint_threshold = ?", [self._checkpoint_threshold])

    @contextmanager
    def _alone(self, check: Callable[[], None]) -> Iterator[None]:
        """Waits for long queries to end before it holds anyone up."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            check()
            if self._gate.longest_stay() < _SHORT_QUERY_SECONDS:
                with self._write_lock, self._gate.closed(_SHORT_QUERY_SECONDS) as alone:
                    if alone:
                        yield
                        return
            time.sleep(0.05)
        raise StoreUnavailable("The store cannot be compacted while long queries keep it busy.")

    def _open(self) -> None:
        self._is_open, self._must_reopen = False, True
        # What a crash left there may hold rows that have since been deleted.
        for scratch in (staging_folder(self._path), f"{self._path}.tmp"):
            shutil.rmtree(scratch, ignore_errors=True)
        try:
            compaction.finish_move(self._path, self._memory_limit_mb)
            self._connection = open_file(self._path, self._memory_limit_mb)
        except StoreUnavailable as error:
            self.problem = str(error)
            raise
        # Kept open, since closing any descriptor of the file would lift DuckDB's lock on it.
        self._file = os.open(self._path, os.O_RDWR)
        setting = self._connection.execute("SELECT current_setting('checkpoint_threshold')")
        self._checkpoint_threshold = setting.fetchall()[0][0]
        self._is_open, self._must_reopen = True, False

    def _close(self) -> None:
        if self._is_open:
            self._is_open = False
            with suppress(duckdb.Error):
                self._connection.close()
            os.close(self._file)

    def _checkpoint(self, merges: int = 0) -> bool:
        """With up to `merges` merges of small row groups a table. Returns whether it was done."""
        with self._write_lock, self.connect() as cursor:
            cursor.execute(f"SET max_vacuum_tasks = {merges}")
            try:
                cursor.execute("CHECKPOINT")
            except duckdb.TransactionException:
                return False  # A query that is under way still needs rows as they were.
            finally:
                cursor.execute("SET max_vacuum_tasks = 0")
        return True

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
        with self._gate.closed(5) as alone:
            if self._must_reopen:
                if not alone:
                    raise StoreUnavailable("The store is recovering from a failed write.")
                self._close()
                self._open()

    def _unavailable(self, error: duckdb.Error) -> StoreUnavailable:
        problem = f"Cannot write to the store: {str(error).splitlines()[0]}"
        if not self.problem:
            log.error(problem)
        self.problem = problem
        return StoreUnavailable(problem)


@contextmanager
def _compacting(cursor: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """A failure to write the new file is no failure of the store."""
    try:
        yield
    except (duckdb.Error, OSError) as error:
        raise RagmonError(f"Compaction failed: {str(error).splitlines()[0]}") from error
    finally:
        with suppress(duckdb.Error):
            cursor.execute("DETACH DATABASE IF EXISTS compacted")


def _refuse_if(stopping: threading.Event) -> None:
    if stopping.is_set():
        raise StoreUnavailable("The daemon is stopping.")


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
