"""Puts a file in place whole or not at all, and so that it outlasts a power cut."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monitor.errors import InputError


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yields a private file to fill, which takes the name `path` once it is on disk."""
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
