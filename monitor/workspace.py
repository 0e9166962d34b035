"""The settings and the open store: the first argument of every operation."""

import fcntl
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from monitor.config.settings import Settings
from monitor.errors import InputError, RagmonError

if TYPE_CHECKING:
    from monitor.store.database import Database

DATABASE_FILE = "ragmon.duckdb"


class FolderInUse(RagmonError):
    """Another process owns the data folder."""


@dataclass(frozen=True)
class Workspace:
    settings: Settings
    db: "Database"
    stopping: threading.Event = field(default_factory=threading.Event)
    """Set when the daemon is asked to stop, so that long work can give up."""


@contextmanager
def own_folder(settings: Settings) -> Iterator[None]:
    """Keeps every other ragmon process out. The system lifts the lock if this one dies."""
    folder = settings.data_dir
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("a")
    except OSError as error:
        raise InputError(f"Cannot use {folder} as the data folder: {error.strerror}.") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FolderInUse(f"Another ragmon process is using {folder}.") from None
        yield


@contextmanager
def open_workspace(settings: Settings) -> Iterator[Workspace]:
    from monitor.store.database import Database

    path = settings.data_dir / DATABASE_FILE
    with own_folder(settings), closing(Database(path, settings.store.memory_limit_mb)) as db:
        yield Workspace(settings, db)
