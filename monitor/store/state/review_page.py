"""What the review page keeps between keystrokes: who has which request open, and recent actions."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from monitor.quality.labels import Label
from monitor.store.database import Database
from monitor.weeks import Week

_LEFT_OPEN = timedelta(minutes=5)
_RENEWED_AFTER = timedelta(seconds=30)
_ACTIONS_KEPT = timedelta(days=30)


@dataclass(frozen=True)
class Action:
    id: str
    reviewer: str
    seq: int | None
    done_at: datetime
    changed_audit: bool = False
    was_faithful: bool | None = None


def open_to_others(db: Database, reviewer: str, now: datetime) -> dict[int, list[str]]:
    """By seq: who else has it on screen."""
    rows = db.rows(
        "SELECT seq, reviewer FROM review_open WHERE reviewer <> ? AND seen_at > ? ORDER BY 2",
        [reviewer, now - _LEFT_OPEN],
    )
    names: dict[int, list[str]] = {}
    for row in rows:
        names.setdefault(row["seq"], []).append(row["reviewer"])
    return names


def set_open(db: Database, reviewer: str, seq: int | None, now: datetime) -> None:
    fresh = "SELECT 1 FROM review_open WHERE reviewer = ? AND seq = ? AND seen_at > ?"
    if db.value(fresh, [reviewer, seq, now - _RENEWED_AFTER]):
        return
    with db.transaction():
        db.execute(
            "DELETE FROM review_open WHERE reviewer = ? OR seen_at < ?",
            [reviewer, now - _LEFT_OPEN],
        )
        if seq is not None:
            db.execute("INSERT INTO review_open VALUES (?, ?, ?)", [reviewer, seq, now])


def action(db: Database, action_id: str, reviewer: str) -> Action | None:
    sql = "SELECT * FROM review_actions WHERE id = ? AND reviewer = ?"
    row = db.row(sql, [action_id, reviewer])
    return Action(**row) if row else None


def add_action(db: Database, done: Action) -> None:
    with db.transaction():
        db.execute("DELETE FROM review_actions WHERE done_at < ?", [done.done_at - _ACTIONS_KEPT])
        db.execute("INSERT INTO review_actions VALUES (?, ?, ?, ?, ?, ?)", [*vars(done).values()])


def take_last_audit(db: Database, reviewer: str, pipeline: str, week: Week) -> Action | None:
    """The reviewer's last change in the queue, if it was to an audit. It then counts as undone."""
    own = """
        reviewer = $1 AND seq IN (SELECT seq FROM review_requests WHERE pipeline = $2 AND week = $3)
    """
    with db.transaction():
        row = db.row(
            f"""
            SELECT * FROM review_actions WHERE {own} AND changed_audit AND NOT EXISTS (
                SELECT 1 FROM review_labels WHERE {own} AND NOT undone AND labelled_at > done_at
            )
            ORDER BY done_at DESC LIMIT 1
            """,
            [reviewer, pipeline, week.monday],
        )
        if row is None:
            return None
        db.execute("UPDATE review_actions SET changed_audit = false WHERE id = ?", [row["id"]])
    return Action(**row)


def earlier_marks(db: Database, seq: int, reviewer: str) -> list[Label]:
    """Each version of the reviewer's marks on a request, the newest first."""
    rows = db.rows(
        """
        SELECT relevant, not_relevant, missing, none_relevant, unanswerable FROM review_labels
        WHERE seq = ? AND reviewer = ? AND NOT undone ORDER BY id DESC
        """,
        [seq, reviewer],
    )
    for row in rows:
        row.update({name: frozenset(row[name]) for name in ("relevant", "not_relevant", "missing")})
    return [Label(reviewer, **row) for row in rows]
