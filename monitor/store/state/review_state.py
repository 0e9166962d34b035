"""What the weekly loop remembers: baselines, what verdicts rest on, posts, and weeks drawn."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from monitor.quality.verdict import Verdict
from monitor.store.database import Database
from monitor.store.state.review_queue import ReviewBatch
from monitor.store.state.shared_settings import Figure
from monitor.weeks import Week

_AS_DRAWN = "SEMI JOIN review_batches USING (pipeline, week, drawn_at)"


@dataclass(frozen=True)
class BaselineChange:
    pipeline: str
    kind: Literal["value", "weeks", "relearn", "target"]
    value: float | None
    weeks: tuple[Week, ...]
    from_week: Week | None
    set_by: str
    reason: str
    set_at: datetime
    after_recovery: bool = False
    """It waits for the first week from `from_week` on that is ok against the old baseline."""


@dataclass(frozen=True)
class CitedIncident:
    id: int
    title: str
    began_at: datetime


def add_baseline_change(db: Database, change: BaselineChange) -> None:
    with db.transaction():
        stored = {
            "id": db.value("SELECT count(*) + 1 FROM review_baselines"),
            "weeks": [week.monday for week in change.weeks],
            "from_week": change.from_week and change.from_week.monday,
        }
        db.insert("review_baselines", [vars(change) | stored])
        if change.kind != "target":
            db.execute(
                "DELETE FROM verdicts_before_upgrade"
                " WHERE pipeline = $1 AND ($2 IS NULL OR week >= $2)",
                [change.pipeline, stored["from_week"]],
            )


def baseline_changes(db: Database, pipeline: str | None = None) -> list[BaselineChange]:
    """Oldest first."""
    rows = db.rows(
        "SELECT * EXCLUDE (id) FROM review_baselines WHERE $1 IS NULL OR pipeline = $1 ORDER BY id",
        [pipeline],
    )
    for row in rows:
        row["weeks"] = tuple(map(Week, row["weeks"]))
        row["from_week"] = row["from_week"] and Week(row["from_week"])
    return [BaselineChange(**row) for row in rows]


def set_pending(db: Database, pipeline: str, due_at: datetime | None) -> None:
    """Says when the pipeline's verdict is to be posted, or with None that it has been."""
    with db.transaction():
        db.execute("DELETE FROM review_pending WHERE pipeline = ?", [pipeline])
        if due_at:
            db.execute("INSERT INTO review_pending VALUES (?, ?)", [pipeline, due_at])


def pending(db: Database) -> dict[str, datetime]:
    return {row["pipeline"]: row["due_at"] for row in db.rows("FROM review_pending")}


def note_posted(db: Database, pipeline: str, week: Week, outcome: str) -> bool:
    """False if this outcome of the week was posted before."""
    with db.transaction():
        if was_posted(db, pipeline, week, outcome):
            return False
        db.execute("INSERT INTO review_posts VALUES (?, ?, ?)", [pipeline, week.monday, outcome])
    return True


def was_posted(db: Database, pipeline: str, week: Week, outcome: str) -> bool:
    sql = "FROM review_posts WHERE pipeline = ? AND week = ? AND outcome = ?"
    return bool(db.row(sql, [pipeline, week.monday, outcome]))


def verdicts_before_upgrade(db: Database) -> dict[tuple[str, Week], list[Verdict]]:
    """What 0.1.0 posted, under rules that it did not record, while the labels are as they were."""
    rows = db.rows("FROM verdicts_before_upgrade NATURAL JOIN review_totals")
    return {(row["pipeline"], Week(row["week"])): row["verdicts"] for row in rows}


def rule_versions(db: Database, figure: Figure) -> dict[tuple[str, Week], int]:
    """Of the weeks that were first judged by an earlier version of the rule."""
    rows = db.rows(f"FROM rule_versions {_AS_DRAWN} WHERE figure = ?", [figure])
    return {(row["pipeline"], Week(row["week"])): row["version"] for row in rows}


def cite_incident(db: Database, sample: ReviewBatch, incident: CitedIncident) -> None:
    key = {"pipeline": sample.pipeline, "week": sample.week.monday, "drawn_at": sample.drawn_at}
    db.insert("review_incidents", [key | vars(incident)])


def cited_incidents(db: Database, pipeline: str | None) -> dict[tuple[str, Week], CitedIncident]:
    rows = db.rows(
        f"FROM review_incidents {_AS_DRAWN} WHERE $1 IS NULL OR pipeline = $1", [pipeline]
    )
    return {
        (row["pipeline"], Week(row["week"])): CitedIncident(
            row["id"], row["title"], row["began_at"]
        )
        for row in rows
    }


def forget_posted(db: Database, pipeline: str, week: Week) -> bool:
    """False if nothing was posted about the week."""
    sql = "DELETE FROM review_posts WHERE pipeline = ? AND week = ? RETURNING outcome"
    return bool(db.column(sql, [pipeline, week.monday]))


def posted_after(db: Database, pipeline: str, week: Week) -> bool:
    sql = "SELECT count(*) > 0 FROM review_posts WHERE pipeline = ? AND week > ?"
    return bool(db.value(sql, [pipeline, week.monday]))


def last_scheduled(db: Database) -> Week | None:
    monday = db.value("SELECT max(week) FROM review_scheduled")
    return Week(monday) if monday else None


def note_scheduled(db: Database, week: Week) -> None:
    db.execute(
        "INSERT INTO review_scheduled SELECT ?::DATE EXCEPT FROM review_scheduled", [week.monday]
    )
