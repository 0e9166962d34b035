"""The table of requests: those in the lake, as the tail in Postgres has changed them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.store.engines.shared import id_filters
from monitor.store.engines.shared.lake import Lake
from monitor.store.engines.shared.scans import Bounds, ZoneMap
from monitor.store.engines.shared.schema import REQUESTS
from monitor.store.engines.shared.tail import Tail, TailEntry
from monitor.store.engines.shared.transactions import TableVersion, Transaction


@dataclass(frozen=True)
class LakeState:
    """Postgres names the version of the lake that goes with its tail, so the two read as one."""

    table_id: str
    version: int
    moved_through: int
    """The last entry of the tail that this version holds."""
    nbytes: int
    bounds: Bounds | None
    """With these, a question about new requests does not touch the object store."""


@dataclass(frozen=True)
class RequestsState:
    version: TableVersion
    lake: LakeState
    entries: list[TailEntry]
    stretches: ZoneMap[TailEntry | LakeState]


class SharedRequests:
    def __init__(self, lake_url: str, schema: pa.Schema) -> None:
        self.lake, self.tail = Lake(lake_url, schema), Tail(schema)
        self.last_seen: RequestsState | None = None
        self._schema = schema

    def state(self, transaction: Transaction) -> RequestsState:
        version = transaction.version(REQUESTS)
        if (state := self.last_seen) and state.version == version:
            return state
        sql = "SELECT table_id, version, moved_through, nbytes, bounds FROM request_lake"
        [(table_id, number, through, nbytes, bounds)] = transaction.rows(sql, [])
        lake = LakeState(table_id, number, through, nbytes, bounds and tuple(map(tuple, bounds)))
        entries = self.tail.entries(transaction)
        stretches: list[TailEntry | LakeState] = [lake] if lake.bounds else []
        stretches += [entry for entry in entries if not entry.removes]
        zones = ZoneMap(stretches, [one.bounds or () for one in stretches], self._schema)
        self.last_seen = state = RequestsState(version, lake, entries, zones)
        return state

    def read(
        self, transaction: Transaction, columns: list[str], wanted: pc.Expression | None
    ) -> Iterator[pa.Table]:
        state = self.state(transaction)
        possible = state.stretches.possible(wanted)
        if possible and possible[0] is state.lake:
            removed = self.tail.removed(transaction, state.entries)
            needed = list({*columns, "seq"}) if len(removed) else columns
            lake, skipped = state.lake, id_filters.ruled_out(transaction, wanted)
            for rows in self.lake.read(lake.table_id, lake.version, needed, wanted, skipped):
                yield rows.filter(~np.isin(rows["seq"], removed)) if len(removed) else rows
        entries = [one for one in possible if isinstance(one, TailEntry)]
        yield from self.tail.read(transaction, entries, state.entries, columns)
