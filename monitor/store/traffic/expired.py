"""Knows expired requests again, so that loading them a second time does not count them twice."""

from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from monitor.store import Between
from monitor.store.database import Database
from monitor.store.traffic.expressions import numbered
from monitor.store.traffic.rollups import QUARTER, QUARTER_START

MOST_KEYS = 10_000_000
"""About 80 MB on disk. Past it, the oldest quarters of an hour are known only as a whole."""

_CACHED = "expired"
_QUARTER = timedelta(microseconds=QUARTER)
_KEY = "(xor(id_hash, epoch_us(timestamp)::UBIGINT) & 4294967295)::UINTEGER"


def add(db: Database, requests: pa.Table) -> None:
    """Call it in the transaction that deletes them."""
    # A request from spans is hashed by its span, but by its id when it is read from the archive.
    ids = requests["request_id"].to_pylist()
    by_id = pa.array([xxh3_64_intdigest(one.encode()) for one in ids], pa.uint64())
    db.execute(
        f"""
        INSERT INTO expired_requests
        SELECT pipeline, {QUARTER_START} AS quarter, {_KEY},
            if(timestamp = received_at, place, NULL)
        FROM (
            SELECT * REPLACE (unnest(list_distinct([id_hash, by_id])) AS id_hash) FROM expiring
        ) ORDER BY quarter
        """,
        expiring=requests.append_column("by_id", by_id),
    )
    db.invalidate(_CACHED)


def among(db: Database, requests: pa.Table) -> list[int]:
    """The rows of the incoming requests that were stored once, and have expired."""
    until, any_undated = db.cached(_CACHED, lambda: _extent(db))
    if until is None or not len(requests):
        return []
    keys = numbered(requests.select(["pipeline", "timestamp", "id_hash", "place"]))
    found: list[int] = []
    if (span := pc.min_max(keys["timestamp"]).as_py())["min"] < until:
        with db.narrowed("expired_requests", quarter=Between(span["min"] - _QUARTER, span["max"])):
            found += db.column(
                f"""
                WITH old AS (
                    FROM expired_requests
                    WHERE quarter > $min::TIMESTAMPTZ - to_microseconds({QUARTER})
                        AND quarter <= $max
                ),
                new AS (SELECT *, {QUARTER_START} AS quarter, {_KEY} AS key FROM keys)
                SELECT row FROM new SEMI JOIN old USING (pipeline, quarter, key)
                UNION ALL
                SELECT row FROM new
                SEMI JOIN (FROM old WHERE key IS NULL) USING (pipeline, quarter)
                """,
                span,
                keys=keys,
            )
    if any_undated and keys["place"].null_count < len(keys):
        undated = keys.filter(pc.equal(requests["timestamp"], requests["received_at"]))
        sql = "SELECT row FROM keys SEMI JOIN expired_requests USING (place)"
        found += db.column(sql, keys=undated) if len(undated) else []
    return found


def trim(db: Database) -> None:
    """A request without a time is known only by its place, so that is kept."""
    keyed = "FROM expired_requests WHERE key IS NOT NULL AND place IS NULL"
    through = db.value(
        f"""
        SELECT quarter FROM (SELECT quarter, count(*) AS keys {keyed} GROUP BY quarter)
        QUALIFY sum(keys) OVER (ORDER BY quarter DESC) > ? ORDER BY quarter DESC LIMIT 1
        """,
        [MOST_KEYS],
    )
    if through:
        with db.transaction():
            db.execute(
                "INSERT INTO expired_requests (pipeline, quarter)"
                f" SELECT DISTINCT pipeline, quarter {keyed} AND quarter <= ? ORDER BY quarter",
                [through],
            )
            db.execute(f"DELETE {keyed} AND quarter <= ?", [through])


def _extent(db: Database) -> tuple[datetime | None, bool]:
    [row] = db.rows("SELECT max(quarter) AS last, count(place) AS places FROM expired_requests")
    return row["last"] and row["last"] + _QUARTER, bool(row["places"])
