"""Copies the open file, and reads a copy through before it takes the store's place."""

import glob
import shutil
import tempfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import duckdb

from monitor.errors import InputError, RagmonError, StoreInUse
from monitor.files import sync
from monitor.limits import MIB
from monitor.store import Backup, Restored
from monitor.store.engines.connection import attach_statement, open_file, staging_folder
from monitor.store.engines.folder import DATABASE_FILE, owning
from monitor.store.migrate import refuse_newer, stored_version
from monitor.text import readable_size

_ROOM_FOR_INGEST = 64 * MIB


def stage(cursor: duckdb.DuckDBPyConnection, database: Path, size_bytes: int) -> Backup:
    path = staging_folder(database) / "backup.duckdb"
    path.parent.mkdir(mode=0o700, exist_ok=True)
    _remove(path)
    needed, free = size_bytes + _ROOM_FOR_INGEST, shutil.disk_usage(path.parent).free
    if free < needed:
        raise RagmonError(
            f"A backup is first written in {path.parent}, which needs {readable_size(needed)} "
            f"and has {readable_size(free)} free."
        )
    try:
        requests = _copy(cursor, path)
    except BaseException:
        _remove(path)
        raise
    path.chmod(0o600)
    return Backup(path, requests, path.stat().st_size)


def _copy(cursor: duckdb.DuckDBPyConnection, path: Path) -> int:
    try:
        cursor.execute(attach_statement(path, "backup"))
        cursor.execute("COPY FROM DATABASE ragmon TO backup")
        cursor.execute("CHECKPOINT backup")
        return int(cursor.execute("SELECT count(*) FROM backup.request_log").fetchall()[0][0])
    except duckdb.Error as error:
        # Said here, since a failure to write the copy is no failure of the store.
        raise RagmonError(f"The backup failed: {_first_line(error)}") from None
    finally:
        with suppress(duckdb.Error):
            cursor.execute("DETACH DATABASE IF EXISTS backup")


def restore(
    folder: Path, memory_limit_mb: int, source: Path, replace: bool, now: datetime
) -> Restored:
    """Nothing in the data folder changes until all of the backup has been read without fault."""
    target = folder / DATABASE_FILE
    try:
        with owning(folder), tempfile.TemporaryDirectory(dir=folder) as scratch:
            if target.exists() and not replace:
                raise InputError(
                    f"{folder} already holds a store. Restore into another --data-dir, "
                    "or add --replace, which sets the present store aside."
                )
            copy = Path(scratch, DATABASE_FILE)
            # A store that was set aside may have its last writes in a log beside it.
            for original, duplicate in _with_logs(source, copy):
                duplicate.touch(0o600)
                with original.open("rb") as read, duplicate.open("wb") as written:
                    shutil.copyfileobj(read, written)
            requests = _prepare(copy, source, memory_limit_mb)
            sync(copy)
            replaced = _set_aside(target, now)
            copy.replace(target)
            sync(folder)
    except StoreInUse as busy:
        raise InputError(f"{busy} Stop the daemon before you restore.") from None
    except OSError as error:
        raise InputError(f"Cannot restore {source}: {error.strerror}.") from None
    return Restored(requests, replaced)


def _prepare(path: Path, source: Path, memory_limit_mb: int) -> int:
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
    with open_file(path, memory_limit_mb) as copy:
        return int(copy.execute("SELECT count(*) FROM request_log").fetchall()[0][0])


def _set_aside(target: Path, now: datetime) -> Path | None:
    """A log that was left behind would be replayed into the restored store."""
    kept = target.with_name(f"replaced-{now:%Y%m%dT%H%M%S.%f}.duckdb")
    for present, aside in _with_logs(target, kept):
        if present.exists():
            present.rename(aside)
    return kept if kept.exists() else None


def _with_logs(database: Path, other: Path) -> list[tuple[Path, Path]]:
    logs = [
        (log, Path(f"{other}{log.name.removeprefix(database.name)}")) for log in _logs(database)
    ]
    return [(database, other), *logs]


def _logs(database: Path) -> list[Path]:
    return list(database.parent.glob(f"{glob.escape(database.name)}.wal*"))


def _remove(database: Path) -> None:
    for path in (database, *_logs(database)):
        path.unlink(missing_ok=True)


def _first_line(error: duckdb.Error) -> str:
    return str(error).splitlines()[0]
