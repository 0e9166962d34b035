"""Records that could not be read, kept with their bytes, origin and reason."""

import pyarrow as pa

from monitor.store.database import Database

SOURCES = ("file", "http", "kafka", "otlp")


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


def totals(db: Database) -> dict[str, int]:
    """How many records each source has ever had rejected."""
    rows = db.rows("SELECT source, sum(records) AS records FROM reject_totals GROUP BY source")
    return {row["source"]: row["records"] for row in rows}
