"""What `Database` asks of an engine."""

import threading
from contextlib import AbstractContextManager
from typing import Any, Protocol

from duckdb import DuckDBPyConnection as Cursor

from monitor.store import Backup


class Engine(Protocol):
    problem: str | None
    """Why a write failed. Writes are refused until `upkeep` has recovered."""
    cache: dict[str, Any]
    """For `Database.cached`. The engine empties it whenever another process may have written."""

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

    def back_up(self) -> Backup:
        """Everything as of one instant, while writes go on. The caller removes the file."""

    def size_bytes(self) -> int: ...
