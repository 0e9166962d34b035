"""The open database file: statements, transactions, and recovery from a failed write."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import duckdb
import pyarrow as pa

from monitor.errors import StoreUnavailable
from monitor.limits import MIB
from monitor.store.connection import connect

log = logging.getLogger(__name__)

Row = dict[str, Any]
Params = Mapping[str, Any] | Sequence[Any] | None
_Cursor = duckdb.DuckDBPyConnection

# After one of these the file's state is unknown: a commit that raised may still be durable.
_FAILED_WRITE = (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException)
_CALM_LOG_BYTES = 16 * MIB
_ROOM_TO_RECOVER = 8 * MIB


class Database:
    """Safe to share between threads. Statements inside `transaction()` commit together.

    Keyword arguments of the statement methods are Arrow tables that the SQL can name. The names
    last until the transaction ends, so none may be that of a stored table.
    """

    def __init__(self, path: Path, memory_limit_mb: int) -> None:
        self.path = path
        self.commits = 0
        """Rises with each write, so that a cache can tell when it is stale."""
        self.problem: str | None = None
        """Why a write failed. Writes are refused until `tend` finds room on the disk again."""
        self.memo: dict[str, Any] = {}
        """What one transaction leaves for the next, to save it a query. Emptied by a failure."""
        self._log_path = path.with_name(f"{path.name}.wal")
        self._tended_log_bytes = 0
        self._memory_limit_mb = memory_limit_mb
        self._connection = connect(path, memory_limit_mb)
        self._must_reopen = False
        self._open_cursors = 0
        self._gate = threading.Condition()
        self._write_lock = threading.RLock()
        self._thread = threading.local()
        self._leases: defaultdict[str, threading.RLock] = defaultdict(threading.RLock)

    def rows(self, sql: str, params: Params = None, **tables: pa.Table) -> list[Row]:
        with self._statement(tables) as cursor:
            found = cursor.execute(sql, params).fetchall()
            names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in found]

    def row(self, sql: str, params: Params = None, **tables: pa.Table) -> Row | None:
        return next(iter(self.rows(sql, params, **tables)), None)

    def column(self, sql: str, params: Params = None, **tables: pa.Table) -> list[Any]:
        with self._statement(tables) as cursor:
            return [row[0] for row in cursor.execute(sql, params).fetchall()]

    def value(self, sql: str, params: Params = None, **tables: pa.Table) -> Any:
        """The first value of the first row, or None where there is no row."""
        return next(iter(self.column(sql, params, **tables)), None)

    def arrow(self, sql: str, params: Params = None, **tables: pa.Table) -> pa.Table:
        with self._statement(tables) as cursor:
            return cursor.sql(sql, params=params).to_arrow_table()

    def execute(self, sql: str, params: Params = None, **tables: pa.Table) -> None:
        """Runs a write, in the caller's transaction or one of its own."""
        with self.transaction(), self._statement(tables) as cursor:
            cursor.execute(sql, params).fetchall()

    def insert(self, table: str, rows: pa.Table | Sequence[Mapping[str, Any]]) -> None:
        """Appends rows by column name. Columns that they leave out get their defaults."""
        if not len(rows):
            return
        if not isinstance(rows, pa.Table):
            types = self.arrow(f"FROM {table} LIMIT 0").schema
            rows = pa.Table.from_pylist(rows, pa.schema(map(types.field, rows[0])))
        self.execute(f"INSERT INTO {table} BY NAME FROM new_rows", new_rows=rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One writer at a time. A nested call joins the transaction that is under way."""
        if self._transaction:
            yield
            return
        if self.problem:
            raise StoreUnavailable(self.problem)
        with self._write_lock, self.session() as cursor:
            self._thread.transaction = cursor
            try:
                cursor.begin()
                yield
                # commit() returns normally after a failed statement, having rolled back.
                cursor.execute("SELECT 1").fetchall()
                cursor.commit()
            except BaseException:
                self.memo.clear()
                raise
            finally:
                self._thread.transaction = None
            self.commits += 1

    def lease(self, name: str) -> AbstractContextManager[object]:
        """Waits to be the only one, among all who use the store, doing the work of that name.

        The holder may take it again. Take it before a transaction, never inside one.
        """
        return self._leases[name]

    def tend(self) -> None:
        """Recovers from a failed write, and frees the log's memory once ingest is calm."""
        if self.problem:
            self._recover()
        previous, self._tended_log_bytes = self._tended_log_bytes, _size(self._log_path)
        growth = self._tended_log_bytes - previous
        if self._tended_log_bytes > _CALM_LOG_BYTES and 0 <= growth < _CALM_LOG_BYTES / 2:
            self.compact(merges=1)

    def compact(self, merges: int) -> bool:
        """Checkpoints, with up to `merges` merges a table to give back the room of deleted rows.

        False where a query that is under way still needs rows as they were.
        """
        with self._write_lock, self.session() as cursor:
            cursor.execute(f"SET max_vacuum_tasks = {merges}")
            try:
                cursor.execute("CHECKPOINT")
            except duckdb.TransactionException:
                return False
            finally:
                cursor.execute("SET max_vacuum_tasks = 0")
        return True

    def size_bytes(self) -> int:
        return _size(self.path) + _size(self._log_path)

    @contextmanager
    def session(self) -> Iterator[_Cursor]:
        """A cursor of its own, outside any transaction. Closing it rolls back what is open."""
        nested = getattr(self._thread, "sessions", 0)
        with self._gate:
            if self._must_reopen and not nested:
                self._reopen()
            cursor = self._connection.cursor()
            self._open_cursors += 1
        self._thread.sessions = nested + 1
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
            self._thread.sessions = nested
            with self._gate:
                self._open_cursors -= 1
                self._gate.notify_all()

    def close(self) -> None:
        with self._write_lock, suppress(*_FAILED_WRITE):
            self._connection.close()

    @property
    def _transaction(self) -> _Cursor | None:
        return getattr(self._thread, "transaction", None)

    @contextmanager
    def _statement(self, tables: Mapping[str, pa.Table]) -> Iterator[_Cursor]:
        if cursor := self._transaction:
            yield _with_tables(cursor, tables)
        else:
            with self.session() as cursor:
                yield _with_tables(cursor, tables)

    def _recover(self) -> None:
        # A small write can fit on a full disk, and readiness would flap.
        try:
            with TemporaryFile(dir=self.path.parent) as probe:
                probe.write(bytes(_ROOM_TO_RECOVER))
        except OSError:
            raise StoreUnavailable(self.problem) from None
        with self.session():
            self.problem = None
        log.info("The store takes writes again")

    def _reopen(self) -> None:
        if not self._gate.wait_for(lambda: not (self._must_reopen and self._open_cursors), 5):
            raise StoreUnavailable("The store is recovering from a failed write.")
        if self._must_reopen:
            with suppress(duckdb.Error):
                self._connection.close()
            self._connection = connect(self.path, self._memory_limit_mb)
            self._must_reopen = False

    def _unavailable(self, error: duckdb.Error) -> StoreUnavailable:
        problem = f"Cannot write to the store: {str(error).splitlines()[0]}"
        if not self.problem:
            log.error(problem)
        self.problem = problem
        return StoreUnavailable(problem)


def _with_tables(cursor: _Cursor, tables: Mapping[str, pa.Table]) -> _Cursor:
    for name, table in tables.items():
        cursor.register(name, table)
    return cursor


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
