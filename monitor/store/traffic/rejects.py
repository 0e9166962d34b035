"""Records that could not be read, kept with their bytes, origin and reason."""

from uuid import UUID

import numpy as np
import pyarrow as pa

from monitor.limits import MIB
from monitor.store import padding
from monitor.store.database import Database, Row

SOURCES = ("file", "http", "kafka", "otlp")
_PAGE_SLOTS = 32 * MIB // padding.SLOT_BYTES


def add(db: Database, rejects: pa.Table) -> None:
    """Stores those whose place has not been rejected before."""
    if not len(rejects):
        return
    fresh = db.arrow(
        """
        SELECT row, uuidv7() AS id FROM incoming ANTI JOIN rejects USING (place)
        QUALIFY place IS NULL OR row = min(row) OVER (PARTITION BY place) ORDER BY row
        """,
        incoming=pa.table({"row": np.arange(len(rejects)), "place": rejects["place"]}),
    )
    kept = rejects if len(fresh) == len(rejects) else rejects.take(fresh["row"])
    padding.insert(db, "rejects", kept.drop_columns("position").append_column("id", fresh["id"]))
    db.execute("INSERT INTO reject_totals SELECT source, count(*) FROM k GROUP BY source", k=kept)


def withdraw(db: Database, places: list[int]) -> None:
    """For spans that turned out to be a step inside a request, and not one of their own."""
    withdrawn = pa.table({"place": pa.array(places, pa.uint64())})
    db.execute("DELETE FROM rejects_padded WHERE place IN (FROM withdrawn)", withdrawn=withdrawn)


def totals(db: Database) -> dict[str, int]:
    """How many records each source has ever had rejected."""
    rows = db.rows("SELECT source, sum(records) AS records FROM reject_totals GROUP BY source")
    return {row["source"]: row["records"] for row in rows}


def replayable(db: Database, after: UUID, *, in_kafka: bool) -> list[Row]:
    """The next rejected log records, oldest first. Spans are left out: no setting changes them.

    With `in_kafka`, also Kafka's records whose bytes were not kept.
    """
    # With their padding, so many rows hold a bounded number of bytes.
    page = f"SELECT id FROM rejects_padded WHERE id > ? ORDER BY id LIMIT {_PAGE_SLOTS}"
    while last := db.value(f"SELECT max(id) FROM ({page})", [after]):
        rows = db.rows(
            """
            SELECT id, origin, reason, payload, place,
                epoch_ms(coalesce(source_time, received_at)) AS time_ms
            FROM rejects
            WHERE id > ? AND id <= ? AND source <> 'otlp'
                AND (octet_length(payload) > 0 OR (? AND source = 'kafka'))
            """,
            [after, last, in_kafka],
        )
        if rows:
            return rows
        after = last
    return []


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
        MERGE INTO rejects_padded r USING outcomes o ON r.id = o.id::UUID
        WHEN MATCHED AND o.reason IS NULL THEN DELETE
        WHEN MATCHED AND o.reason <> r.reason THEN UPDATE SET reason = o.reason
        """,
        outcomes=outcomes,
    )
