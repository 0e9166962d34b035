"""The store as of one instant, for another process to read."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

from monitor.errors import TooLarge

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Cursor

FileForm = Literal["csv", "parquet", "jsonl"]
# Rows may be wide.
ROWS_A_BATCH = 256


class OutOfQueryMemory(TooLarge):
    """Smaller batches may fit."""


@dataclass(frozen=True)
class QueryLimits:
    seconds: float
    memory_mib: int
    disk_mib: int
    time_setting: str = "sql_timeout_seconds"
    rows_a_batch: int = ROWS_A_BATCH
    began: float = field(default_factory=time.monotonic)

    @property
    def deadline(self) -> float:
        return self.began + self.seconds

    def past_time(self) -> TooLarge:
        return _refusal(f"ran for its time limit of {self.seconds:g} s", self.time_setting)

    def past_memory(self) -> TooLarge:
        what = f"needs over {self.memory_mib:,} MiB of memory"
        return _refusal(what, "sql_memory_mb", OutOfQueryMemory)

    def past_disk(self) -> TooLarge:
        spill = f"{self.disk_mib:,} MiB of temporary files, or over half of the free disk"
        return _refusal(f"needs over {spill}", "sql_disk_mb")


def _refusal(what: str, setting: str, kind: type[TooLarge] = TooLarge) -> TooLarge:
    return kind(
        f"The query {what}, and was stopped. Ask for fewer columns or a shorter stretch of "
        f"`timestamp`, or raise store.{setting}."
    )


class Snapshot(Protocol):
    """Can be pickled. It never holds up the store, which may end it early to go on writing."""

    def connect(self, memory_mib: int, disk_mib: int, sql: str) -> "Cursor":
        """Read-only, for that query, and for a process that does not have the store open."""

    def is_intact(self) -> bool:
        """Whether all that has been read through `connect` so far can be trusted."""

    def fault(self, error: Exception) -> Exception | None:
        """What to raise in place of a query's error, where the store is to blame."""


class SnapshotLost(Exception):
    """A new snapshot may serve."""

    EXIT_STATUS = 3
