"""Records that could not be read, kept with their bytes, origin and reason."""

from collections.abc import Iterator
from uuid import UUID

import numpy as np
import pyarrow as pa

from monitor.limits import MIB
from monitor.store import Between, padding
from monitor.store.database import Database, Row

SOURCES = ("file", "http", "kafka", "otlp")
_FIRST = UUID(int=0)
_PAGE_SLOTS = 32 * MIB // padding.SLOT_BYTES


def add(db: Database, rejects: pa.Table) -> None:
    """Stores those whose place has not been rejected before."""
    if not len(rejects):
        return
    with db.narrowed("rejects", place=rejects["place"]):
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
    with db.narrowed("rejects", place=withdrawn["place"]):
        db.execute(
            "DELETE FROM rejects_padded WHERE place IN (FROM withdrawn)", withdrawn=withdrawn
        )


def totals(db: Database) -> dict[str, int]:
    """How many records each source has ever had rejected."""
    rows = db.rows("SELECT source, sum(records) AS records FROM reject_totals GROUP BY source")
    return {row["source"]: row["records"] for row in rows}


def replayable(db: Database, after: UUID, *, in_kafka: bool) -> list[Row]:
    """The next rejected log records, oldest first. Spans are left out: no setting changes them.

    With `in_kafka`, also Kafka's records whose bytes were not kept.
    """
    columns = """
        id::VARCHAR AS id, origin, reason, payload, place,
        epoch_ms(coalesce(source_time, received_at)) AS time_ms
    """
    where = "source <> 'otlp' AND (octet_length(payload) > 0 OR ($in_kafka AND source = 'kafka'))"
    for page in pages(db, columns, where, after, in_kafka=in_kafka):
        return [row | {"id": UUID(row["id"])} for row in page.to_pylist()]
    return []


def pages(
    db: Database, columns: str, where: str, after: UUID = _FIRST, **params: object
) -> Iterator[pa.Table]:
    """Those that match, in pages that fit in memory, oldest first. No page is empty."""
    # With their padding, so many rows hold a bounded number of bytes.
    ids = f"SELECT id FROM rejects_padded WHERE id > ? ORDER BY id LIMIT {_PAGE_SLOTS}"
    sql = f"SELECT {columns} FROM rejects r WHERE r.id > $after AND r.id <= $last AND ({where})"
    while True:
        with db.narrowed("rejects", id=Between(after)):
            if not (last := db.value(f"SELECT max(id) FROM ({ids})", [after])):
                return
        with db.narrowed("rejects", id=Between(after, last)):
            page = db.arrow(sql, params | {"after": after, "last": last})
        if len(page):
            yield page
        after = last


def settle(db: Database, replayed: list[UUID], still_rejected: dict[UUID, str]) -> None:
    """Removes the rejects that a replay has read, and gives the others their new reasons."""
    outcomes = pa.table(
        {
            "id": list(map(str, replayed)),
            "reason": pa.array(map(still_rejected.get, replayed), pa.string()),
        }
    )
    with db.narrowed("rejects", id=outcomes["id"]):
        db.execute(
            """
            MERGE INTO rejects_padded r USING outcomes o ON r.id = o.id::UUID
            WHEN MATCHED AND o.reason IS NULL THEN DELETE
            WHEN MATCHED AND o.reason <> r.reason THEN UPDATE SET reason = o.reason
            """,
            outcomes=outcomes,
        )
