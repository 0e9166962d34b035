"""Room that is set aside on the store's disk, since deleting data takes some."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from monitor.limits import MIB

_MOST = 128 * MIB
_BEYOND_THE_STORE = 8 * MIB
_SMALLEST_STORE = 2 * MIB


class Reserve:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "reserve"
        self._lent = 0

    @staticmethod
    def wanted(store_bytes: int) -> int:
        return min(store_bytes + _BEYOND_THE_STORE, _MOST) // MIB * MIB

    def fit(self, store_bytes: int) -> None:
        """Takes back what it lent, and otherwise no more than half of the room that is left."""
        with suppress(OSError):
            held = size_of(self._path)
            room = held + shutil.disk_usage(self._path.parent).free
            most = max(held, room // 2, min(self._lent, room))
            size = min(self.wanted(store_bytes), most) // MIB * MIB
            if size != held and (held or store_bytes >= _SMALLEST_STORE):
                self._resize(held, size)
            self._lent = 0

    def release(self) -> None:
        self._lent = max(self._lent, size_of(self._path))
        self._path.unlink(missing_ok=True)

    def _resize(self, held: int, size: int) -> None:
        self._path.touch(0o600)
        with self._path.open("ab") as file:
            if size < held:
                file.truncate(size)
            elif hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            else:
                file.writelines(bytes(MIB) for _ in range((size - held) // MIB))


def size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
