"""The open DuckDB file: who may use it when, and its recovery from a failed write."""

import logging
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

import duckdb
from duckdb import DuckDBPyConnection as Cursor

from monitor.errors import StoreDamaged, StoreUnavailable
from monitor.limits import MIB
from monitor.store.engines.embedded import blocks, damage, moving
from monitor.store.engines.embedded.connection import USUAL_LOG_BYTES, open_file, staging_folder
from monitor.store.engines.embedded.gate import CursorGate
from monitor.store.engines.embedded.log_mark import LogMark, log_damage, log_path
from monitor.store.engines.embedded.reserve import Reserve, size_of
from monitor.store.engines.engine import refuse_if, short_of_memory

log = logging.getLogger(__name__)

# After one of these the file's state is unknown: a commit that raised may still be durable.
_FAILED_WRITE = (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException)
_ROOM_TO_RECOVER = 8 * MIB
_ANY_LOG_BYTES = 2**50
_SHORT_QUERY_SECONDS = 1
_PATIENCE_SECONDS = 600
_FREEING_ROOM = "The disk is nearly full, and writes wait while old data is deleted."

Check = Callable[[], None]
"""Raises once long work has to be given up."""


class StoreFile:
    descriptor: int
    """Kept open, since closing any descriptor of the file would lift DuckDB's lock on it."""
    _connection: Cursor
    _mark: LogMark
    _must_reopen: bool

    def __init__(self, path: Path, memory_limit_mb: int) -> None:
        self.path, self.memory_limit_mb = path, memory_limit_mb
        self.reserve = Reserve(path.parent)
        self.checkpoint_lock = threading.RLock()
        """Held to checkpoint the file, and to keep it from being checkpointed."""
        self.damage: str | None = None
        self._damage_flag = Path(f"{path}.damaged")
        self._failure: str | None = None
        self._gate = CursorGate()
        self._write_lock = threading.RLock()
        self._spare_room_lock = threading.RLock()
        self._only_writer: int | None = None
        self._allowed_logs: dict[object, int] = {}
        self._allowed_logs_lock = threading.Lock()
        self._open()
        if self._damage_flag.exists():
            with suppress(StoreDamaged):
                self.verify(threading.Event())
                self._damage_flag.unlink()

    @property
    def problem(self) -> str | None:
        shut_out = self._only_writer not in (None, threading.get_ident())
        return self.damage or self._failure or (_FREEING_ROOM if shut_out else None)

    @contextmanager
    def connect(self) -> Iterator[Cursor]:
        if self._must_reopen and not self._gate.is_inside:
            self._reopen()
        with self._gate.entered():
            if not self._is_open:
                raise StoreUnavailable(self.problem or "The store is closed.")
            try:
                with self._connection.cursor() as cursor:
                    yield cursor
            except duckdb.OutOfMemoryException as error:
                raise short_of_memory() from error
            except (duckdb.Error, OSError) as error:
                if damage.is_damage(error):
                    self._must_reopen |= isinstance(error, duckdb.FatalException)
                    if self.damage:
                        # What `verify` has found says more.
                        raise StoreDamaged(self.damage) from error
                    raise self._note_damage(damage.unreadable(self.path, error)) from error
                if isinstance(error, _FAILED_WRITE):
                    self._must_reopen = True
                    raise self._note_failure(error) from error
                raise

    @contextmanager
    def write_lock(self, arriving: object = None) -> Iterator[None]:
        with self._write_lock:
            yield
            with self._gate.entered():
                if self._is_open and not self._must_reopen:
                    self._mark.advance()

    def close(self) -> None:
        with self._write_lock:
            self._close()
            if not self.problem:
                self.reserve.fit(self.size_bytes())

    def size_bytes(self) -> int:
        return size_of(self.path) + self.log_bytes()

    def log_bytes(self) -> int:
        return size_of(log_path(self.path))

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.path.parent).free

    def verify(self, stopping: threading.Event) -> None:
        with self.checkpoints_held(stopping) as (cursor, check):
            if found := damage.bad_blocks(cursor, self.descriptor, self.path, check):
                raise self._note_damage(found)

    def checkpoint(self, merges: int = 0) -> bool:
        """With up to `merges` merges of small row groups a table. Returns whether it was done."""
        with self.checkpoint_lock, self.write_lock(), self.connect() as cursor:
            cursor.execute(f"SET max_vacuum_tasks = {merges}")
            try:
                cursor.execute("CHECKPOINT")
            except duckdb.TransactionException:
                return False  # A query that is under way still needs rows as they were.
            finally:
                with suppress(duckdb.Error):
                    cursor.execute("SET max_vacuum_tasks = 0")
        return True

    @contextmanager
    def checkpoints_held(self, stopping: threading.Event) -> Iterator[tuple[Cursor, Check]]:
        """The blocks in use stay as they are, while writes go to the log and to free blocks."""
        with self.checkpoint_lock, self.connect() as cursor:
            with self._write_lock:
                holder = object()
                self.allow_log(cursor, holder, _ANY_LOG_BYTES)
                last = blocks.checkpoint(self.descriptor)

            def check() -> None:
                refuse_if(stopping)
                if self._must_reopen or blocks.checkpoint(self.descriptor) != last:
                    raise StoreUnavailable(self.problem or "The store changed. Try again.")

            try:
                yield cursor, check
            finally:
                with suppress(duckdb.Error):
                    self.allow_log(cursor, holder, 0)

    def allow_log(self, cursor: Cursor, asker: object, size: int) -> None:
        """A commit checkpoints once the log passes the most that anyone allows. 0 withdraws."""
        with self._allowed_logs_lock:
            self._allowed_logs[asker] = size
            if not size:
                del self._allowed_logs[asker]
            most = max([USUAL_LOG_BYTES, *self._allowed_logs.values()])
            cursor.execute(f"SET checkpoint_threshold = '{most}B'")

    @contextmanager
    def alone(self, check: Check) -> Iterator[None]:
        """With no other thread reading or writing. Long queries end before anyone is held up."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            check()
            if self._gate.longest_stay() < _SHORT_QUERY_SECONDS:
                with self._write_lock, self._gate.closed(_SHORT_QUERY_SECONDS) as alone:
                    if alone:
                        yield
                        return
            time.sleep(0.05)
        raise StoreUnavailable("Long queries have kept the store busy for ten minutes.")

    @contextmanager
    def closed(self) -> Iterator[None]:
        """For a caller who is `alone`."""
        self._close()
        try:
            yield
        finally:
            self._open()

    @contextmanager
    def spare_room(self) -> Iterator[None]:
        has_room = self.free_bytes() >= Reserve.wanted(self.size_bytes()) and not self._failure
        if has_room or self._only_writer == threading.get_ident():
            yield
            return
        with self._spare_room_lock:
            self._only_writer = threading.get_ident()
            try:
                # A write that is under way must not get the room, or fail after this.
                with self._write_lock:
                    self.reserve.release()
                    with self.connect():
                        self._failure = None
                yield
            finally:
                self.reserve.fit(self.size_bytes())
                self._only_writer = None

    def keep_writable(self) -> None:
        if self.damage:
            raise StoreUnavailable(self.damage)
        if not self._spare_room_lock.acquire(blocking=False):
            return
        try:
            if self._failure:
                self._recover()
            self.reserve.fit(self.size_bytes())
        finally:
            self._spare_room_lock.release()

    def _recover(self) -> None:
        # A small write can fit on a full disk, and readiness would flap.
        try:
            with TemporaryFile(dir=self.path.parent) as probe:
                probe.write(bytes(_ROOM_TO_RECOVER))
        except OSError:
            raise StoreUnavailable(self._failure) from None
        with self.connect():
            self._failure = None
        log.info("The store takes writes again")

    def _reopen(self) -> None:
        with self._gate.closed(5) as alone:
            if self._must_reopen:
                if not alone:
                    raise StoreUnavailable("The store is recovering from a failed write.")
                self._close()
                self._open()

    def _open(self) -> None:
        self._is_open, self._must_reopen = False, True
        # What a crash left there may hold rows that have since been deleted.
        for scratch in (staging_folder(self.path), f"{self.path}.tmp"):
            shutil.rmtree(scratch, ignore_errors=True)
        try:
            if moving.is_under_way(self.path):
                self.reserve.release()
            moving.finish(self.path, self.memory_limit_mb)
            if found := log_damage(self.path):
                raise found
            self._connection = open_file(self.path, self.memory_limit_mb)
        except StoreUnavailable as error:
            self._failure = str(error)
            raise
        self.descriptor = os.open(self.path, os.O_RDWR)
        self._mark = LogMark(self.path, self.descriptor)
        self._is_open, self._must_reopen = True, False

    def _close(self) -> None:
        if self._is_open:
            self._is_open = False
            with suppress(duckdb.Error):
                self._connection.close()
            self._mark.close()
            os.close(self.descriptor)

    def _note_failure(self, error: BaseException) -> StoreUnavailable:
        problem = f"Cannot write to the store: {damage.first_line(error).rstrip('.')}."
        if damage.is_lack_of_room(error):
            problem += " Free some room, or set retention.days and run `ragmon prune`."
        if not self._failure:
            log.error(problem)
        self._failure = problem
        return StoreUnavailable(problem)

    def _note_damage(self, found: StoreDamaged) -> StoreDamaged:
        """Writes are refused from now on: a restore would lose them, and senders can keep them."""
        if not self.damage:
            with suppress(OSError):
                self._damage_flag.touch(0o600)
        self.damage = str(found)
        return found
