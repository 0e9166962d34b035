"""Clears Postgres's files of the rows that were deleted from them."""

import threading
import time

from psycopg.errors import LockNotAvailable

from monitor.errors import StoreUnavailable
from monitor.store.engines.engine import refuse_if
from monitor.store.engines.shared.postgres import APPLICATION, Postgres
from monitor.store.engines.shared.schema import REQUESTS, LocalSchema
from monitor.store.engines.shared.transactions import Transactions

_PURGED = "purged"
_PATIENCE_SECONDS, _LONGEST_PAUSE_SECONDS = 120, 8
_EARLIER = """
    SELECT count(*) FROM pg_stat_activity
    WHERE application_name = %s AND datname = current_database() AND xact_start < %s
        AND backend_xmin IS NOT NULL AND pid <> pg_backend_pid()
"""
# A rewrite keeps the rows that were deleted after the oldest transaction that it had to spare.
_SPARED_NONE = (
    "SELECT age(relfrozenxid) < age(%s::text::xid) FROM pg_class WHERE oid = %s::regclass"
)


def wait_for_earlier_readers(postgres: Postgres, stopping: threading.Event) -> None:
    """They may still read the old rows and files. One that takes too long fails instead."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with postgres.connection() as connection:
        [(now,)] = connection.rows("SELECT clock_timestamp()")
        while connection.rows(_EARLIER, [APPLICATION, now])[0][0] and time.monotonic() < deadline:
            refuse_if(stopping)
            time.sleep(0.05)


def reuse_room_of_tail(postgres: Postgres) -> None:
    """Every request passes through it, which is far more than autovacuum keeps up with."""
    with postgres.connection() as connection:
        connection.rows("VACUUM (SKIP_LOCKED, TRUNCATE false) request_parts, request_tail")


def rewrite_tables(
    postgres: Postgres, transactions: Transactions, schema: LocalSchema, stopping: threading.Event
) -> None:
    """Those that have lost rows since they were last rewritten."""
    with transactions.writing() as transaction:
        [(after_deletions,)] = transaction.rows("SELECT pg_current_xact_id()::xid::text")
        versions = {name: transaction.version(name).shrunk for name in schema.tables}
        due = [n for n, at in versions.items() if at > transaction.version(f"{_PURGED} {n}").shrunk]
    for name in due:
        stored = "request_parts" if name == REQUESTS else schema.tables[name].stored_name
        _rewrite(postgres, stored, after_deletions, stopping)
    with transactions.writing() as transaction:
        for name in due:
            transaction.advance(key := f"{_PURGED} {name}")
            transaction.versions[key] = transaction.versions[key]._replace(shrunk=versions[name])
        transaction.commit()


def _rewrite(postgres: Postgres, table: str, after: str, stopping: threading.Event) -> None:
    deadline, pause = time.monotonic() + _PATIENCE_SECONDS, 0.5
    with postgres.connection() as connection:
        # Everyone else queues behind a lock that is waited for, so it is asked for briefly.
        connection.rows("SET lock_timeout = '500ms'")
        try:
            while True:
                refuse_if(stopping)
                try:
                    connection.rows(f"VACUUM FULL {table}")
                    if connection.rows(_SPARED_NONE, [after, table])[0][0]:
                        return
                    if time.monotonic() > deadline:
                        raise StoreUnavailable(
                            f"Postgres still keeps deleted rows of {table}: an old transaction, "
                            "such as pg_dump's or a standby's, needs them, or this role does not "
                            "own the table. Try again once that has ended."
                        )
                    pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
                except StoreUnavailable as error:
                    if not isinstance(error.__cause__, LockNotAvailable):
                        raise
                    if time.monotonic() > deadline:
                        raise
                time.sleep(pause)
        finally:
            connection.rows("SET lock_timeout = 0")
