"""Puts a backup, or what is left of a damaged store, in the store's place.

Nothing else in the data folder changes until the new store has been checked and is ready.
"""

import shutil
import tarfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from io import BufferedReader
from pathlib import Path
from typing import IO

import duckdb
import pyarrow as pa

from monitor.errors import InputError, StoreDamaged, StoreInUse, StoreUnavailable
from monitor.store import Repaired, Restored
from monitor.store.database import Database
from monitor.store.engines import catalog
from monitor.store.engines.embedded import damage, moving, salvage
from monitor.store.engines.embedded.connection import connect, quoted, staging_folder
from monitor.store.engines.embedded.engine import EmbeddedEngine
from monitor.store.engines.embedded.folder import DATABASE_FILE, PARTS, install, owning
from monitor.store.migrate import latest_version, refuse_newer, stored_version

Amend = Callable[[Database, dict[str, pa.Table]], None]


def restore(
    folder: Path,
    memory_limit_mb: int,
    source: Path,
    replace: bool,
    now: datetime,
    carried: Sequence[str],
    amend: Amend,
) -> Restored:
    target = folder / DATABASE_FILE
    with workshop(folder, f"restore {source}") as copy:
        if target.exists() and not replace:
            raise InputError(
                f"{folder} already holds a store. Restore into another --data-dir, "
                "or add --replace, which sets the present store aside."
            )
        with checked(source, copy, memory_limit_mb) as engine:
            earlier, whole = _read_tables(target, copy.parent, memory_limit_mb, carried)
            amend(db := Database(engine), earlier)
            requests = db.value("SELECT count(*) FROM request_log")
            engine.checkpoint()
        return Restored(requests, install(copy, folder, now), carried_over=whole)


@contextmanager
def checked(source: Path, copy: Path, memory_limit_mb: int) -> Iterator[EmbeddedEngine]:
    """A copy of the backup, brought up to the latest schema."""
    try:
        _unpack(source, copy)
        _refuse_others(copy, source, memory_limit_mb)
        with closing(EmbeddedEngine(copy, memory_limit_mb)) as engine:
            engine.verify(threading.Event())
            yield engine
    except (StoreDamaged, tarfile.TarError) as error:
        cause = error.what if isinstance(error, StoreDamaged) else str(error)
        cause = cause.replace(str(copy), source.name)
        raise InputError(
            f"{source} is damaged or cut short: {cause}. Nothing was changed. Try another backup."
        ) from None


@contextmanager
def as_latest(folder: Path, spare_folder: Path, memory_limit_mb: int) -> Iterator[EmbeddedEngine]:
    """The store in a folder that the caller owns. That of an earlier release is upgraded in a
    copy, so that its release can still open it."""
    path, is_older = folder / DATABASE_FILE, False
    with connect(path, memory_limit_mb) as cursor, suppress(duckdb.Error):
        cursor.execute(f"ATTACH {quoted(path)} AS ragmon (READ_ONLY); USE ragmon")
        is_older = stored_version(cursor) < latest_version()
    with ExitStack() as held:
        if is_older:
            copy = held.enter_context(workshop(spare_folder, "move the store"))
            _unpack(path, copy)
            path = copy
        engine = held.enter_context(closing(EmbeddedEngine(path, memory_limit_mb)))
        engine.verify(threading.Event())
        yield engine


def repair(folder: Path, memory_limit_mb: int, now: datetime) -> Repaired:
    target = folder / DATABASE_FILE
    with workshop(folder, "repair the store") as copy:
        try:
            with closing(EmbeddedEngine(target, memory_limit_mb)) as engine:
                engine.verify(threading.Event())
            return Repaired(found=None)
        except StoreDamaged as error:
            found = error.what
        copy.parent.mkdir(0o700, parents=True, exist_ok=True)
        try:
            with salvage.readable(target, copy.parent, memory_limit_mb) as (cursor, whole_log):
                lost = salvage.copy(cursor, copy)
        except duckdb.Error as error:
            advice = "Restore a backup, or start again with an empty --data-dir."
            if not damage.is_damage(error):
                advice = "A repair needs room for a copy of the store."
            raise InputError(
                f"The store cannot be repaired: {damage.first_line(error)}. {advice} "
                "Nothing was changed."
            ) from None
        return Repaired(found, lost, not whole_log, install(copy, folder, now))


@contextmanager
def workshop(folder: Path, task: str) -> Iterator[Path]:
    """Takes the data folder, and yields where to make the new store."""
    scratch = staging_folder(folder / DATABASE_FILE)
    try:
        with owning(folder):
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(0o700)
            try:
                yield scratch / DATABASE_FILE
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except StoreInUse as busy:
        raise InputError(f"{busy} Stop the daemon before you {task}.") from None
    except OSError as error:
        raise InputError(f"Cannot {task}: {error.strerror}.") from None


def _unpack(source: Path, copy: Path) -> None:
    with source.open("rb") as stream:
        assert isinstance(stream, BufferedReader)
        start = stream.peek(tarfile.BLOCKSIZE)
        if start[8:12] == b"DUCK":
            _save(stream, copy)
            for part in PARTS[1:]:
                with suppress(FileNotFoundError), Path(f"{source}{part}").open("rb") as beside:
                    _save(beside, Path(f"{copy}{part}"))
        elif start.startswith(DATABASE_FILE.encode()):
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                for member in archive:
                    known = member.name in (DATABASE_FILE + part for part in PARTS)
                    if known and member.isfile() and (data := archive.extractfile(member)):
                        _save(data, copy.with_name(member.name))
            if not copy.exists():
                raise tarfile.ReadError("it ends before the database")
        else:
            raise InputError(f"{source} is not a ragmon backup. If it is compressed, unpack it.")


def _save(data: IO[bytes], path: Path) -> None:
    path.touch(0o600)
    with path.open("wb") as written:
        shutil.copyfileobj(data, written)


def _refuse_others(copy: Path, source: Path, memory_limit_mb: int) -> None:
    moving.finish(copy, memory_limit_mb)
    # Any other failure comes again, and is named, when the copy is opened as a store.
    with connect(copy, memory_limit_mb) as cursor, suppress(duckdb.Error):
        cursor.execute(f"ATTACH {quoted(copy)} AS ragmon (READ_ONLY); USE ragmon")
        if not stored_version(cursor):
            raise InputError(f"{source} is a DuckDB file, but not a ragmon backup.")
        refuse_newer(cursor, source)


def _read_tables(
    database: Path, scratch: Path, memory_limit_mb: int, names: Sequence[str]
) -> tuple[dict[str, pa.Table], bool]:
    """Those that the store has and that can be read, and whether nothing is missing."""
    found: dict[str, pa.Table] = {}
    if not database.exists():
        return found, True
    try:
        moving.finish(database, memory_limit_mb)
        with salvage.readable(database, scratch, memory_limit_mb) as (cursor, whole_log):
            present = {*names} & {*catalog.tables(cursor)}
            for name in present:
                with suppress(duckdb.Error, OSError):
                    found[name] = cursor.table(name).to_arrow_table()
            return found, whole_log and len(found) == len(present)
    except (duckdb.Error, StoreUnavailable):
        return found, False
