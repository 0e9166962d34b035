"""Which traces have stored spans, and since when. Most that arrive are new, and need no search."""

from collections.abc import Collection
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from monitor.store.database import Database

CACHED = "trace index"

# At 12 bytes each. Past this, every export is looked for among all the spans.
_MOST_TRACES = 1_000_000
_MOST_UNSORTED = 20_000
_EPOCH = datetime.fromtimestamp(0, UTC)


class _Index:
    """It may list traces that are gone. Times are whole seconds, rounded down."""

    def __init__(self, keys: NDArray[np.uint64], since: NDArray[np.uint32]) -> None:
        self.keys, self.since = keys, since
        self.unsorted: dict[int, int] = {}

    def find(self, keys: Collection[int]) -> dict[int, int]:
        found = {key: self.unsorted[key] for key in self.unsorted.keys() & keys}
        if len(self.keys):
            wanted = np.sort(np.fromiter(keys, np.uint64, len(keys)))
            rows = self.keys.searchsorted(wanted).clip(max=len(self.keys) - 1)
            rows = rows[self.keys[rows] == wanted]
            found = (
                dict(zip(self.keys[rows].tolist(), self.since[rows].tolist(), strict=True)) | found
            )
        return found

    def add(self, keys: Collection[int], second: int) -> None:
        # The clock may have gone back, so even a known trace can get an earlier time.
        earlier = {key: since for key, since in self.find(keys).items() if since < second}
        self.unsorted |= dict.fromkeys(keys, second) | earlier
        if len(self.unsorted) > _MOST_UNSORTED:
            self._sort()

    def _sort(self) -> None:
        keys = np.fromiter(self.unsorted, np.uint64)
        order = keys.argsort()
        # Each goes before an older entry of its key, where `find` meets it first.
        places = self.keys.searchsorted(keys[order])
        self.keys = np.insert(self.keys, places, keys[order])
        self.since = np.insert(
            self.since, places, np.fromiter(self.unsorted.values(), np.uint32)[order]
        )
        self.unsorted = {}


def possibly_stored(db: Database, keys: Collection[int]) -> tuple[Collection[int], datetime]:
    """Those of these traces that may have spans, and a time before which none of them came."""
    if (index := _index(db)) is None:
        return keys, _EPOCH
    found = index.find(keys)
    return found, datetime.fromtimestamp(min(found.values(), default=0), UTC)


def add(db: Database, keys: Collection[int], now: datetime) -> None:
    """Call it in the transaction that stores their spans."""
    if index := _index(db):
        index.add(keys, int(now.timestamp()))
        if len(index.keys) > _MOST_TRACES:
            db.invalidate(CACHED)


def _index(db: Database) -> _Index | None:
    def read() -> _Index | None:
        # An estimate first, since the exact count of many millions would hold up writes.
        if db.value("SELECT approx_count_distinct(trace_key) FROM spans") > _MOST_TRACES:
            return None
        traces = db.arrow(
            """SELECT trace_key, (epoch_us(min(received_at)) // 1000000)::UINTEGER AS since
            FROM spans GROUP BY trace_key ORDER BY trace_key"""
        )
        if len(traces) > _MOST_TRACES:
            return None
        return _Index(traces["trace_key"].to_numpy(), traces["since"].to_numpy())

    # Other replicas add spans too, and Postgres has an index of its own.
    return None if db.is_shared else db.cached(CACHED, read)
