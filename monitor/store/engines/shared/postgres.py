"""Connections to Postgres, and the locks that they hold.

A thread uses one connection for its leases and its transactions. Postgres ends a connection that
holds either and falls silent, so a frozen replica loses its locks and its right to write together.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import DiskFull, ReadOnlySqlTransaction
from psycopg.pq import TransactionStatus

from monitor.errors import InputError, StoreUnavailable

SILENT_SECONDS = 8
"""After this long without a word from a replica, its work passes to the others."""

APPLICATION = "ragmon"
LOCK_KEY = "hashtextextended(current_schema() || '/' || %s, 0)"

OLDEST_VERSION = 14
"""The first that can end a silent session."""

_ADVICE = {
    "password": "Check the user and password in store.postgres_url.",
    "read-only": "It is a standby, or read-only. Name the primary in store.postgres_url.",
}
_MOST_IDLE = 8
_CLIENT_DEFAULTS = {
    "connect_timeout": 5,
    # Of several hosts it takes the primary.
    "target_session_attrs": "read-write",
    "keepalives_idle": SILENT_SECONDS,
    "keepalives_interval": 2,
    "tcp_user_timeout": 2 * SILENT_SECONDS * 1000,
}
_SETUP = f"""
    SET application_name = '{APPLICATION}'; SET TimeZone = 'UTC'; SET DateStyle = 'ISO';
    SET client_encoding = 'UTF8'; SET bytea_output = 'hex'; SET extra_float_digits = 1;
    SET statement_timeout = 0; SET lock_timeout = 0; SET jit = off;
    SET default_transaction_isolation = 'read committed'; SET idle_session_timeout = 0;
    SET idle_in_transaction_session_timeout = '{SILENT_SECONDS}s';
    SET tcp_user_timeout = '{SILENT_SECONDS}s';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
"""
# For a second at a time: while a statement waits, Postgres keeps every row that is deleted.
_QUEUE = """
    DO $$ BEGIN
        SET LOCAL lock_timeout = '1s';
        PERFORM pg_advisory_xact_lock('{key}'::bigint);
    EXCEPTION WHEN lock_not_available THEN
    END $$;
    SELECT pg_try_advisory_lock('{key}'::bigint)
"""
# A new table, since an old one can have room inside while the disk has none.
_TRIAL_WRITE = """
    BEGIN;
    DO $$ BEGIN EXECUTE format(
        'CREATE UNLOGGED TABLE trial_%s AS SELECT generate_series(1, 100000)', pg_backend_pid()
    ); END $$;
    ROLLBACK
"""


class Connection:
    """One thread's, though DuckDB's threads read through it while that thread waits for them."""

    def __init__(self, server: "Postgres") -> None:
        self.leases = 0
        self.is_unused = False
        """Whether it has just come from the pool, so that nothing is lost by connecting again."""
        self._server, self._line, self._busy = server, server.dial(), threading.Lock()

    def rows(self, sql: str, params: Sequence[Any] | None = None) -> list[tuple[Any, ...]]:
        """Without parameters it may be several statements, and the rows are those of the last."""
        with self._busy:
            was_unused, self.is_unused = self.is_unused, False
            try:
                return self._rows(sql, params)
            except StoreUnavailable:
                if not (was_unused and self._line.closed):
                    raise
            self._line = self._server.dial()
            return self._rows(sql, params)

    def keep_alive(self) -> None:
        if self._busy.acquire(blocking=False):
            with suppress(psycopg.Error):
                self._line.execute("SELECT")
            self._busy.release()

    @property
    def in_transaction(self) -> bool:
        return self._line.info.transaction_status != TransactionStatus.IDLE

    def close(self) -> None:
        with self._busy:
            self._line.close()

    def _rows(self, sql: str, params: Sequence[Any] | None) -> list[tuple[Any, ...]]:
        try:
            cursor = self._line.execute(sql, params, binary=params is not None)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.description else []
        except psycopg.Error as error:
            if isinstance(error, DiskFull | ReadOnlySqlTransaction):
                self._server.refused_write = str(_unavailable(error))
            raise _unavailable(error) from error


class Postgres:
    def __init__(self, url: str) -> None:
        try:
            self._parameters: dict[str, Any] = _CLIENT_DEFAULTS | conninfo_to_dict(url)
        except psycopg.Error:
            # Its message would quote the password.
            raise InputError("store.postgres_url is not a Postgres connection URL.") from None
        # A part of the password would be taken for one of these, and errors quote them.
        host, port, name = (
            str(self._parameters.get(key, "")) for key in ("host", "port", "dbname")
        )
        if "@" in host[1:] + name or port.strip("0123456789,"):
            raise InputError(
                "store.postgres_url has an unusable host or port. In a password, write @ as %40 "
                "and / as %2F."
            )
        self.refused_write: str | None = None
        """Why it takes connections but no writes."""
        self._unreachable: str | None = None
        self._idle: list[Connection] = []
        self._in_use: set[Connection] = set()
        self._thread = threading.local()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_alive, name="postgres", daemon=True).start()

    @property
    def problem(self) -> str | None:
        return self._unreachable or self.refused_write

    def dial(self) -> psycopg.Connection[Any]:
        try:
            line = psycopg.connect(**self._parameters, autocommit=True)
            if (version := line.info.server_version // 10_000) < OLDEST_VERSION:
                line.close()
                raise InputError(
                    f"Postgres is version {version}. Upgrade to {OLDEST_VERSION} or later."
                )
            line.execute(_SETUP)
        except psycopg.Error as error:
            self._unreachable = str(_unavailable(error))
            raise StoreUnavailable(self._unreachable) from error
        self._unreachable = None
        return line

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        if held := getattr(self._thread, "connection", None):
            yield held
            return
        try:
            connection = self._idle.pop()
            connection.is_unused = True
        except IndexError:
            connection = Connection(self)
        self._thread.connection = connection
        self._in_use.add(connection)
        try:
            yield connection
        finally:
            self._thread.connection = None
            self._in_use.discard(connection)
            clean = not (connection.in_transaction or connection.leases or self._closed.is_set())
            if clean and len(self._idle) < _MOST_IDLE:
                self._idle.append(connection)
            else:
                connection.close()

    @contextmanager
    def lease(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        silence = "set_config('idle_session_timeout', %s, false)"
        with self.connection() as connection:
            connection.leases += 1
            taken = False
            try:
                sql = f"SELECT pg_try_advisory_lock(key), key, {silence} FROM {LOCK_KEY} key"
                [(taken, key, _)] = connection.rows(sql, [f"{SILENT_SECONDS}s", name])
                while wait and not taken:
                    [(taken,)] = connection.rows(_QUEUE.format(key=key))
                yield taken
            finally:
                # Where this fails the connection is closed, which releases it too.
                with suppress(StoreUnavailable):
                    sql = f"SELECT CASE WHEN %s THEN pg_advisory_unlock({LOCK_KEY}) END, {silence}"
                    others = f"{SILENT_SECONDS}s" if connection.leases > 1 else "0"
                    connection.rows(sql, [taken, name, others])
                    connection.leases -= 1

    def close(self) -> None:
        self._closed.set()
        self._close_idle()

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _keep_alive(self) -> None:
        while not self._closed.wait(SILENT_SECONDS / 4):
            for connection in self._in_use.copy():
                connection.keep_alive()
            if self.problem:
                # Writes are refused meanwhile, so nothing else would find that it has passed.
                with suppress(StoreUnavailable, psycopg.Error), self.dial() as line:
                    if self.refused_write:
                        line.execute(_TRIAL_WRITE)
                        # They may lead to a server that is no longer the primary.
                        self._close_idle()
                        self.refused_write = None


def _unavailable(error: psycopg.Error) -> StoreUnavailable:
    reason = str(error).strip().partition("\n")[0].rstrip(".")
    is_at_connecting = reason.startswith("connection")
    advice = [text for sign, text in _ADVICE.items() if is_at_connecting and sign in reason]
    return StoreUnavailable(" ".join([f"Cannot use Postgres: {reason}.", *advice]))
