"""Records that could not be read, kept with their bytes, origin and reason."""

from uuid import UUID

import pyarrow as pa

from monitor.limits import MIB
from monitor.store.database import Database, Row

SOURCES = ("file", "http", "kafka", "otlp")
_PAGE_ROWS = 20_000
_PAGE_BYTES = 32 * MIB


def add(db: Database, rejects: pa.Table) -> None:
    """Stores those whose place has not been rejected before."""
    if not len(rejects):
        return
    fresh = db.arrow(
        """
        SELECT * EXCLUDE (position) FROM incoming ANTI JOIN rejects USING (place)
        QUALIFY place IS NULL OR row_number() OVER (PARTITION BY place) = 1
        ORDER BY received_at, position
        """,
        incoming=rejects,
    )
    db.insert("rejects", fresh)
    db.execute("INSERT INTO reject_totals SELECT source, count(*) FROM f GROUP BY source", f=fresh)


def withdraw(db: Database, places: list[int]) -> None:
    """For spans that turned out to be a step inside a request, and not one of their own."""
    withdrawn = pa.table({"place": pa.array(places, pa.uint64())})
    db.execute("DELETE FROM rejects WHERE place IN (FROM withdrawn)", withdrawn=withdrawn)


def totals(db: Database) -> dict[str, int]:
    """How many records each source has ever had rejected."""
    rows = db.rows("SELECT source, sum(records) AS records FROM reject_totals GROUP BY source")
    return {row["source"]: row["records"] for row in rows}


def replayable(db: Database, after: UUID) -> list[Row]:
    """The next rejected log records, oldest first. Spans are left out: no setting changes them."""
    waiting = "FROM rejects WHERE id > $after AND source <> 'otlp' AND octet_length(payload) > 0"
    last = db.value(
        f"""
        SELECT id FROM (
            SELECT id, octet_length(payload) AS size {waiting} ORDER BY id LIMIT {_PAGE_ROWS}
        ) QUALIFY sum(size) OVER (ORDER BY id) - size < {_PAGE_BYTES} ORDER BY id DESC LIMIT 1
        """,
        {"after": after},
    )
    return db.rows(
        f"""
        SELECT id, origin, reason, payload, place,
            epoch_ms(coalesce(source_time, received_at)) AS time_ms
        {waiting} AND id <= $last ORDER BY rowid
        """,
        {"after": after, "last": last},
    )


def settle(db: Database, replayed: list[UUID], still_rejected: dict[UUID, str]) -> None:
    """Removes the rejects that a replay has read, and gives the others their new reasons."""
    outcomes = pa.table(
        {
            "id": list(map(str, replayed)),
            "reason": pa.array(map(still_rejected.get, replayed), pa.string()),
        }
    )
    db.execute(
        """
        MERGE INTO rejects r USING outcomes o ON r.id = o.id::UUID
        WHEN MATCHED AND o.reason IS NULL THEN DELETE
        WHEN MATCHED AND o.reason <> r.reason THEN UPDATE SET reason = o.reason
        """,
        outcomes=outcomes,
    )
