"""The process that runs a user's query. `query_process` starts it, and watches its limits."""

import gc
import os
import pickle
import select
import sys
import threading
from collections.abc import Iterator
from importlib import import_module

if __name__ == "__main__":
    gc.disable()  # Loading leaves nothing to collect.

import duckdb
import pyarrow as pa

from monitor.child_process import PEER_GONE, yield_to_the_daemon
from monitor.errors import InputError
from monitor.limits import MIB
from monitor.store.snapshot import FileForm, QueryLimits, Snapshot, SnapshotLost
from monitor.store.traffic import user_sql

# DuckDB counts only part of what it uses, and Python and its libraries take this much.
_OWN_MIB = 128
_NICENESS = 5
# These load while the command is still opening the store.
_NEEDED_LATER = ("numpy.ma", "monitor.store.engines.embedded.file_snapshot")
_WATCH_SECONDS = 0.05


def main() -> None:
    for module in _NEEDED_LATER:
        import_module(module)
    gc.freeze()
    gc.enable()
    try:
        snapshot, sql, limits, form = pickle.load(sys.stdin.buffer)
    except PEER_GONE:  # The command has ended before it asked.
        return
    threading.Thread(target=_watch, args=(snapshot,), daemon=True).start()
    yield_to_the_daemon(_NICENESS)
    for message in _messages(snapshot, sql, limits, form):
        _exit_if_lost(snapshot)
        pickle.dump(message, sys.stdout.buffer, protocol=5)
        sys.stdout.buffer.flush()


def _messages(
    snapshot: Snapshot, sql: str, limits: QueryLimits, form: FileForm | None
) -> Iterator[object]:
    """The columns, each batch and then None, unless an exception takes the place of the rest."""
    try:
        half = (limits.memory_mib - _OWN_MIB) // 2
        cursor = snapshot.connect(half, limits.disk_mib, sql)
        reader, json_columns = user_sql.run(cursor, sql, form, limits.rows_a_batch, half * MIB // 2)
        yield reader.schema, json_columns
        yield from reader
        yield None
    except InputError as refusal:
        yield refusal
    except (duckdb.Error, pa.ArrowException, OSError, MemoryError, UnicodeError) as error:
        yield snapshot.fault(error) or _explained(error, limits)


def _explained(error: Exception, limits: QueryLimits) -> InputError:
    # Through Arrow, an error keeps only its text.
    if "max_temp_directory_size" in str(error):
        return limits.past_disk()
    if isinstance(error, MemoryError) or str(error).startswith("Out of Memory"):
        return limits.past_memory()
    return InputError(f"The query failed. {error}")


def _watch(snapshot: Snapshot) -> None:
    """Standard input closes when the command ends, even if it is killed."""
    while not select.select([sys.stdin], [], [], _WATCH_SECONDS)[0]:
        _exit_if_lost(snapshot)
    os._exit(1)


def _exit_if_lost(snapshot: Snapshot) -> None:
    if not snapshot.is_intact():
        os._exit(SnapshotLost.EXIT_STATUS)


if __name__ == "__main__":
    main()
