"""Finds resent requests.

Within a pipeline, a request is resent if it has the id and timestamp of an earlier one. Without a
timestamp of its own, it is resent if its id came within an hour, or its place was read before.
"""

from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.store.database import Database
from monitor.store.traffic.stored_hashes import EVER, Hashed, Stretch, stretches_with

_SAME_ID_WITHIN = timedelta(hours=1)
_FEW = 2_000
_WITHIN = "seq > ? AND seq <= ?"
_NEAR = f"timestamp BETWEEN ? AND ? AND {_WITHIN}"
_KEYS = ["id_hash", "pipeline", "timestamp", "received_at", "timed", "place"]


class NewestIds:
    """The `id_hash` of every request from some time on, which spares live traffic the search.

    It is true only while `add` is given all the requests that are stored.
    """

    def __init__(self, db: Database, requests: pa.Table) -> None:
        since = pc.min(requests["timestamp"])
        sql = f"SELECT id_hash FROM request_log_padded WHERE timestamp >= ? LIMIT {_FEW}"
        found = db.column(sql, [since.as_py()])
        self._hashes = set(found)
        self._since: int | None = since.value if len(found) < _FEW else None

    def add(self, requests: pa.Table) -> None:
        self._hashes.update(requests["id_hash"].to_numpy().tolist())

    def rule_out_resends(self, requests: pa.Table) -> bool:
        hashes = set(requests["id_hash"].to_numpy().tolist())
        return (
            self._since is not None
            and len(hashes) == len(requests)
            and self._hashes.isdisjoint(hashes)
            and pc.min(requests["timestamp"]).value >= self._since
            and pc.all(requests["timed"]).as_py()
        )


def find_resent(db: Database, requests: pa.Table, among: Stretch) -> NDArray[np.bool_]:
    """Those that repeat one of the batch, or a stored one of that stretch."""
    keys = requests.select(_KEYS).append_column("row", pa.array(np.arange(len(requests))))
    resent = np.zeros(len(keys), dtype=np.bool_)
    timed = keys["timed"].to_numpy()
    resent[_stored_near(db, _where(keys, timed), timedelta(0), among)] = True
    if not timed.all():
        untimed = _where(keys, ~timed)
        since = pc.min(untimed["timestamp"]).as_py() - _SAME_ID_WITHIN
        for stretch in _narrowed(db, untimed, "id_hash", since, among):
            resent[_stored_near(db, untimed, _SAME_ID_WITHIN, stretch)] = True
        if untimed["place"].null_count < len(untimed):
            # One that takes its time from its source has the same time whenever it is read.
            undated = pc.equal(untimed["timestamp"], untimed["received_at"])
            placed = untimed.filter(pc.and_(undated, pc.is_valid(untimed["place"])))
            for stretch in _narrowed(db, placed, "place", EVER, among):
                resent[_stored_places(db, placed, stretch)] = True
    resent[_repeated_within(_where(keys, ~resent))] = True
    return resent


def _where(keys: pa.Table, wanted: NDArray[np.bool_]) -> pa.Table:
    return keys if wanted.all() else keys.filter(wanted) if wanted.any() else keys[:0]


def _narrowed(
    db: Database, keys: pa.Table, column: Hashed, since: datetime, among: Stretch
) -> list[Stretch]:
    if not len(keys):
        return []
    # It is the few that were stored while the batch waited for the write lock.
    if among.after_seq:
        return [among]
    return stretches_with(db, column, keys[column].to_numpy(), since, among.through_seq)


def _stored_near(db: Database, keys: pa.Table, slack: timedelta, among: Stretch) -> list[int]:
    if not len(keys):
        return []
    span = pc.min_max(keys["timestamp"]).as_py()
    bounds = [span["min"] - slack, span["max"] + slack, *among]
    if _none_stored(db, keys, bounds):
        return []
    near = (
        "abs(epoch_us(s.timestamp) - epoch_us(k.timestamp)) <= " + str(_micros(slack))
        if slack
        else "s.timestamp = k.timestamp"
    )
    # The bounds let DuckDB skip every row group outside the batch's own stretch of time.
    return db.column(
        f"""
        SELECT k.row FROM keys k SEMI JOIN (
            SELECT id_hash, pipeline, timestamp FROM request_log WHERE {_NEAR}
        ) s ON s.id_hash = k.id_hash AND s.pipeline = k.pipeline AND {near}
        """,
        bounds,
        keys=keys,
    )


def _none_stored(db: Database, keys: pa.Table, bounds: list[object]) -> bool:
    """Live traffic overlaps few stored requests, and a look at them costs a fifth of the join."""
    # Padding only repeats a hash, and going round the view saves each post half a millisecond.
    sql = f"SELECT id_hash FROM request_log_padded WHERE {_NEAR} LIMIT {_FEW}"
    nearby = db.column(sql, bounds)
    return len(nearby) < _FEW and (
        not nearby or set(nearby).isdisjoint(keys["id_hash"].to_numpy().tolist())
    )


def _stored_places(db: Database, keys: pa.Table, among: Stretch) -> list[int]:
    sql = f"SELECT row FROM keys SEMI JOIN (FROM request_log WHERE {_WITHIN}) USING (place)"
    return db.column(sql, [*among], keys=keys)


def _repeated_within(keys: pa.Table) -> list[int]:
    hashes = np.sort(keys["id_hash"].to_numpy())
    shared = hashes[1:][hashes[1:] == hashes[:-1]]
    if not len(shared):
        return []
    suspects = keys.filter(pc.is_in(keys["id_hash"], pa.array(shared)))
    columns = [suspects[name].to_pylist() for name in ("row", "id_hash", "pipeline", "timed")]
    instants = suspects["timestamp"].cast(pa.int64()).to_pylist()
    kept: defaultdict[tuple[int, str], dict[int, None]] = defaultdict(dict)
    repeats = []
    for row, id_hash, pipeline, timed, instant in zip(*columns, instants, strict=True):
        earlier = kept[id_hash, pipeline]
        if instant in earlier or (
            not timed
            and any(abs(instant - t) <= _micros(_SAME_ID_WITHIN) for t in reversed(earlier))
        ):
            repeats.append(row)
        else:
            earlier[instant] = None
    return repeats


def _micros(span: timedelta) -> int:
    return span // timedelta(microseconds=1)
