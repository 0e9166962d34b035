"""What `Database` asks of an engine."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol

import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from monitor.errors import StoreUnavailable
from monitor.store import Narrowing
from monitor.store.snapshot import Snapshot

if TYPE_CHECKING:
    from monitor.store.engines.shared.cluster import Cluster

Params = Mapping[str, Any] | Sequence[Any] | None


class Cursor(Protocol):
    """As DuckDB's own."""

    def register(self, view_name: str, python_object: pa.Table) -> object: ...

    def execute(self, query: str, parameters: Params = None) -> DuckDBPyConnection: ...

    def sql(self, query: str, *, params: Params = None) -> DuckDBPyRelation: ...

    def begin(self) -> object: ...


class Engine(Protocol):
    is_shared: bool
    """Whether other processes use the store at the same time."""
    damage: str | None
    """What has been found damaged, and how to recover."""

    @property
    def cluster(self) -> "Cluster | None":
        """None unless it is shared."""

    @property
    def problem(self) -> str | None:
        """Why writes are refused. After one that failed, `upkeep` recovers."""

    @property
    def changes_seen(self) -> int:
        """Rises when it learns of another process's write."""

    def connect(self) -> AbstractContextManager[Cursor]:
        """A cursor of its own, outside any transaction. Closing it rolls back what is open."""

    def write_lock(self, arriving: pa.Table | None = None) -> AbstractContextManager[object]:
        """Held for a whole transaction, so that what it has read stays true until it commits."""

    def insert(self, cursor: Cursor, table: str, rows: pa.Table) -> None: ...

    def commit(self, cursor: Cursor) -> None: ...

    def narrowed(self, table: str, only: Narrowing) -> AbstractContextManager[None]: ...

    def version_of(self, key: str) -> object:
        """Changes when any process announces the key."""

    def announce(self, key: str) -> None: ...

    def lease(self, name: str, *, wait: bool = True) -> AbstractContextManager[bool]:
        """Waits to be the only one, among all who use the store, doing the work of that name.

        The holder may take it again. Take it before a transaction, never inside one. Without
        `wait` it gives False at once where another has it.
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


def insert_by_name(cursor: Cursor, table: str, rows: pa.Table) -> None:
    cursor.register("new_rows", rows)
    cursor.execute(f"INSERT INTO {table} BY NAME FROM new_rows").fetchall()


def short_of_memory() -> StoreUnavailable:
    advice = "If this lasts, raise store.memory_limit_mb."
    return StoreUnavailable(f"The store is short of memory. {advice}")


def refuse_if(stopping: threading.Event) -> None:
    if stopping.is_set():
        raise StoreUnavailable("The daemon is stopping.")
