"""Copies the open store, and reads a copy through before it is trusted."""

from contextlib import closing, suppress
from pathlib import Path

import duckdb

from monitor.errors import InputError, RagmonError
from monitor.store.connection import attach_statement
from monitor.store.database import Database
from monitor.store.migrate import refuse_newer, stored_version


def copy_to(db: Database, path: Path) -> int:
    """Everything as of one instant, while writes go on. Returns how many requests that is.

    `path` is in the staging folder.
    """
    with db.session() as cursor:
        try:
            cursor.execute(attach_statement(path, "backup"))
            cursor.execute("COPY FROM DATABASE ragmon TO backup")
            cursor.execute("CHECKPOINT backup")
            [(requests,)] = cursor.execute("SELECT count(*) FROM backup.request_log").fetchall()
        except duckdb.Error as error:
            # Said here, since a failure to write the copy is no failure of the store.
            raise RagmonError(f"The backup failed: {_first_line(error)}") from None
        finally:
            with suppress(duckdb.Error):
                cursor.execute("DETACH DATABASE IF EXISTS backup")
    return int(requests)


def prepare(path: Path, source: Path, memory_limit_mb: int) -> int:
    """Checks a copy of `source` and brings it up to date. Returns how many requests it holds."""
    with path.open("rb") as file:
        if file.read(12)[8:] != b"DUCK":
            raise InputError(f"{source} is not a ragmon backup. If it is compressed, unpack it.")
    try:
        with duckdb.connect(path, config={"memory_limit": f"{memory_limit_mb}MiB"}) as copy:
            if not stored_version(copy):
                raise InputError(f"{source} is a DuckDB file, but not a ragmon backup.")
            refuse_newer(copy, source)
            # Every block has a checksum, which is tested only when it is read.
            for (table,) in copy.execute("SELECT table_name FROM duckdb_tables()").fetchall():
                copy.table(table).aggregate("max(hash(COLUMNS(*)))").fetchall()
    except duckdb.Error as error:
        raise InputError(f"{source} is damaged or cut short: {_first_line(error)}") from None
    with closing(Database(path, memory_limit_mb)) as db:
        return int(db.value("SELECT count(*) FROM request_log"))


def _first_line(error: duckdb.Error) -> str:
    return str(error).splitlines()[0]
