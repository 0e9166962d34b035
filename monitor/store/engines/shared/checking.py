"""Tries Postgres and the lake for what the store needs of them, and leaves nothing behind."""

import secrets
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import psycopg
import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Transaction
from deltalake.exceptions import CommitFailedError, TableNotFoundError
from deltalake.fs import DeltaStorageHandler
from pyarrow.fs import FileSelector

from monitor.errors import InputError
from monitor.store.engines.shared import setup
from monitor.store.engines.shared.lake import Lake
from monitor.store.engines.shared.postgres import Postgres
from monitor.store.engines.shared.schema import LARGE

_ANY_SCHEMA = pa.schema({"seq": pa.int64()})
_WRITERS, _ROUNDS = 4, 4
_ROLE = """
    SELECT current_user::text, current_database()::text, current_schema()::text,
        has_schema_privilege(current_schema(), 'CREATE'), current_setting('server_encoding'),
        split_part(current_setting('server_version'), ' ', 1)
"""
_TABLES = """
    SELECT tablename::text, pg_has_role(tableowner, 'USAGE') FROM pg_tables
    WHERE schemaname = current_schema()
"""


def check_postgres(url: str) -> str:
    with closing(Postgres(url)) as postgres, postgres.connection() as connection:
        with postgres.dial() as one, postgres.dial() as other:
            _refuse_shared_sessions(one, other)
        [(role, database, schema, may_create, encoding, version)] = connection.rows(_ROLE)
        is_own = dict(connection.rows(_TABLES))
    if not schema:
        raise InputError(
            f"The role {role} can use no schema of its search_path in {database}. Create the "
            f"schema, and GRANT USAGE, CREATE on it to {role}."
        )
    if not may_create:
        raise InputError(
            f"The role {role} cannot create tables in {database}. Make it the database's owner, "
            f"or run: GRANT CREATE ON SCHEMA {schema} TO {role}"
        )
    if encoding != "UTF8":
        raise InputError(f"The database {database} is in {encoding}. Create it with ENCODING UTF8.")
    setup.refuse_other_tables(is_own)
    if others := [name for name in (*setup.OWN_TABLES, *LARGE) if not is_own.get(name, True)]:
        raise InputError(
            f"The role {role} does not own the store's tables, such as {others[0]}, so it could "
            "not upgrade them or clear their files. Connect as their owner."
        )
    return f"version {version}, as {role} in {database}.{schema}"


def _refuse_shared_sessions(*lines: psycopg.Connection[Any]) -> None:
    def session_of(line: psycopg.Connection[Any]) -> object:
        return line.execute("SELECT pg_backend_pid()", prepare=False).fetchone()

    sessions = list(map(session_of, lines))
    if len(set(sessions)) < len(lines) or sessions != list(map(session_of, lines)):
        raise InputError(
            "store.postgres_url leads to a pooler in transaction mode, where leases would not "
            "hold. Connect to Postgres directly, or through a pooler in session mode."
        )


def check_lake(url: str, postgres_url: str | None) -> str:
    """With `postgres_url`, also that the two belong together."""
    lake, name = Lake(url, _ANY_SCHEMA), f"_ragmon_check_{secrets.token_hex(8)}"
    # A folder is not created by the attempt.
    place = url if "://" in url else next(p for p in (Path(url), *Path(url).parents) if p.exists())
    with lake.reaching():
        if "://" in url:
            _require_bucket(lake)
        _try_commits(f"{str(place).rstrip('/')}/{name}", lake)
    if postgres_url:
        _refuse_mismatch(lake, postgres_url)
    return f"{url} is writable, and honours conditional writes"


def _require_bucket(lake: Lake) -> None:
    """By a read, since some object stores create a missing one at the first write."""
    try:
        DeltaStorageHandler(lake.url, lake.options).get_file_info_selector(FileSelector("_none"))
    except FileNotFoundError as error:
        if "NoSuchBucket" in str(error):
            raise


def _try_commits(url: str, lake: Lake) -> None:
    """Writers race for the same version of a table. Each that is told it has won must have."""
    start = threading.Barrier(_WRITERS)

    def commit(table: DeltaTable) -> bool:
        mark = CommitProperties(app_transactions=[Transaction(secrets.token_hex(8), 1)])
        start.wait()
        with suppress(CommitFailedError):
            table.create_write_transaction([], "append", _ANY_SCHEMA, commit_properties=mark)
            return True
        return False

    DeltaTable.create(url, _ANY_SCHEMA, storage_options=lake.options)
    try:
        won = 0
        with ThreadPoolExecutor(_WRITERS) as pool:
            for _ in range(_ROUNDS):
                tables = [DeltaTable(url, storage_options=lake.options) for _ in range(_WRITERS)]
                won += sum(pool.map(commit, tables))
        kept = DeltaTable(url, storage_options=lake.options).version()
    finally:
        _delete(url, lake)
    if kept < won:
        raise InputError(
            f"The object store at {lake.url} ignores conditional writes (If-None-Match): of {won} "
            f"commits that it accepted, it kept {kept}. Upgrade it, or use one that honours them."
        )


def _delete(url: str, lake: Lake) -> None:
    if "://" in url:
        storage = DeltaStorageHandler(url, lake.options)
        for one in storage.get_file_info_selector(FileSelector("", recursive=True)):
            if one.is_file:
                storage.delete_file(one.path)
    else:
        shutil.rmtree(url)


def _refuse_mismatch(lake: Lake, postgres_url: str) -> None:
    with closing(Postgres(postgres_url)) as postgres, postgres.connection() as connection:
        is_new = not setup.stored_version(postgres)
        table_id = None if is_new else connection.rows("SELECT table_id FROM request_lake")[0][0]
    with lake.reaching():
        try:
            if "://" not in lake.url and not Path(lake.url).exists():
                raise TableNotFoundError
            table = lake.open(table_id)
        except TableNotFoundError:
            if is_new:
                return
            raise InputError(
                f"There is no Delta table at {lake.url}, though the Postgres database belongs "
                "with one. Check store.lake_url."
            ) from None
        if is_new:
            setup.refuse_used_lake(table, lake)
