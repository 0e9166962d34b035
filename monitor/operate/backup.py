"""Backs the store up to one file."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from monitor.config.settings import Settings
from monitor.control import Session
from monitor.errors import InputError
from monitor.files import writing
from monitor.store import Backup
from monitor.store.opening import backup_turn, store_exists
from monitor.workspace import Workspace


def back_up(settings: Settings, path: Path, overwrite: bool) -> Backup:
    try:
        _refuse_unfit(path, settings.data_dir, overwrite)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    with writing(path, private=True) as unfinished, staged_copy(settings) as copy:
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
    return ws.db.back_up()
