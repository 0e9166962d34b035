"""Writing a file in one step, so that a crash or a full disk cannot leave half of it."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from monitor.errors import InputError


@contextmanager
def writing(path: Path, *, private: bool = False, folders: bool = False) -> Iterator[Path]:
    """Yields a file to fill, which takes the place of `path` once all of it is on disk.

    A link is followed, and what is not private keeps its mode. `folders` makes missing ones.
    """
    try:
        if path.exists() and not path.is_file():
            # A pipe or a device, such as /dev/stdout, cannot be replaced.
            yield path
            return
        target = path.resolve()
        if folders:
            target.parent.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".part-", dir=target.parent) as folder:
            unfinished = Path(folder, target.name)
            unfinished.touch(0o600 if private else 0o666)
            yield unfinished
            sync(unfinished)
            if target.exists() and not private:
                shutil.copymode(target, unfinished)
            unfinished.replace(target)
        sync(target.parent)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def write_file(path: Path, data: bytes, *, private: bool = False) -> None:
    with writing(path, private=private, folders=True) as unfinished:
        unfinished.write_bytes(data)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """One of this process's own. Those that killed processes have left there are removed."""
    with _locked(parent):
        for other in parent.glob("scratch-*"):
            with suppress(OSError), _locked(other, fcntl.LOCK_NB):
                shutil.rmtree(other)
        own = Path(tempfile.mkdtemp(prefix="scratch-", dir=parent))
        held = ExitStack()
        held.enter_context(_locked(own))
    with held:
        held.callback(shutil.rmtree, own, ignore_errors=True)
        yield own


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
