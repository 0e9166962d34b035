"""Backs the store up to one file or stream, on demand or on a schedule."""

import io
import os
import select
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from uuid import uuid4

from monitor.config.settings import Settings
from monitor.control import Session
from monitor.disk.backups import SCHEDULED, note_backup, scheduled_backups, scheduled_name
from monitor.errors import InputError, RagmonError, StoreUnavailable
from monitor.files import writing
from monitor.limits import MIB
from monitor.store.opening import require_store
from monitor.workspace import Workspace

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_STALL_SECONDS = 300


@dataclass(frozen=True)
class Backup:
    path: Path
    requests: int
    size_bytes: int


def back_up(settings: Settings, path: Path, overwrite: bool) -> Backup:
    try:
        _refuse_unfit(path, settings.data_dir, overwrite)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    with writing(path, private=True) as unfinished, unfinished.open("wb") as out:
        requests = _fetch(settings, out)
    note_backup(settings)
    return Backup(path, requests, path.stat().st_size)


def stream(settings: Settings, out: BinaryIO) -> int:
    """Returns how many requests it holds."""
    try:
        requests = _fetch(settings, out)
        out.flush()
    except OSError as error:
        raise InputError(f"Cannot write the backup: {error.strerror}.") from None
    note_backup(settings)
    return requests


def back_up_and_rotate(ws: Workspace, now: datetime) -> None:
    """Older backups go only once the new one is on disk."""
    folder, keep = ws.settings.backup.dir, ws.settings.backup.keep
    assert folder
    path = folder / scheduled_name(now)
    for killed in folder.glob(f".part-*/{SCHEDULED}"):
        shutil.rmtree(killed.parent)
    with writing(path, private=True, folders=True) as unfinished, unfinished.open("wb") as out:
        ws.db.back_up(out, ws.stopping)
    # The new one is not the last by name if the clock was once ahead.
    others = [one for one in scheduled_backups(folder) if one != path]
    for old in others[: max(len(others) + 1 - keep, 0)]:
        old.unlink()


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


def _fetch(settings: Settings, out: BinaryIO) -> int:
    """Through a named pipe, which takes no room, since a daemon may not be able to reach `out`."""
    require_store(settings, "back up")
    pipe = settings.data_dir / f"backup-{uuid4().hex}.pipe"
    with closing(Session(settings)) as session:
        if settings.store.is_shared or not session.with_daemon:
            return session.call(lambda ws: ws.db.back_up(out, ws.stopping))
        os.mkfifo(pipe, 0o600)
        try:
            incoming = io.FileIO(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK))
            # While this end is open, the reader waits for the daemon and sees no end of file.
            with ThreadPoolExecutor(1) as pool, incoming, pipe.open("wb") as held_open:
                os.set_blocking(incoming.fileno(), True)
                sending = pool.submit(session.call, send, pipe)
                sending.add_done_callback(lambda _: held_open.close())
                shutil.copyfileobj(incoming, out, MIB)
                return sending.result()
        finally:
            pipe.unlink(missing_ok=True)


def send(ws: Workspace, pipe: Path) -> int:
    try:
        with _Pipe(ws, os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)) as out:
            pipe.unlink()
            return ws.db.back_up(out, ws.stopping)
    except OSError as error:
        raise RagmonError(f"The backup was broken off: {error.strerror}.") from None


class _Pipe(io.FileIO):
    """Gives up on a reader that has stalled, since the store's log grows during a backup."""

    def __init__(self, ws: Workspace, descriptor: int) -> None:
        super().__init__(descriptor, "w")
        self._stopping = ws.stopping
        self._writable = select.poll()
        self._writable.register(descriptor, select.POLLOUT)

    def write(self, data: "ReadableBuffer", /) -> int:
        left, deadline = memoryview(data), time.monotonic() + _STALL_SECONDS
        while left:
            if self._stopping.is_set():
                raise StoreUnavailable("The daemon is stopping, so the backup was given up.")
            if time.monotonic() > deadline:
                raise RagmonError("The backup was given up, since nothing was reading it.")
            if self._writable.poll(200):
                left = left[super().write(left) or 0 :]
        return len(memoryview(data))
