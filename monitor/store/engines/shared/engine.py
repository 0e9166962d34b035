"""The engine of a store that any number of equal replicas share."""

import logging
import secrets
import shutil
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, cast

import pyarrow as pa

from monitor.errors import StoreUnavailable
from monitor.store import Narrowing
from monitor.store.engines.embedded import file_tables
from monitor.store.engines.engine import Cursor, insert_by_name, refuse_if
from monitor.store.engines.shared import lake_upkeep, purging, setup
from monitor.store.engines.shared.cluster import Cluster
from monitor.store.engines.shared.lake_upkeep import LakeUpkeep
from monitor.store.engines.shared.postgres import Postgres
from monitor.store.engines.shared.requests import SharedRequests
from monitor.store.engines.shared.schema import REQUESTS, LocalSchema
from monitor.store.engines.shared.shared_tables import SharedTables
from monitor.store.engines.shared.snapshot import SharedSnapshot
from monitor.store.engines.shared.state_tables import StateTables
from monitor.store.engines.shared.statements import SharedCursor
from monitor.store.engines.shared.transactions import Transaction, Transactions
from monitor.store.engines.transfer import Transfer
from monitor.store.snapshot import Snapshot
from monitor.store.traffic.text_lookup import define_text_lookup

log = logging.getLogger(__name__)

_UPLOAD = "upload"
_LARGE_BATCH = 1_000
# A backup reads rows as they were when it began, and compaction does away with those.
_OLD_ROWS = "old rows"


class _Narrowings(threading.local):
    def __init__(self) -> None:
        self.by_table: dict[str, Narrowing] = {}


class SharedEngine:
    """Each statement asks Postgres what has changed, so a replica has no state of its own."""

    is_shared = True
    damage: str | None = None

    def __init__(self, postgres_url: str, lake_url: str, scratch: Path, memory_mb: int) -> None:
        """It connects to nothing yet."""
        self._address = postgres_url, lake_url, scratch
        self._memory_mb = memory_mb
        self._narrowings = _Narrowings()
        self._has_written = False
        # The next large batch fetches their changes before it takes the lock.
        self._read_by_last_batch: set[str] = set()
        with ExitStack() as opened:
            self.postgres = Postgres(postgres_url)
            opened.callback(self.postgres.close)
            self.schema = LocalSchema(scratch, memory_mb)
            opened.callback(self.schema.duckdb.close)
            self.transactions = Transactions(self.postgres)
            self.requests = SharedRequests(lake_url, self.schema.tables[REQUESTS].schema)
            self._state = StateTables(self.schema)
            self._upkeep = LakeUpkeep(self.transactions, self.requests)
            self.cluster = Cluster(self.postgres, self.transactions, self.requests)
            define_text_lookup(self.schema.duckdb, self._texts)
            self._opened = opened.pop_all()

    def set_up(self) -> None:
        setup.set_up(self.postgres, self.transactions, self.schema, self.requests.lake)

    @property
    def problem(self) -> str | None:
        return self.postgres.problem

    @property
    def changes_seen(self) -> int:
        return self.transactions.latest

    @contextmanager
    def connect(self) -> Iterator[SharedCursor]:
        with self.transactions.reading() as transaction:
            narrowings = self._narrowings.by_table
            cursor = SharedCursor(transaction, self.schema, self._state, self.requests, narrowings)
            with cursor.duckdb, cursor.explaining():
                yield cursor

    @contextmanager
    def write_lock(self, arriving: pa.Table | None = None) -> Iterator[None]:
        def upload(transaction: Transaction) -> None:
            if arriving:
                transaction.own[_UPLOAD] = self.requests.tail.upload(transaction, arriving)

        if arriving and len(arriving) >= _LARGE_BATCH:
            with self.transactions.reading() as transaction:
                self._state.refresh(transaction, self._read_by_last_batch)
        with self.transactions.writing(upload) as transaction:
            yield
        if REQUESTS in transaction.changed:
            self._read_by_last_batch = transaction.read_whole
            self._has_written = True
            # With no daemon, or one that cannot keep up, a writer makes room for itself.
            if (seen := self.requests.last_seen) and lake_upkeep.is_long(seen.entries, times=3):
                with suppress(StoreUnavailable):
                    self._move_what_is_due()

    def insert(self, cursor: Cursor, table: str, rows: pa.Table) -> None:
        if table != REQUESTS:
            insert_by_name(cursor, table, rows)
            return
        transaction, tail = cast(SharedCursor, cursor).transaction, self.requests.tail
        ready = transaction.own.get(_UPLOAD)
        is_ready = ready and ready.holds(rows)
        upload = transaction.own.pop(_UPLOAD) if is_ready else tail.upload(transaction, rows)
        tail.add(transaction, upload, rows)

    def commit(self, cursor: Cursor) -> None:
        shared = cast(SharedCursor, cursor)
        if unused := shared.transaction.own.get(_UPLOAD):
            self.requests.tail.discard(shared.transaction, [unused.id])
        shared.commit()

    @contextmanager
    def narrowed(self, table: str, only: Narrowing) -> Iterator[None]:
        by_table = self._narrowings.by_table
        wider = by_table.get(table, {})
        by_table[table] = {**wider, **only}
        try:
            yield
        finally:
            by_table[table] = wider

    def version_of(self, key: str) -> object:
        with self.transactions.reading() as transaction:
            return transaction.version(f"cached {key}")[:1]

    def announce(self, key: str) -> None:
        with self.transactions.reading() as transaction:
            transaction.advance(f"cached {key}")

    def lease(self, name: str, *, wait: bool = True) -> AbstractContextManager[bool]:
        return self.postgres.lease(name, wait=wait)

    def upkeep(self) -> None:
        self._move_what_is_due()

    def flush(self, stopping: threading.Event) -> None:
        """Moves to the lake all that is stored by now."""
        with self.lease(lake_upkeep.LEASE):
            with self.transactions.reading() as transaction:
                until = transaction.version(REQUESTS).changed
            while (through := self._upkeep.move()) and through < until:
                refuse_if(stopping)

    def compact(self, stopping: threading.Event) -> None:
        with self.lease(_OLD_ROWS), self.lease(lake_upkeep.LEASE):
            # It would pass over the tables that it does not know.
            setup.refuse_newer(self.postgres)
            self.flush(stopping)
            self._upkeep.record_latest()
            purging.wait_for_earlier_readers(self.postgres, stopping)
            self._upkeep.vacuum_at_once()
            purging.rewrite_tables(self.postgres, self.transactions, self.schema, stopping)

    def spare_room(self) -> AbstractContextManager[None]:
        return nullcontext()

    def verify(self, stopping: threading.Event) -> None:
        """Postgres and the object store guard their own bytes. This finds files that are gone."""
        with self.transactions.reading() as transaction:
            lake = self.requests.state(transaction).lake
            self.requests.lake.verify(lake.table_id, lake.version)

    def back_up(self, out: BinaryIO, stopping: threading.Event) -> int:
        path = Path(f"{self._address[2]}-{secrets.token_hex(4)}.duckdb")
        source = SharedTables(self.transactions, self.schema, self.requests)
        with (
            self.lease(_OLD_ROWS),
            file_tables.filling(path, self._memory_mb) as (target, file),
            self.transactions.reading(),
            self.schema.cursor() as cursor,
        ):
            setup.refuse_newer(self.postgres)
            copied = Transfer(source, target, self.schema.tables, cursor, stopping).run()
        with file:
            shutil.copyfileobj(file, out)
        return copied.rows["requests"]

    def take_snapshot(self, seconds: float) -> Snapshot:
        return SharedSnapshot(*self._address)

    def release_snapshot(self, snapshot: Snapshot) -> None:
        """It ends with the process that reads it."""

    def set_aside(self) -> list[Path]:
        return []

    def size_bytes(self) -> int:
        sql = """
            SELECT (SELECT nbytes FROM request_lake) + sum(pg_total_relation_size(oid))::bigint
            FROM pg_class WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r'
        """
        with self.postgres.connection() as connection:
            return int(connection.rows(sql)[0][0])

    def close(self) -> None:
        """What a command has stored is in the lake when it ends, though no daemon runs."""
        with self._opened, suppress(StoreUnavailable):
            if self._has_written:
                with self.lease(lake_upkeep.LEASE, wait=False) as taken:
                    if taken:
                        self.flush(threading.Event())

    def _move_what_is_due(self) -> None:
        def is_due() -> bool:
            with self.transactions.reading() as transaction:
                return lake_upkeep.is_due(self.requests.state(transaction).entries)

        if is_due():
            with self.lease(lake_upkeep.LEASE, wait=False) as taken:
                if taken and self._upkeep.move():
                    purging.reuse_room_of_tail(self.postgres)
                    self._upkeep.tidy()

    def _texts(self, hashes: pa.Array) -> pa.Table:
        table = self.schema.tables["passage_texts_padded"]
        with self.transactions.reading() as transaction:
            found = self._state.some(transaction, table, table.schema.names, {"text_hash": hashes})
            return pa.concat_tables([table.schema.empty_table(), *found])
