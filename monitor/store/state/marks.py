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


def replace_noticed(db: Database, pipeline: str, after: datetime, marks: Sequence[Row]) -> None:
    with db.transaction():
        db.execute("DELETE FROM marks WHERE pipeline = ? AND noticed_at > ?", [pipeline, after])
        db.insert("marks", marks)
