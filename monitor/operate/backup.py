"""Backs the store up to one file, and restores it from one."""

import glob
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from monitor.config.settings import Settings
from monitor.control import Session
from monitor.errors import InputError, RagmonError, StoreInUse
from monitor.limits import MIB
from monitor.operate.files import readable_size, sync, writing
from monitor.store import backup as store
from monitor.store.connection import staging_folder
from monitor.store.engines.folder import DATABASE_FILE, owning
from monitor.store.opening import backup_turn, store_exists
from monitor.workspace import Workspace

_ROOM_FOR_INGEST = 64 * MIB


@dataclass(frozen=True)
class Backup:
    path: Path
    requests: int
    size_bytes: int


@dataclass(frozen=True)
class Restored:
    requests: int
    replaced: Path | None
    """Where the store that was there before is kept."""


def back_up(settings: Settings, path: Path, overwrite: bool) -> Backup:
    try:
        _refuse_unfit(path, settings.data_dir, overwrite)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    with writing(path) as unfinished, staged_copy(settings) as copy:
        shutil.move(copy.path, unfinished)
    return Backup(path, copy.requests, copy.size_bytes)


def _refuse_unfit(path: Path, data_dir: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(
            f"{path} is a folder. Name the file to write, such as {path}/backup.duckdb."
        )
    if path.resolve().is_relative_to(data_dir.resolve()):
        raise InputError(f"{path} is in the data folder. Keep a backup somewhere else.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Use - for standard output.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or add --overwrite.")


@contextmanager
def staged_copy(settings: Settings) -> Iterator[Backup]:
    """A copy in the data folder, which is removed afterwards. Backups take turns."""
    if not store_exists(settings):
        raise InputError(f"There is nothing to back up in {settings.data_dir}. Check --data-dir.")
    with backup_turn(settings):
        with closing(Session(settings)) as session:
            copy = session.call(stage)
        try:
            yield copy
        finally:
            copy.path.unlink(missing_ok=True)


def stage(ws: Workspace) -> Backup:
    path = staging_folder(ws.db.path) / "backup.duckdb"
    # The daemon may still be copying for a command that was interrupted.
    with ws.db.lease("backup"):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        _remove(path)
        needed, free = ws.db.size_bytes() + _ROOM_FOR_INGEST, shutil.disk_usage(path.parent).free
        if free < needed:
            raise RagmonError(
                f"A backup is first written in {path.parent}, which needs {readable_size(needed)} "
                f"and has {readable_size(free)} free."
            )
        try:
            requests = store.copy_to(ws.db, path)
        except BaseException:
            _remove(path)
            raise
        path.chmod(0o600)
        return Backup(path, requests, path.stat().st_size)


def restore(settings: Settings, source: Path, replace: bool, now: datetime) -> Restored:
    """Nothing in the data folder changes until all of the backup has been read without fault."""
    target = settings.data_dir / DATABASE_FILE
    try:
        with (
            owning(settings.data_dir),
            tempfile.TemporaryDirectory(dir=settings.data_dir) as folder,
        ):
            if target.exists() and not replace:
                raise InputError(
                    f"{settings.data_dir} already holds a store. Restore into another --data-dir, "
                    "or add --replace, which sets the present store aside."
                )
            copy = Path(folder, DATABASE_FILE)
            # A store that was set aside may have its last writes in a log beside it.
            for original, duplicate in _with_logs(source, copy):
                duplicate.touch(0o600)
                with original.open("rb") as read, duplicate.open("wb") as written:
                    shutil.copyfileobj(read, written)
            requests = store.prepare(copy, source, settings.store.memory_limit_mb)
            sync(copy)
            replaced = _set_aside(target, now)
            copy.replace(target)
            sync(settings.data_dir)
    except StoreInUse as busy:
        raise InputError(f"{busy} Stop the daemon before you restore.") from None
    except OSError as error:
        raise InputError(f"Cannot restore {source}: {error.strerror}.") from None
    return Restored(requests, replaced)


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
