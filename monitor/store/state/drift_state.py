"""What drift detection keeps between runs. It stays when retention removes the requests."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime

from monitor.store import Between
from monitor.store.database import Database, Row
from monitor.store.traffic.drift_requests import short_hash

_DAY = 86_400 * 10**6
_RECENT_CHECKPOINTS, _DAILY_CHECKPOINTS = 2, 3


@dataclass
class Progress:
    pipeline: str
    analysed_through: datetime | None = None
    live: bool = False
    silent_through: datetime | None = None
    unread: bool = False
    stale_from: datetime | None = None
    rewound_at: datetime | None = None


@dataclass(frozen=True, order=True)
class Position:
    """A place in a pipeline's requests, which are ordered by time and then by arrival."""

    time: int
    seq: int


START = Position(0, 0)


def marks(db: Database) -> Row:
    return db.rows("FROM drift_marks")[0]


def set_marks(db: Database, requests: int, feedback: int) -> None:
    db.execute("UPDATE drift_marks SET requests = ?, feedback = ?", [requests, feedback])


def set_rejects_state(db: Database, state: str) -> None:
    db.execute("UPDATE drift_marks SET rejects = ?", [state])


def progress(db: Database) -> dict[str, Progress]:
    return {row["pipeline"]: Progress(**row) for row in db.rows("FROM drift_progress")}


def save_progress(db: Database, changed: Sequence[Progress]) -> None:
    with db.transaction():
        names = [one.pipeline for one in changed]
        db.execute("DELETE FROM drift_progress WHERE list_contains(?, pipeline)", [names])
        db.insert("drift_progress", [asdict(one) for one in changed])


def checkpoints(db: Database, pipeline: str, form: str) -> list[Position]:
    """Those in this format, the newest first."""
    rows = db.rows(
        """
        SELECT through_time, through_seq FROM drift_checkpoints
        WHERE pipeline = ? AND format = ? ORDER BY ALL DESC
        """,
        [pipeline, form],
    )
    return [Position(row["through_time"], row["through_seq"]) for row in rows]


def load_checkpoint(db: Database, pipeline: str, at: Position, form: str) -> bytes | None:
    with db.narrowed("drift_checkpoints", through_seq=Between(at.seq, at.seq)):
        state: bytes | None = db.value(
            """SELECT state FROM drift_checkpoints
               WHERE pipeline = ? AND through_seq = ? AND format = ?""",
            [pipeline, at.seq, form],
        )
    return state


def drop_checkpoints_after(db: Database, pipeline: str, at: Position) -> None:
    db.execute(
        "DELETE FROM drift_checkpoints WHERE pipeline = ? AND (through_time, through_seq) > (?, ?)",
        [pipeline, at.time, at.seq],
    )


def save_checkpoint(db: Database, pipeline: str, at: Position, form: str, state: bytes) -> None:
    """Keeps the newest few and the first of each recent day, for late records to go back to."""
    with db.transaction():
        db.execute(
            "INSERT INTO drift_checkpoints VALUES (?, ?, ?, ?, ?)",
            [pipeline, at.time, at.seq, form, state],
        )
        stored = checkpoints(db, pipeline, form)
        first_of_day = {position.time // _DAY: position for position in stored}
        kept = stored[:_RECENT_CHECKPOINTS] + list(first_of_day.values())[:_DAILY_CHECKPOINTS]
        db.execute(
            """
            DELETE FROM drift_checkpoints
            WHERE pipeline = ? AND (format != ? OR NOT list_contains(?, through_seq))
            """,
            [pipeline, form, [position.seq for position in kept]],
        )


def acceptances(db: Database, pipeline: str | None) -> list[Row]:
    """Oldest first. One without a test is for every segment, and has no `segment_key`."""
    return db.rows(
        f"""
        SELECT *, CASE WHEN test IS NOT NULL THEN {short_hash("segment")} END AS segment_key
        FROM drift_acceptances WHERE pipeline IS NOT DISTINCT FROM ? ORDER BY since
        """,
        [pipeline],
    )


def add_acceptances(db: Database, rows: Sequence[Row]) -> None:
    db.insert("drift_acceptances", rows)
