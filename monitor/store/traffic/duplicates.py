"""Finds resent requests.

Within a pipeline, a request is resent if it has the id and timestamp of an earlier one. Without a
timestamp of its own, it is resent if its id came within an hour, or its place was read before.
"""

from collections import defaultdict
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.store.database import Database

_SAME_ID_WITHIN = timedelta(hours=1)
_FEW = 2_000
_NEAR = "timestamp BETWEEN ? AND ? AND seq > ?"
_KEYS = ["id_hash", "pipeline", "timestamp", "received_at", "timed", "place"]


def find_resent(db: Database, requests: pa.Table, after_seq: int = 0) -> NDArray[np.bool_]:
    """Those that repeat one of the batch, or a stored one past `after_seq`."""
    keys = requests.select(_KEYS).append_column("row", pa.array(np.arange(len(requests))))
    resent = np.zeros(len(keys), dtype=np.bool_)
    timed = keys["timed"].to_numpy()
    resent[_stored_near(db, _where(keys, timed), timedelta(0), after_seq)] = True
    if not timed.all():
        untimed = keys.filter(~timed)
        resent[_stored_near(db, untimed, _SAME_ID_WITHIN, after_seq)] = True
        # One that takes its time from its source has the same time whenever it is read.
        undated = untimed.filter(pc.field("timestamp") == pc.field("received_at"))
        resent[_stored_places(db, undated.filter(pc.is_valid(undated["place"])), after_seq)] = True
    resent[_repeated_within(_where(keys, ~resent))] = True
    return resent


def _where(keys: pa.Table, wanted: NDArray[np.bool_]) -> pa.Table:
    return keys if wanted.all() else keys.filter(wanted)


def _stored_near(db: Database, keys: pa.Table, slack: timedelta, after_seq: int) -> list[int]:
    if not len(keys):
        return []
    span = pc.min_max(keys["timestamp"]).as_py()
    bounds = [span["min"] - slack, span["max"] + slack, after_seq]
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
    return len(nearby) < _FEW and not np.isin(np.array(nearby, np.uint64), keys["id_hash"]).any()


def _stored_places(db: Database, keys: pa.Table, after_seq: int) -> list[int]:
    if not len(keys):
        return []
    sql = "SELECT row FROM keys SEMI JOIN (FROM request_log WHERE seq > ?) USING (place)"
    return db.column(sql, [after_seq], keys=keys)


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
