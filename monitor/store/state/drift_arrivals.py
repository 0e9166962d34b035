"""What has arrived for each pipeline. It is apart from its progress, which one analysis owns."""

from collections.abc import Sequence

from monitor.store.database import Database, Row


def add(db: Database, rows: Sequence[Row]) -> None:
    db.insert("drift_arrivals", rows)


def take(db: Database, pipelines: Sequence[str]) -> list[Row]:
    """Those with the latest requests come last."""
    sql = """
        DELETE FROM drift_arrivals WHERE list_contains(?, pipeline)
        RETURNING pipeline, earliest, newest, received_at
    """
    with db.transaction():
        rows = db.rows(sql, [list(pipelines)])
    return sorted(rows, key=lambda row: row["newest"] or row["earliest"])


def pipelines(db: Database) -> dict[str, bool]:
    """All that drift detection knows of, and whether each has anything to analyse."""
    rows = db.rows(
        """
        SELECT pipeline, bool_or(stale) AS stale FROM (
            SELECT pipeline, stale_from IS NOT NULL AS stale FROM drift_progress
            UNION ALL SELECT pipeline, true FROM drift_arrivals
        ) GROUP BY pipeline ORDER BY pipeline
        """
    )
    return {row["pipeline"]: row["stale"] for row in rows}
