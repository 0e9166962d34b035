"""The columns that no request owns, but whose text can name a user, a request or a document."""

from collections.abc import Callable
from typing import NamedTuple

from monitor.store.database import Database


class Column(NamedTuple):
    table: str
    name: str
    is_json: bool = False


EVIDENCE = (
    Column("drift_findings", "finding", is_json=True),
    Column("incidents", "details", is_json=True),
)
# The evidence comes last, since it says which names to look for in the others.
COLUMNS = (
    Column("drift_acceptances", "segment"),
    *(Column("incidents", name) for name in ("segment", "title", "summary")),
    Column("incidents", "told", is_json=True),
    Column("marks", "text"),
    Column("review_incidents", "title"),
    Column("review_labels", "notes"),
    Column("review_uploads", "name"),
    Column("review_baselines", "reason"),
    Column("alert_events", "message", is_json=True),
    Column("firing_alerts", "message", is_json=True),
    Column("outbox", "last_error"),
    Column("golden_replays", "figures", is_json=True),
    Column("job_runs", "error"),
    *EVIDENCE,
)


def values(db: Database, column: Column) -> list[str]:
    table, name, _ = column
    return db.column(f"SELECT DISTINCT {name}::VARCHAR FROM {table} WHERE {name} IS NOT NULL")


def rewrite(db: Database, column: Column, change: Callable[[str], str]) -> None:
    table, name, _ = column
    # Nearly all stay as they are, and are looked through without holding up other writers.
    unchanged = {old for old in values(db, column) if change(old) == old}
    with db.transaction():
        for old in set(values(db, column)) - unchanged:
            sql = f"UPDATE {table} SET {name} = ? WHERE {name}::VARCHAR = ?"
            db.execute(sql, [change(old), old])
