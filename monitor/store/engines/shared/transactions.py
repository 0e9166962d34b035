"""Transactions in Postgres, each of which knows the version of every table that it sees.

Whatever a replica keeps in memory is kept under such a version, so it is never read out of date.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from monitor.errors import StoreUnavailable
from monitor.store.engines.shared.postgres import LOCK_KEY, Connection, Postgres

_VERSIONS = """
    SELECT name, changed, shrunk, (extract(epoch FROM pg_postmaster_start_time()) * 1e6)::bigint
    FROM store_versions
"""
_ADVANCE = """
    INSERT INTO store_versions SELECT * FROM unnest(%s::text[], %s::bigint[], %s::bigint[])
    ON CONFLICT (name) DO UPDATE SET changed = excluded.changed, shrunk = excluded.shrunk
"""


class TableVersion(NamedTuple):
    changed: int = 0
    shrunk: int = 0
    """The last change that removed rows."""
    server: int = 0
    """After a failover, a version may not follow from the one before it."""


class Transaction:
    def __init__(self, connection: Connection, *, writes: bool) -> None:
        self.rows, self.writes = connection.rows, writes
        self.versions: dict[str, TableVersion] = {}
        self.changed: set[str] = set()
        self.read_whole: set[str] = set()
        self.own: dict[str, Any] = {}
        """What has been read of the tables that it changed, which no other may see."""

    def version(self, name: str) -> TableVersion:
        return self.versions.get(name, TableVersion())

    @property
    def latest(self) -> int:
        return max((version.changed for version in self.versions.values()), default=0)

    def advance(self, name: str, *, shrunk: bool = False) -> int:
        """Versions follow the clock, so that none is used twice after a rollback or a restore."""
        if not self.writes:
            raise RuntimeError(f"{name} was changed outside a transaction")
        old, new = self.version(name), max(self.latest + 1, time.time_ns() // 1000)
        self.versions[name] = old._replace(changed=new, shrunk=new if shrunk else old.shrunk)
        self.changed.add(name)
        return new

    def commit(self) -> None:
        names = sorted(self.changed)
        # Even with no name: it fails where an earlier statement has, and COMMIT would not.
        columns = [[self.versions[name][part] for name in names] for part in (0, 1)]
        self.rows(_ADVANCE, [names, *columns])
        self.rows("COMMIT")

    def read_versions(self, opening: str = "") -> None:
        found = self.rows(opening + _VERSIONS)
        self.versions = {name: TableVersion(*version) for name, *version in found}


class Transactions:
    def __init__(self, postgres: Postgres) -> None:
        self.latest = 0
        """The newest version that this replica has seen."""
        self._postgres = postgres
        self._thread = threading.local()
        self._one_writer = threading.Lock()

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        """The store as of one instant, or the transaction that the thread is in."""
        if current := getattr(self._thread, "current", None):
            yield current
            return
        with self._begun(writes=False) as transaction:
            transaction.read_versions("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;")
            yield transaction

    @contextmanager
    def writing(
        self, before_lock: Callable[[Transaction], object] | None = None
    ) -> Iterator[Transaction]:
        """Holds the lock that all replicas share. It is rolled back unless it is committed."""
        with self._begun(writes=True) as transaction:
            transaction.rows("BEGIN")
            if before_lock:
                before_lock(transaction)
            with self._one_writer:
                transaction.rows(f"SELECT pg_advisory_xact_lock({LOCK_KEY})::text", ["/write"])
                transaction.read_versions()
                yield transaction

    @contextmanager
    def _begun(self, *, writes: bool) -> Iterator[Transaction]:
        if getattr(self._thread, "current", None):
            raise RuntimeError("A transaction was begun inside another")
        with self._postgres.connection() as connection:
            self._thread.current = transaction = Transaction(connection, writes=writes)
            try:
                yield transaction
            finally:
                self._thread.current = None
                self.latest = max(self.latest, transaction.latest)
                if connection.in_transaction:
                    with suppress(StoreUnavailable):
                        connection.rows("ROLLBACK")
