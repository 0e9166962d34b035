"""Finding, writing and sizing the files that operations handle."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monitor.errors import InputError
from monitor.workspace import DATABASE_FILE


def holds_store(folder: Path) -> bool:
    """For commands that must not create one, as opening the folder would."""
    try:
        return (folder / DATABASE_FILE).exists()
    except OSError as error:
        advice = "Run ragmon as the folder's owner, or check --data-dir."
        raise InputError(f"Cannot read {folder}: {error.strerror}. {advice}") from None


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yields a private file to fill, which takes the name `path` once all of it is on disk."""
    try:
        with tempfile.TemporaryDirectory(prefix=".part-", dir=path.parent) as folder:
            unfinished = Path(folder, path.name)
            unfinished.touch(0o600)
            yield unfinished
            sync(unfinished)
            unfinished.replace(path)
        sync(path.parent)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def readable_size(size: float) -> str:
    for unit in ("KiB", "MiB", "GiB"):
        size /= 1024
        if size < 1024:
            return f"{size:.1f} {unit}"
    return f"{size / 1024:.1f} TiB"
