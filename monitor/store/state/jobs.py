"""When each scheduled job last ran, and how it went."""

from dataclasses import dataclass
from datetime import datetime

from monitor.store.database import Database


@dataclass(frozen=True)
class JobRun:
    job: str
    last_attempt: datetime
    last_success: datetime | None
    error: str | None
    """Why the last attempt failed; None where it worked."""


def record(db: Database, run: JobRun) -> None:
    sql = "INSERT OR REPLACE INTO job_runs VALUES ($job, $last_attempt, $last_success, $error)"
    with db.transaction():
        db.execute(sql, vars(run))
        db.invalidate("job runs")


def last_runs(db: Database) -> dict[str, JobRun]:
    return db.cached(
        "job runs",
        lambda: {row["job"]: JobRun(**row) for row in db.rows("FROM job_runs ORDER BY job")},
    )
