"""The embedded store's files, and the locks on them. Light to import: it opens no database."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from monitor.errors import InputError, StoreInUse
from monitor.files import sync

DATABASE_FILE = "ragmon.duckdb"
PARTS = ("", ".wal", ".wal.mark", ".wal.checkpoint", ".moving", ".moving.json")
"""The endings of a store's files. Its last writes may be in any of them."""
_SET_ASIDE = "replaced-"
_INCOMING = f"{DATABASE_FILE}.incoming-"


def holds_store(folder: Path) -> bool:
    try:
        return (folder / DATABASE_FILE).exists() or any(folder.glob(f"{_INCOMING}*"))
    except OSError as error:
        advice = "Run ragmon as the folder's owner, or check --data-dir."
        raise InputError(f"Cannot read {folder}: {error.strerror}. {advice}") from None


def open_to_others(folder: Path) -> bool:
    # Kubernetes opens a volume to the pod's own group, so the group does not count.
    store = folder / DATABASE_FILE
    return bool(folder.stat().st_mode & 0o001 and store.exists() and store.stat().st_mode & 0o004)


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
        with _using(folder):
            _finish_installing(folder)
        yield


def install(store: Path, folder: Path, now: datetime) -> Path | None:
    """Puts a closed store in the place of the folder's. Returns where that one is kept.

    The first rename decides it. After a kill, the folder's next owner does the rest.
    """
    sync(store)
    store.rename(folder / f"{_INCOMING}{now:%Y%m%dT%H%M%S.%f}")
    return _finish_installing(folder)


def _finish_installing(folder: Path) -> Path | None:
    if not (incoming := next(folder.glob(f"{_INCOMING}*"), None)):
        return None
    target = folder / DATABASE_FILE
    kept = folder / f"{_SET_ASIDE}{incoming.name.removeprefix(_INCOMING)}.duckdb"
    sync(folder)
    for part in PARTS:
        with suppress(FileNotFoundError):
            Path(f"{target}{part}").rename(f"{kept}{part}")
    Path(f"{target}.damaged").unlink(missing_ok=True)
    # The old log must be gone for good, or it would be replayed into the new store.
    sync(folder)
    incoming.replace(target)
    sync(folder)
    return kept if kept.exists() else None


def set_aside_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{_SET_ASIDE}*.duckdb*"))
