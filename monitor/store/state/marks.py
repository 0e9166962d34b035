"""Deploys, re-indexes and other changes. One that ragmon saw itself has a `noticed_at`."""

from collections.abc import Sequence
from datetime import datetime

from monitor.store.database import Database, Row


def add(db: Database, mark: Row) -> None:
    db.execute(
        """
        INSERT INTO marks (pipeline, marked_at, text)
        SELECT $pipeline::VARCHAR, $at::TIMESTAMPTZ, $text
        EXCEPT SELECT pipeline, marked_at, text FROM marks
        """,
        mark,
    )


def search(db: Database, pipeline: str | None, since: datetime | None = None) -> list[Row]:
    return db.rows(
        """
        SELECT marked_at AS "at", text, pipeline, noticed_at IS NOT NULL AS automatic FROM marks
        WHERE ($pipeline IS NULL OR pipeline IS NULL OR pipeline = $pipeline)
            AND ($since IS NULL OR marked_at >= $since)
        ORDER BY marked_at, text
        """,
        {"pipeline": pipeline, "since": since},
    )


def replace_noticed(db: Database, pipeline: str, after: datetime, marks: Sequence[Row]) -> bool:
    """Returns whether they differ from those that were stored."""
    later, given = "FROM marks WHERE pipeline = ? AND noticed_at > ?", [pipeline, after]
    rows = [(mark["at"], mark["text"], mark["noticed_at"]) for mark in marks]
    stored = db.rows(f"SELECT marked_at, text, noticed_at {later}", given)
    if sorted(rows) == sorted(tuple(row.values()) for row in stored):
        return False
    columns = ("pipeline", "marked_at", "text", "noticed_at")
    with db.transaction():
        db.execute(f"DELETE {later}", given)
        db.insert("marks", [dict(zip(columns, (pipeline, *row), strict=True)) for row in rows])
    return True
