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


def record(db: Database, *runs: JobRun) -> None:
    rows = ", ".join(["(?, ?, ?, ?)"] * len(runs))
    values = [value for run in runs for value in vars(run).values()]
    with db.transaction():
        db.execute(f"INSERT OR REPLACE INTO job_runs VALUES {rows}", values)
        db.invalidate("job runs")


def last_runs(db: Database) -> dict[str, JobRun]:
    return db.cached(
        "job runs",
        lambda: {row["job"]: JobRun(**row) for row in db.rows("FROM job_runs ORDER BY job")},
    )
