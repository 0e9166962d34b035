"""Fills a shared store from a DuckDB file: an embedded store that moves, or a backup.

Until the two have been found equal, a table in Postgres keeps every other process out.
"""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pyarrow as pa
from psycopg.sql import Identifier

from monitor.errors import InputError, StoreInUse
from monitor.store import ALIVE, Copied, Restored
from monitor.store.database import Database
from monitor.store.engines.embedded import folder, restore
from monitor.store.engines.embedded.engine import EmbeddedEngine
from monitor.store.engines.embedded.file_tables import FileTables
from monitor.store.engines.shared import setup
from monitor.store.engines.shared.engine import SharedEngine
from monitor.store.engines.shared.shared_tables import SharedTables
from monitor.store.engines.shared.transactions import Transaction
from monitor.store.engines.transfer import Transfer


class Loader:
    def __init__(self, engine: SharedEngine, may_replace: bool, now: datetime) -> None:
        """The engine has not been set up."""
        self._engine, self._may_replace = engine, may_replace
        self._aside = f"replaced_{now:%Y%m%d_%H%M%S_%f}"
        self._tables = SharedTables(engine.transactions, engine.schema, engine.requests)

    def move(self, origin: Path, workshop: Path, memory_mb: int) -> Copied:
        if not folder.holds_store(origin):
            raise InputError(f"There is no embedded store in {origin}. Name its data folder.")
        with ExitStack() as held:
            try:
                held.enter_context(folder.owning(origin))
            except StoreInUse as busy:
                raise InputError(f"{busy} Stop the daemon before you move its store.") from None
            source = held.enter_context(restore.as_latest(origin, workshop, memory_mb))
            with self._engine.lease(setup.LOADING):
                return self._load(source)

    def restore(
        self,
        backup: Path,
        workshop: Path,
        memory_mb: int,
        carried: Sequence[str],
        amend: restore.Amend,
    ) -> Restored:
        with (
            restore.workshop(workshop, f"restore {backup}") as copy,
            restore.checked(backup, copy, memory_mb) as source,
            self._engine.lease(setup.LOADING),
        ):
            # First, so that no erasure or revocation can come after those that are carried over.
            if self._may_replace:
                self._begin()
            amend(Database(source), self._earlier(carried))
            copied = self._load(source)
        return Restored(copied.rows["requests"], None, True, copied.replaced_schema)

    def _load(self, source: EmbeddedEngine) -> Copied:
        engine = self._engine
        with source.connect() as cursor, closing(engine.schema.cursor()) as free:
            transfer = Transfer(FileTables(cursor), self._tables, engine.schema.tables, free)
            is_whole = self._holds_a_store() and setup.is_current(engine.postgres)
            # A run that was killed at its very end has left it so.
            if is_whole and (copied := transfer.found_done()):
                return copied
            self._begin()
            self._tables.upkeep.record_latest()
            copied = transfer.run()
        self._tables.upkeep.vacuum_at_once()
        copied = replace(copied, replaced_schema=self._replaced())
        with engine.transactions.writing() as transaction:
            transaction.rows(f"DROP TABLE {setup.LOADING}")
            transaction.commit()
        return copied

    def _holds_a_store(self) -> bool:
        postgres = self._engine.postgres
        return bool(setup.stored_version(postgres)) and not setup.is_loading(postgres)

    def _begin(self) -> None:
        engine = self._engine

        def make_room(transaction: Transaction) -> None:
            if not setup.is_loading(engine.postgres):
                aside = self._set_aside(transaction) if self._holds_a_store() else None
                setup.create_own(transaction, engine.requests.lake)
                transaction.rows(f"CREATE TABLE {setup.LOADING} (replaced text)")
                transaction.rows(f"INSERT INTO {setup.LOADING} VALUES (%s)", [aside])

        with engine.lease(setup.LEASE), engine.transactions.writing(make_room) as transaction:
            setup.bring_up(transaction, engine.schema, engine.requests.lake, first_rows=False)
            transaction.commit()

    def _set_aside(self, transaction: Transaction) -> str:
        if not self._may_replace:
            raise InputError(
                "The shared store already holds other data. Name an empty database and lake, or "
                "stop every replica and add --replace, which sets the present store aside."
            )
        if self._engine.cluster.attendance(ALIVE).present:
            raise InputError("Replicas are using the shared store. Stop them all first.")
        setup.refuse_newer(self._engine.postgres)
        transaction.rows(f"CREATE SCHEMA {self._aside}")
        own = {*setup.OWN_TABLES, *(one.stored_name for one in self._engine.schema.tables.values())}
        for name in own & setup.present_tables(transaction).keys():
            transaction.rows(f"ALTER TABLE {name} SET SCHEMA {self._aside}")
        return self._aside

    def _replaced(self) -> str | None:
        with self._engine.postgres.connection() as connection:
            name: str | None = connection.rows(f"SELECT replaced FROM {setup.LOADING}")[0][0]
        return name

    def _earlier(self, names: Sequence[str]) -> dict[str, pa.Table]:
        if not (setup.is_loading(self._engine.postgres) and (aside := self._replaced())):
            return {}
        with self._engine.transactions.reading() as transaction:
            transaction.rows(f"SET LOCAL search_path = {Identifier(aside).as_string()}")
            found = {name: list(self._tables.read(name)) for name in names}
        return {name: pa.concat_tables(pieces) for name, pieces in found.items() if pieces}
