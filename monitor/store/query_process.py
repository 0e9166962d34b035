"""Runs a user's query in a process of its own, and kills that process at a limit.

DuckDB's own limits would not do: one call of a function can take gigabytes that it does not count.
"""

import pickle
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, cast

import psutil
import pyarrow as pa

from monitor.child_process import PEER_GONE, QUERY_WORKER, start_worker
from monitor.errors import InputError
from monitor.limits import MIB
from monitor.store.snapshot import FileForm, QueryLimits, Snapshot, SnapshotLost

_WATCH_SECONDS = 0.01


@dataclass(frozen=True)
class QueryStream:
    schema: pa.Schema
    json_columns: list[int]
    batches: Iterator[pa.RecordBatch]


@contextmanager
def querying(
    snapshot: Snapshot, sql: str, limits: QueryLimits, form: FileForm | None = None
) -> Iterator[QueryStream]:
    """Batches are computed as they are read. Leaving the block, as on Ctrl-C, ends the query."""
    with start_worker(QUERY_WORKER) as worker:
        watch = _Watch(worker, limits)
        watch.start()

        def receive() -> Any:
            try:
                message = pickle.load(cast(IO[bytes], worker.stdout))
            except PEER_GONE:
                watch.join()
                raise watch.passed or _ended(worker.wait()) from None
            if isinstance(message, Exception):
                raise message
            return message

        def batches() -> Iterator[pa.RecordBatch]:
            while (batch := receive()) is not None:
                yield batch

        try:
            requests = cast(IO[bytes], worker.stdin)
            with suppress(BrokenPipeError):
                pickle.dump((snapshot, sql, limits, form), requests)
                requests.flush()
            schema, json_columns = receive()
            yield QueryStream(schema, json_columns, batches())
        finally:
            worker.kill()
            watch.done.set()
            watch.join()


def _ended(status: int) -> Exception:
    if status == SnapshotLost.EXIT_STATUS:
        return SnapshotLost()
    if status == -signal.SIGKILL:
        return InputError(
            "The system killed the query, most likely for lack of memory. Ask for less, or lower "
            "store.sql_memory_mb so that the query makes more use of the disk."
        )
    return InputError(f"The query's process crashed, with status {status}. The store is unharmed.")


class _Watch(threading.Thread):
    def __init__(self, worker: "subprocess.Popen[bytes]", limits: QueryLimits) -> None:
        super().__init__(name="query limits", daemon=True)
        self.passed: InputError | None = None
        self.done = threading.Event()
        self._worker, self._limits = worker, limits

    def run(self) -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self._worker.pid)
            while not (self.passed or self.done.wait(_WATCH_SECONDS)):
                if self._worker.poll() is not None:
                    break
                if process.memory_info().rss > self._limits.memory_mib * MIB:
                    self.passed = self._limits.past_memory()
                elif time.monotonic() > self._limits.deadline:
                    self.passed = self._limits.past_time()
        self._worker.kill()
