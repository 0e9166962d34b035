"""All that writes to the lake: moving the tail there, compacting files and vacuuming old ones.

It runs under one lease. Each Delta commit also names the last entry that it holds, so a move that
was cut short is not repeated, and Delta refuses one from a replica that has lost the lease.
"""

import time
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import deltalake
import numpy as np
import pyarrow as pa
from deltalake import (
    ColumnProperties,
    CommitProperties,
    DeltaTable,
    WriterProperties,
    write_deltalake,
)
from numpy.typing import NDArray

from monitor.errors import StoreUnavailable
from monitor.limits import MIB
from monitor.store.engines.shared import id_filters
from monitor.store.engines.shared.lake import files_of
from monitor.store.engines.shared.requests import RequestsState, SharedRequests
from monitor.store.engines.shared.scans import ORDERED
from monitor.store.engines.shared.schema import REQUESTS
from monitor.store.engines.shared.tail import TailEntry
from monitor.store.engines.shared.transactions import Transaction, Transactions

LEASE = "lake"
MOVE_BYTES = 96 * MIB
CONFIGURATION = {
    # Statistics of other columns would put users' words in the log, where nothing erases them.
    "delta.dataSkippingStatsColumns": ",".join(ORDERED),
    "delta.deletedFileRetentionDuration": "interval 1 days",
    "delta.logRetentionDuration": "interval 2 days",
}

_APP = "ragmon"
# Most late spans come within this, and a request is cheaper to revise before it is in a file.
_SETTLED_SECONDS = 30
_MOST_ENTRIES = 100
_VACUUM_EVERY_SECONDS = 3600
# Once there are so many files under a quarter of a size, they are merged to that size.
_MERGED_SIZES, _MOST_SMALL_FILES = (2 * MIB, 32 * MIB), 16
_SHORTEST_RANGE = 64
_UNIQUE = ("request_id", "query", "answer", "extra", "id_hash", "place", "top_score")
_WRITER = WriterProperties(
    compression="ZSTD",
    compression_level=1,
    max_row_group_size=16_384,
    max_row_group_bytes=16 * MIB,
    default_column_properties=ColumnProperties(statistics_enabled="NONE"),
    column_properties={
        **dict.fromkeys(_UNIQUE, ColumnProperties(False, "NONE")),
        **dict.fromkeys(ORDERED, ColumnProperties(False, "CHUNK", encoding="DELTA_BINARY_PACKED")),
    },
)


def is_due(entries: Sequence[TailEntry]) -> bool:
    return bool(entries) and (
        is_long(entries) or entries[0].id / 1e6 < time.time() - _SETTLED_SECONDS
    )


def is_long(entries: Sequence[TailEntry], times: int = 1) -> bool:
    nbytes = sum(entry.nbytes for entry in entries)
    return len(entries) >= times * _MOST_ENTRIES or nbytes >= times * MOVE_BYTES


class LakeUpkeep:
    def __init__(self, transactions: Transactions, requests: SharedRequests) -> None:
        self._transactions, self._requests, self._lake = transactions, requests, requests.lake
        self._table: DeltaTable | None = None
        self._vacuumed_at = time.monotonic()

    def move(self) -> int | None:
        """Moves the start of the tail. Returns its last entry, or None where it was empty."""
        with self._lake.reaching():
            with self._transactions.reading() as transaction:
                state = self._requests.state(transaction)
                if not state.entries:
                    return None
                before = accumulate((entry.nbytes for entry in state.entries), initial=0)
                moved = [
                    e for e, size in zip(state.entries, before, strict=False) if size < MOVE_BYTES
                ]
                tail, columns = self._requests.tail, self._lake.stored_schema.names
                removed = tail.removed(transaction, moved)
                adding = [entry for entry in moved if not entry.removes]
                added = list(
                    map(self._lake.as_stored, tail.read(transaction, adding, moved, columns))
                )
            table, through = self._latest(state)
            if len(table.schema().fields) > len(columns):
                # It would leave out a column. Replicas of the newer release move the tail.
                return None
            if through == state.lake.moved_through:
                if state.lake.bounds and len(held := removed[removed <= state.lake.bounds[0][1]]):
                    table.delete(_among(held), _WRITER, commit_properties=_naming(through))
                through = moved[-1].id
                rows = pa.concat_tables([self._lake.stored_schema.empty_table(), *added])
                write_deltalake(
                    table,
                    rows,
                    mode="append",
                    writer_properties=_WRITER,
                    commit_properties=_naming(through),
                )
            self._record(table, through)
        return through

    def load(self, rows: pa.Table) -> None:
        """Adds requests that never were in the tail. Call it after `record_latest`."""
        assert self._table
        with self._lake.reaching():
            stored = self._lake.as_stored(rows)
            write_deltalake(self._table, stored, mode="append", writer_properties=_WRITER)
            self._record(self._table, 0)

    def clear(self) -> None:
        """Undoes every `load`."""
        assert self._table
        with self._lake.reaching():
            self._table.delete()
            self._record(self._table, 0)

    def tidy(self) -> None:
        """Call it after a move."""
        assert self._table
        table = self._table
        with self._lake.reaching():
            for size in _MERGED_SIZES:
                if sum(file.size < size / 4 for file in files_of(table)) >= _MOST_SMALL_FILES:
                    through = table.transaction_version(_APP) or 0
                    table.optimize.compact(
                        target_size=size,
                        max_concurrent_tasks=1,
                        writer_properties=_WRITER,
                        commit_properties=_naming(through),
                    )
                    self._record(table, through)
            if time.monotonic() - self._vacuumed_at > _VACUUM_EVERY_SECONDS:
                table.vacuum(dry_run=False, full=True)
                self._vacuumed_at = time.monotonic()

    def record_latest(self) -> None:
        """So that no reader is left on a version from before a commit that went unrecorded."""
        with self._transactions.reading() as transaction:
            state = self._requests.state(transaction)
        with self._lake.reaching():
            self._record(*self._latest(state))

    def vacuum_at_once(self) -> None:
        """Deletes every file that the version last recorded does not use."""
        assert self._table
        with self._lake.reaching():
            self._table.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)

    def _latest(self, state: RequestsState) -> tuple[DeltaTable, int]:
        if self._table is None:
            self._table = self._lake.open(state.lake.table_id)
        self._table.update_incremental()
        through = self._table.transaction_version(_APP) or 0
        if through not in (state.lake.moved_through, *(entry.id for entry in state.entries)):
            raise StoreUnavailable(
                f"The lake at {self._lake.url} and Postgres are of different times, as after "
                "restoring only one of them. New requests are kept in Postgres. Restore both, "
                f"or restore the Delta table to its version {state.lake.version}."
            )
        return self._table, through

    def _record(self, table: DeltaTable, through: int) -> None:
        files = files_of(table)
        columns = zip(*(file.bounds for file in files), strict=True)
        bounds: Any = [[min(one)[0], max(most for _, most in one)] for one in columns] or None
        with self._transactions.reading() as transaction:
            filtered = id_filters.paths(transaction)
        added = {
            file.path: id_filters.build(self._lake.request_ids(file))
            for file in files
            if file.path not in filtered
        }

        def before_lock(transaction: Transaction) -> None:
            id_filters.change(transaction, added, list(filtered - {file.path for file in files}))
            self._requests.tail.drop(transaction, through)

        with self._transactions.writing(before_lock) as transaction:
            transaction.rows(
                """UPDATE request_lake
                   SET version = %s, moved_through = %s, nbytes = %s, bounds = %s::bigint[]""",
                [table.version(), through, sum(file.size for file in files), bounds],
            )
            transaction.advance(REQUESTS, shrunk=True)
            transaction.commit()


def _naming(through: int) -> CommitProperties:
    return CommitProperties(app_transactions=[deltalake.Transaction(_APP, through)])


def _among(seqs: NDArray[np.int64]) -> str:
    seqs = np.unique(seqs)
    runs = np.split(seqs, np.flatnonzero(np.diff(seqs) != 1) + 1)
    long = sorted((run for run in runs if len(run) >= _SHORTEST_RANGE), key=len)[-100:]
    single = np.setdiff1d(seqs, np.concatenate([seqs[:0], *long]))
    conditions = [f"seq BETWEEN {run[0]} AND {run[-1]}" for run in long]
    conditions += [f"seq IN ({', '.join(map(str, single))})"] if len(single) else []
    return f"seq BETWEEN {seqs[0]} AND {seqs[-1]} AND ({' OR '.join(conditions)})"
