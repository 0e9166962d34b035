"""Counts requests between any two instants, where rollups know only quarters of an hour."""

from datetime import datetime

from monitor.store.database import Database
from monitor.store.traffic import rollups


def requests_between(db: Database, pipeline: str, start: datetime, end: datetime) -> int | None:
    """After retention it is a lower bound, or None where there may or may not have been any."""
    sql = """
        SELECT coalesce(sum(requests) FILTER (first_at >= $start AND last_at < $end), 0) AS inside,
            coalesce(sum(requests), 0) AS near, min(first_at) AS first_at, max(last_at) AS last_at
        FROM traffic WHERE pipeline = $pipeline AND last_at >= $start AND first_at < $end
    """
    bounds = {"pipeline": pipeline, "start": start, "end": end}
    [summed] = rollups.query(db, sql, **bounds)
    if summed["inside"] == summed["near"]:
        return int(summed["inside"])
    [kept] = db.rows(
        """SELECT count(*) FILTER (timestamp >= $start AND timestamp < $end) AS inside,
                  count(*) AS near
           FROM request_log
           WHERE pipeline = $pipeline AND timestamp BETWEEN $first_at AND $last_at""",
        bounds | {"first_at": summed["first_at"], "last_at": summed["last_at"]},
    )
    return int(max(kept["inside"], summed["inside"])) or (0 if kept["near"] else None)
