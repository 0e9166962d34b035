"""What `Database` asks of an engine."""

import threading
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from duckdb import DuckDBPyConnection as Cursor

from monitor.store.snapshot import Snapshot


class Engine(Protocol):
    cache: dict[str, Any]
    """For `Database.cached`. The engine empties it whenever another process may have written."""
    damage: str | None
    """What has been found damaged, and how to recover."""

    @property
    def problem(self) -> str | None:
        """Why writes are refused. After one that failed, `upkeep` recovers."""

    def connect(self) -> AbstractContextManager[Cursor]:
        """A cursor of its own, outside any transaction. Closing it rolls back what is open."""

    def write_lock(self) -> AbstractContextManager[object]:
        """Held for a whole transaction, so that what it has read stays true until it commits."""

    def lease(self, name: str) -> AbstractContextManager[object]:
        """Waits to be the only one, among all who use the store, doing the work of that name.

        The holder may take it again. Take it before a transaction, never inside one.
        """

    def upkeep(self) -> None:
        """Called every few seconds."""

    def compact(self, stopping: threading.Event) -> None:
        """Frees the room of all that was deleted or overwritten, and leaves no byte of it."""

    def spare_room(self) -> AbstractContextManager[None]:
        """For deleting data, which must work on a full disk too. Other writers may be refused
        meanwhile. Take it before any lease."""

    def verify(self, stopping: threading.Event) -> None:
        """Reads all that is stored, and raises `StoreDamaged` at a fault."""

    def back_up(self, out: BinaryIO, stopping: threading.Event) -> int:
        """Writes everything as of one instant, while writes go on. Returns how many requests."""

    def take_snapshot(self, seconds: float) -> Snapshot:
        """Kept readable until it is released, or for that long."""

    def release_snapshot(self, snapshot: Snapshot) -> None: ...

    def set_aside(self) -> list[Path]:
        """The files of earlier stores that a restore or repair has kept."""

    def size_bytes(self) -> int: ...
