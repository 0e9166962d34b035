"""When a daemon was running."""

from datetime import datetime

from monitor.store.database import Database


def record(db: Database, started_at: datetime, seen_at: datetime) -> None:
    with db.transaction():
        db.execute("DELETE FROM uptime WHERE started_at = ?", [started_at])
        db.execute("INSERT INTO uptime VALUES (?, ?)", [started_at, seen_at])


def stretches(db: Database) -> list[tuple[datetime, datetime]]:
    """Oldest first. They can overlap, after the clock was set back."""
    rows = db.rows("FROM uptime ORDER BY started_at")
    return [(row["started_at"], row["seen_at"]) for row in rows]
