"""The open store: statements, transactions and a cache, on any engine."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from monitor.errors import StoreDamaged, StoreUnavailable
from monitor.store.engines.engine import Cursor, Engine, Params

T = TypeVar("T")
Row = dict[str, Any]
USERS_TEXT = "users' text"
"""The key in `cached` for what quotes requests. It is dropped whenever any are deleted."""


class Database:
    """Safe to share between threads. Statements inside `transaction()` commit together.

    Keyword arguments of the statement methods are Arrow tables that the SQL can name. The names
    last until the transaction ends, so none may be that of a stored table.
    """

    def __init__(self, engine: Engine, folder: Path | None = None) -> None:
        self.folder = folder
        """For temporary files."""
        self.is_shared, self.cluster = engine.is_shared, engine.cluster
        self.objection: Callable[[], str | None] = lambda: None
        """Why this process must not write. It is asked again as each transaction begins."""
        self.session, self.lease = engine.connect, engine.lease
        self.back_up, self.size_bytes = engine.back_up, engine.size_bytes
        self.spare_room, self.verify = engine.spare_room, engine.verify
        self.set_aside = engine.set_aside
        self.take_snapshot, self.release_snapshot = engine.take_snapshot, engine.release_snapshot
        self._engine = engine
        self._thread = threading.local()
        self._cache: dict[str, tuple[object, list[Any]]] = {}
        self._checked_at: dict[str, float] = {}
        self._kept_until: dict[str, float] = {}
        self._commits = 0

    @property
    def commits(self) -> int:
        """Rises with each that is known of: a hint that figures are worth reading again soon."""
        return self._commits + self._engine.changes_seen

    @property
    def problem(self) -> str | None:
        return self._engine.problem or self.objection()

    @property
    def damage(self) -> str | None:
        return self._engine.damage

    def rows(self, sql: str, params: Params = None, **tables: pa.Table) -> list[Row]:
        with self._statement(tables) as cursor:
            result = cursor.execute(sql, params)
            found, names = result.fetchall(), [column[0] for column in result.description]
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
        with self.transaction(), self._statement({}) as cursor:
            self._engine.insert(cursor, table, rows)

    def narrowed(self, table: str, **only: Any) -> AbstractContextManager[None]:
        """Says that the statements inside need no other rows of a large table than these, so
        that a shared store need fetch no more. They must give the same result without it."""
        return self._engine.narrowed(table, only)

    @property
    def in_transaction(self) -> bool:
        return self._transaction is not None

    @contextmanager
    def transaction(self, arriving: pa.Table | None = None) -> Iterator[None]:
        """One writer at a time. A nested call joins the transaction that is under way.

        `arriving` are requests that it is likely to add, which can be sent ahead of the lock.
        """
        if self._transaction:
            yield
            return
        self._refuse_if_unwritable()
        with self._engine.write_lock(arriving), self.session() as cursor:
            self._thread.transaction, self._thread.has_raised = cursor, False
            stale: dict[str, bool] = {}
            self._thread.stale = stale
            committed = False
            try:
                self._refuse_if_unwritable()
                cursor.begin()
                yield
                if self._thread.has_raised:
                    # This fails if DuckDB has rolled back, where its commit would return normally.
                    cursor.execute("SELECT 1").fetchall()
                self._engine.commit(cursor)
                committed = True
            finally:
                self._thread.transaction = None
                for key, even_if_committed in stale.items():
                    if even_if_committed or not committed:
                        self._cache.pop(key, None)
            self._commits += 1

    def upkeep(self) -> None:
        """Called every few seconds."""
        for key, until in list(self._kept_until.items()):
            if until < time.monotonic():
                self._kept_until.pop(key, None)
                self._cache.pop(key, None)
        self._engine.upkeep()

    def request_compaction(self) -> None:
        """Call it inside a transaction that deletes what must leave no trace, so that a crash
        cannot make the store forget to `compact`."""
        with self.transaction():
            self.execute("INSERT INTO compaction_requests DEFAULT VALUES")
            self.invalidate(USERS_TEXT)

    def compaction_requested_at(self) -> datetime | None:
        """The time of the latest request that is still open."""
        at: datetime | None = self.value("SELECT max(requested_at) FROM compaction_requests")
        return at

    def compact(self, stopping: threading.Event | None = None) -> None:
        """Frees the room of deleted rows, and leaves no byte of them in the store's files.

        It takes time in proportion to the whole store. Call it outside any transaction.
        """
        self._cache.pop(USERS_TEXT, None)
        met = self.arrow("SELECT id FROM compaction_requests")
        with self.spare_room():
            self._engine.compact(stopping or threading.Event())
            if len(met):
                sql = "DELETE FROM compaction_requests WHERE id IN (SELECT id::UUID FROM met)"
                self.execute(sql, met=met)

    def cached(self, key: str, read: Callable[[], T], seconds: float | None = None) -> T:
        """What `read` gave, until any process calls `invalidate`, a transaction that used it
        fails, or `upkeep` finds it older than `seconds`."""
        if self._transaction:
            self._thread.stale.setdefault(key, False)
        # A slot that is dropped while `read` runs takes the outdated value with it.
        asked_at, version = time.monotonic(), self._engine.version_of(key)
        slot: list[T]
        known, slot = self._cache.setdefault(key, (version, []))
        if known != version:
            known, slot = self._cache[key] = version, []
        if not slot:
            slot.append(read())
            if seconds is not None:
                self._kept_until[key] = asked_at + seconds
        self._checked_at[key] = asked_at
        return slot[0]

    def cached_lately(self, key: str, seconds: float) -> Any:
        """What `cached` gave within that time, else None. It never waits, so it may miss what
        another process has changed since."""
        checked_at, slot = self._checked_at.get(key, -math.inf), self._cache.get(key, (None, []))[1]
        is_recent = not self.is_shared or time.monotonic() - checked_at < seconds
        return slot[0] if slot and is_recent else None

    def invalidate(self, key: str) -> None:
        """Call it inside the transaction that changes what is cached."""
        self._cache.pop(key, None)
        self._thread.stale[key] = True
        self._engine.announce(key)

    def changed_in_place(self, key: str) -> None:
        """As `invalidate`, where the transaction has already put the cached value right."""
        self._engine.announce(key)

    def _refuse_if_unwritable(self) -> None:
        if problem := self.problem:
            raise StoreDamaged(problem) if self.damage else StoreUnavailable(problem)

    @property
    def _transaction(self) -> Cursor | None:
        return getattr(self._thread, "transaction", None)

    @contextmanager
    def _statement(self, tables: Mapping[str, pa.Table]) -> Iterator[Cursor]:
        if cursor := self._transaction:
            try:
                yield _with_tables(cursor, tables)
            except BaseException:
                self._thread.has_raised = True
                raise
        else:
            with self.session() as cursor:
                yield _with_tables(cursor, tables)


def _with_tables(cursor: Cursor, tables: Mapping[str, pa.Table]) -> Cursor:
    for name, table in tables.items():
        cursor.register(name, table)
    return cursor
