"""A note of how far the write-ahead log reached at the last commit.

DuckDB takes a log that ends early for a write that a crash cut off, and drops the rest in silence.
"""

import os
import struct
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from monitor.errors import StoreDamaged
from monitor.limits import MIB
from monitor.store.engines.embedded import blocks
from monitor.store.engines.embedded.damage import damaged

_LAYOUT = struct.Struct("<QQId")


@dataclass
class _Mark:
    checkpoint: int
    """The one that the log follows."""
    length: int = 0
    crc: int = 0
    written_at: float = 0

    def extend(self, log: int, most: int = 2**63) -> None:
        while data := os.pread(log, min(MIB // 16, most - self.length), self.length):
            self.length, self.crc = self.length + len(data), zlib.crc32(data, self.crc)


def log_path(database: Path) -> Path:
    return Path(f"{database}.wal")


def mark_path(database: Path) -> Path:
    return Path(f"{database}.wal.mark")


def log_damage(database: Path) -> StoreDamaged | None:
    """Where the log of a closed store lacks something that was committed."""
    if not (mark := _read(database)) or not database.exists():
        return None
    with database.open("rb") as file:
        if blocks.checkpoint(file.fileno()) != mark.checkpoint:
            return None
    found, log = _Mark(mark.checkpoint), log_path(database)
    with suppress(FileNotFoundError), log.open("rb") as file:
        found.extend(file.fileno(), mark.length)
    if (found.length, found.crc) == (mark.length, mark.crc):
        return None
    fault = "has changed since it was written"
    if found.length < mark.length:
        short = f"is cut short, at {found.length:,} of {mark.length:,} bytes"
        fault = short if log.exists() else "is missing"
    return damaged(
        f"its write-ahead log {log} {fault}",
        "Records, labels and other changes that were acknowledged shortly before "
        f"{datetime.fromtimestamp(mark.written_at, UTC):%Y-%m-%d %H:%M:%S} UTC may be lost",
    )


class LogMark:
    """Never synced: it is written after the log is, so it can only be behind, which is harmless."""

    def __init__(self, database: Path, file: int) -> None:
        self._database, self._file = database, file
        self._mark = _Mark(blocks.checkpoint(file))
        self._log: int | None = None
        self._note: int | None = None
        self._as_found = _version(log_path(database))

    def advance(self) -> None:
        """Call it after each commit or checkpoint, before the next can begin."""
        if (checkpoint := blocks.checkpoint(self._file)) != self._mark.checkpoint:
            self._mark = _Mark(checkpoint)
            self._close_log()
        # A crash may have left half a write, which DuckDB removes only when it next writes.
        if self._as_found and self._as_found == _version(log_path(self._database)):
            return
        self._as_found = None
        # There may be no log yet, or no room for the note.
        with suppress(OSError):
            if self._log is None:
                self._log = os.open(log_path(self._database), os.O_RDONLY)
            known = self._mark.length
            self._mark.extend(self._log)
            if self._mark.length == known:
                return
            if self._note is None:
                self._note = os.open(mark_path(self._database), os.O_WRONLY | os.O_CREAT, 0o600)
            self._mark.written_at = time.time()
            os.pwrite(self._note, _LAYOUT.pack(*vars(self._mark).values()), 0)

    def close(self) -> None:
        """After the database, which removes its log if it can."""
        self._close_log()
        if self._note is not None:
            os.close(self._note)
        if not log_path(self._database).exists():
            mark_path(self._database).unlink(missing_ok=True)

    def _close_log(self) -> None:
        if self._log is not None:
            os.close(self._log)
        self._log = None


def _version(path: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        return (found := path.stat()).st_size, found.st_mtime_ns
    return None


def _read(database: Path) -> _Mark | None:
    try:
        return _Mark(*_LAYOUT.unpack(mark_path(database).read_bytes()))
    except (FileNotFoundError, struct.error):
        return None
