"""The newest requests, which commit in Postgres with their offsets, until the lake takes them.

It is a list of changes. Each adds requests, as Arrow columns, or removes some that came before it.
"""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.limits import MIB
from monitor.store.engines.shared.kept import LeastRecentlyUsed
from monitor.store.engines.shared.scans import Bounds, bounds_of
from monitor.store.engines.shared.schema import REQUESTS
from monitor.store.engines.shared.transactions import Transaction

# Replicas read these of each other's requests, to find those that were sent twice.
_NARROW = {
    *("timestamp", "received_at", "id_hash", "place", "pipeline", "embedding_model", "top_score"),
    *("retrieval_latency_ms", "generation_latency_ms", "total_latency_ms", "feedback"),
}
_KEPT_BYTES = 64 * MIB
_READ_BYTES = 16 * MIB
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class TailEntry(NamedTuple):
    id: int
    """The version that it made, which is about its time in microseconds."""
    upload: int
    removes: bool
    consecutive: bool
    """Whether its bounds give its `seq`s. Otherwise they are a part of its upload."""
    nbytes: int
    bounds: Bounds


@dataclass(frozen=True)
class Upload:
    id: int
    rows: pa.Table

    def holds(self, rows: pa.Table) -> bool:
        return all(self.rows[name].equals(rows[name]) for name in ("id_hash", "timestamp"))


class Tail:
    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema
        self._kept = LeastRecentlyUsed(_KEPT_BYTES)

    def entries(self, transaction: Transaction) -> list[TailEntry]:
        sql = (
            "SELECT id, upload, removes, consecutive, nbytes, bounds FROM request_tail ORDER BY id"
        )
        return [
            TailEntry(*row[:-1], tuple(map(tuple, row[-1])))  # type: ignore[call-arg]
            for row in transaction.rows(sql, [])
        ]

    def upload(self, transaction: Transaction, rows: pa.Table) -> Upload:
        """All but their `seq`, so that it can be done before the lock that gives those out."""
        upload = Upload(secrets.randbits(63), self._conformed(rows, self._schema.names))
        for part in ("narrow", "wide"):
            names = [name for name in self._schema.names if _part_of(name) == part]
            self._put(transaction, upload.id, part, upload.rows.select(names))
        return upload

    def discard(self, transaction: Transaction, uploads: Sequence[int]) -> None:
        transaction.rows("DELETE FROM request_parts WHERE upload = ANY(%s)", [list(uploads)])

    def add(self, transaction: Transaction, upload: Upload, rows: pa.Table) -> None:
        self._enter(
            transaction, upload.id, rows["seq"].to_numpy(), bounds_of(rows), upload.rows.nbytes
        )

    def remove(self, transaction: Transaction, seqs: NDArray[np.int64]) -> None:
        seqs = np.unique(seqs)
        bounds = ((int(seqs[0]), int(seqs[-1])), (0, 0), (0, 0))
        self._enter(transaction, secrets.randbits(63), seqs, bounds, seqs.nbytes, removes=True)

    def drop(self, transaction: Transaction, through: int) -> None:
        """It needs no lock, as entries never change. The caller advances the requests' version."""
        sql = "DELETE FROM request_tail WHERE id <= %s RETURNING upload"
        self.discard(transaction, [upload for (upload,) in transaction.rows(sql, [through])])

    def removed(self, transaction: Transaction, entries: Sequence[TailEntry]) -> NDArray[np.int64]:
        seqs = [self._seqs(transaction, entry) for entry in entries if entry.removes]
        return np.concatenate([np.empty(0, np.int64), *seqs])

    def read(
        self,
        transaction: Transaction,
        wanted: Sequence[TailEntry],
        every: Sequence[TailEntry],
        columns: Sequence[str],
    ) -> Iterator[pa.Table]:
        """The requests that the `wanted` entries add, and that no later one of `every` removes."""
        parts = sorted({_part_of(name) for name in columns} - {"seq"})
        removals = [entry for entry in every if entry.removes]
        for group in _in_groups(wanted):
            found = self._get(transaction, [(e.upload, part) for e in group for part in parts])
            tables = []
            for entry in group:
                seqs = self._seqs(transaction, entry)
                rows = {"seq": pa.array(seqs)}
                for part in parts:
                    table = found[entry.upload, part]
                    rows |= dict(zip(table.column_names, table.columns, strict=True))
                tables.append(self._conformed(pa.table(rows), columns))
                if later := [one for one in removals if one.id > entry.id]:
                    tables[-1] = tables[-1].filter(~np.isin(seqs, self.removed(transaction, later)))
            joined = pa.concat_tables(tables)
            yield joined.combine_chunks() if len(joined) < 256 * len(tables) else joined

    def _conformed(self, rows: pa.Table, columns: Sequence[str]) -> pa.Table:
        """A column that it lacks is null, as in rows from a replica of an earlier release."""
        schema, has = pa.schema(map(self._schema.field, columns)), set(rows.column_names)
        return pa.table(
            [rows[f.name] if f.name in has else pa.nulls(len(rows), f.type) for f in schema],
            schema=schema,
        )

    def _enter(
        self,
        transaction: Transaction,
        upload: int,
        seqs: NDArray[np.int64],
        bounds: Bounds,
        nbytes: int,
        *,
        removes: bool = False,
    ) -> None:
        consecutive = bool((np.diff(seqs) == 1).all())
        if not consecutive:
            self._put(transaction, upload, "seq", pa.table({"seq": seqs}))
        transaction.rows(
            "INSERT INTO request_tail VALUES (%s, %s, %s, %s, %s, %s::bigint[])",
            [
                *(transaction.advance(REQUESTS), upload, removes, consecutive, nbytes),
                list(map(list, bounds)),
            ],
        )

    def _seqs(self, transaction: Transaction, entry: TailEntry) -> NDArray[np.int64]:
        if entry.consecutive:
            return np.arange(entry.bounds[0][0], entry.bounds[0][1] + 1)
        key = entry.upload, "seq"
        seqs: NDArray[np.int64] = self._get(transaction, [key])[key]["seq"].to_numpy()
        return seqs

    def _put(self, transaction: Transaction, upload: int, part: str, rows: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, rows.schema, options=_COMPRESSED) as writer:
            writer.write_table(rows)
        sql = "INSERT INTO request_parts VALUES (%s, %s, %b)"
        transaction.rows(sql, [upload, part, memoryview(sink.getvalue()).cast("B")])
        self._kept.put((upload, part), rows)

    def _get(
        self, transaction: Transaction, keys: list[tuple[int, str]]
    ) -> dict[tuple[int, str], pa.Table]:
        found = {key: kept for key in keys if (kept := self._kept.get(key)) is not None}
        if missing := [key for key in keys if key not in found]:
            sql = """
                SELECT upload, part, arrow FROM request_parts
                JOIN unnest(%s::bigint[], %s::text[]) wanted(upload, part) USING (upload, part)
            """
            params = list(map(list, zip(*missing, strict=True)))
            for upload, part, arrow in transaction.rows(sql, params):
                found[upload, part] = pa.ipc.open_stream(arrow).read_all()
                self._kept.put((upload, part), found[upload, part])
        return found


def _part_of(column: str) -> str:
    return column if column == "seq" else "narrow" if column in _NARROW else "wide"


def _in_groups(entries: Sequence[TailEntry]) -> Iterator[list[TailEntry]]:
    sizes = accumulate(entry.nbytes for entry in entries)
    for _, group in groupby(zip(entries, sizes, strict=True), lambda pair: pair[1] // _READ_BYTES):
        yield [entry for entry, _ in group]
