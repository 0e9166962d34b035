"""What only a shared store has: replicas to count, and a lake to keep up."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from deltalake.fs import DeltaStorageHandler
from pyarrow.fs import FileType

from monitor.errors import StoreUnavailable
from monitor.store import Attendance, Unmoved
from monitor.store.engines.shared.postgres import LOCK_KEY, Postgres
from monitor.store.engines.shared.requests import SharedRequests
from monitor.store.engines.shared.transactions import Transactions

_HOLDERS = f"""
    SELECT count(*), count(*) FILTER (WHERE pid < pg_backend_pid()) FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND (classid::bigint << 32 | objid::bigint) = {LOCK_KEY}
"""


class Cluster:
    def __init__(
        self, postgres: Postgres, transactions: Transactions, requests: SharedRequests
    ) -> None:
        self.lake_is_up: bool | None = None
        """What `try_lake` last found."""
        self._postgres, self._transactions, self._requests = postgres, transactions, requests

    @contextmanager
    def attending(self, name: str) -> Iterator[None]:
        """Counts in `attendance` meanwhile. It is lost as a lease is, and any number can do it."""
        # The lease has Postgres end the connection once it falls silent.
        with self._postgres.lease(secrets.token_hex(8)), self._postgres.connection() as connection:
            connection.rows(f"SELECT pg_advisory_lock_shared({LOCK_KEY})::text", [f"/{name}"])
            try:
                yield
            finally:
                with suppress(StoreUnavailable):
                    connection.rows(f"SELECT pg_advisory_unlock_shared({LOCK_KEY})", [f"/{name}"])

    def attendance(self, name: str) -> Attendance:
        """It fails in a thread that has lost its leases."""
        with self._postgres.connection() as connection:
            return Attendance(*connection.rows(_HOLDERS, [f"/{name}"])[0])

    def unmoved(self) -> Unmoved:
        with self._transactions.reading() as transaction:
            entries = self._requests.state(transaction).entries
        since = datetime.fromtimestamp(entries[0].id / 1e6, UTC) if entries else None
        return Unmoved(len(entries), sum(entry.nbytes for entry in entries), since)

    def last_seq(self) -> int:
        """From the bounds that Postgres has, so it never waits for the object store."""
        with self._transactions.reading() as transaction:
            state = self._requests.state(transaction)
        stretches = [state.lake.bounds, *(entry.bounds for entry in state.entries)]
        return max((bounds[0][1] for bounds in stretches if bounds), default=0)

    def try_lake(self) -> str | None:
        """Why this process cannot read the version of the lake that Postgres names, or None."""
        with self._transactions.reading() as transaction:
            version = self._requests.state(transaction).lake.version
        lake, commit = self._requests.lake, f"_delta_log/{version:020}.json"
        try:
            with lake.reaching():
                [found] = DeltaStorageHandler(lake.url, lake.options).get_file_info([commit])
                if found.type != FileType.File:
                    raise FileNotFoundError(f"{commit} is not there")
        except StoreUnavailable as error:
            self.lake_is_up = False
            return str(error)
        self.lake_is_up = True
        return None
