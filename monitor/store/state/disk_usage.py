"""The store's size and the disk's free room over the last days, and the traffic behind them."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from monitor.store.database import Database
from monitor.store.traffic import rollups


@dataclass(frozen=True)
class DiskUsage:
    measured_at: datetime
    store_bytes: int
    free_bytes: int


def history(db: Database) -> list[DiskUsage]:
    return [DiskUsage(**row) for row in db.rows("FROM disk_usage ORDER BY measured_at")]


def record(db: Database, usage: DiskUsage, kept_for: timedelta) -> None:
    with db.transaction():
        since = usage.measured_at - kept_for
        sql = "DELETE FROM disk_usage WHERE measured_at NOT BETWEEN ? AND ?"
        db.execute(sql, [since, usage.measured_at])
        db.insert("disk_usage", [vars(usage)])


def stored_requests(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM request_log"))


def traffic(db: Database, start: datetime, end: datetime) -> tuple[int, datetime | None]:
    """How many requests all pipelines had in that time, and when the first one ever was."""
    sql = """
        SELECT coalesce(sum(requests) FILTER (quarter BETWEEN $start AND $end), 0) AS requests,
            min(first_at) AS first_at
        FROM traffic
    """
    [row] = rollups.query(db, sql, start=start, end=end)
    return int(row["requests"]), row["first_at"]
