"""The shared store for a user's query, which opens it in a process of its own."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from monitor.errors import StoreUnavailable


@dataclass
class SharedSnapshot:
    postgres_url: str = field(repr=False)
    lake_url: str
    scratch: Path
    _failures: list[Exception] = field(default_factory=list)
    _open: ExitStack | None = None

    def connect(self, memory_mib: int, disk_mib: int, sql: str) -> duckdb.DuckDBPyConnection:
        from monitor.store.engines.shared.engine import SharedEngine

        own = self.scratch.with_name(f"query-{os.getpid()}")
        engine = SharedEngine(self.postgres_url, self.lake_url, own, memory_mib)
        self._open = ExitStack()
        cursor = self._open.enter_context(engine.connect())
        self._failures = cursor.failures
        cursor.hand_over(f"requests {sql}")
        cursor.duckdb.execute(f"SET max_temp_directory_size = '{disk_mib}MiB'")
        cursor.duckdb.execute("SET enable_external_access = false")
        return cursor.duckdb

    def is_intact(self) -> bool:
        return True

    def fault(self, error: Exception) -> Exception | None:
        return next((one for one in self._failures if isinstance(one, StoreUnavailable)), None)
