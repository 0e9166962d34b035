"""The embedded store's files, and the locks on them. Light to import: it opens no database."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monitor.errors import InputError, StoreInUse

DATABASE_FILE = "ragmon.duckdb"
SET_ASIDE = "replaced-"


def holds_store(folder: Path) -> bool:
    try:
        return (folder / DATABASE_FILE).exists()
    except OSError as error:
        advice = "Run ragmon as the folder's owner, or check --data-dir."
        raise InputError(f"Cannot read {folder}: {error.strerror}. {advice}") from None


def open_to_others(folder: Path) -> bool:
    # Kubernetes opens a volume to the pod's own group, so the group does not count.
    return bool(folder.stat().st_mode & 0o001 and (folder / DATABASE_FILE).stat().st_mode & 0o004)


def create(folder: Path) -> None:
    with _using(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)


@contextmanager
def _using(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot use {folder} as the data folder: {error.strerror}.") from None


@contextmanager
def owning(folder: Path) -> Iterator[None]:
    """Keeps every other ragmon process out. The system lifts the lock if this one dies."""
    create(folder)
    with _using(folder):
        lock = (folder / "lock").open("a")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreInUse(f"Another ragmon process is using {folder}.") from None
        yield


def set_aside_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{SET_ASIDE}*.duckdb*"))
