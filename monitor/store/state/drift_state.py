"""What drift detection keeps between runs. It stays when retention removes the requests."""

from collections.abc import Sequence
from dataclasses import dataclass, field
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


@dataclass
class Kept:
    """What earlier analyses have left of one pipeline. It holds for as long as that is leased."""

    checkpoints: list[Position] = field(default_factory=list)
    """Those in the format that was asked for, the newest first."""
    furthest: Position = START
    """Of its checkpoints in any format."""
    acceptances: list[Row] = field(default_factory=list)
    findings: list[Row] = field(default_factory=list)
    marks: list[Row] = field(default_factory=list)
    """Those that ragmon made itself."""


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
        db.insert("drift_progress", [vars(one) for one in changed])


def kept(db: Database, pipelines: Sequence[str], form: str) -> dict[str, Kept]:
    """A statement costs more than analysing a small pipeline, so each serves all of them."""

    def rows(columns: str, table: str, order: str) -> list[Row]:
        sql = f"SELECT {columns} FROM {table} WHERE list_contains(?, pipeline) ORDER BY {order}"
        return db.rows(sql, [list(pipelines)])

    found = {name: Kept() for name in pipelines}
    for row in rows("pipeline, through_time, through_seq, format", "drift_checkpoints", "ALL DESC"):
        one, at = found[row["pipeline"]], Position(row["through_time"], row["through_seq"])
        one.furthest = max(one.furthest, at)
        one.checkpoints += [at] if row["format"] == form else []
    # An acceptance without a test is for every segment, and has no `segment_key`.
    key = f"CASE WHEN test IS NOT NULL THEN {short_hash('segment')} END AS segment_key"
    for row in rows(f"*, {key}", "drift_acceptances", "since"):
        found[row["pipeline"]].acceptances.append(row)
    for row in rows("*", "drift_findings", "source, key"):
        found[row["pipeline"]].findings.append(row)
    for row in rows("*", "marks", "marked_at"):
        found[row["pipeline"]].marks += [row] if row["noticed_at"] else []
    return found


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


def save_checkpoint(
    db: Database, pipeline: str, at: Position, form: str, state: bytes, earlier: Sequence[Position]
) -> None:
    """Of it and the `earlier` ones, newest first, keeps the newest few and the first of each recent
    day, for late records to go back to."""
    stored = [at, *earlier]
    first_of_day = {position.time // _DAY: position for position in stored}
    staying = stored[:_RECENT_CHECKPOINTS] + list(first_of_day.values())[:_DAILY_CHECKPOINTS]
    with db.transaction():
        db.execute(
            """
            DELETE FROM drift_checkpoints
            WHERE pipeline = ? AND (format != ? OR NOT list_contains(?, through_seq))
            """,
            [pipeline, form, [position.seq for position in staying]],
        )
        db.execute(
            "INSERT INTO drift_checkpoints VALUES (?, ?, ?, ?, ?)",
            [pipeline, at.time, at.seq, form, state],
        )


def acceptances(db: Database, pipeline: str | None) -> list[Row]:
    """Oldest first."""
    sql = "FROM drift_acceptances WHERE pipeline IS NOT DISTINCT FROM ? ORDER BY since"
    return db.rows(sql, [pipeline])


def add_acceptances(db: Database, rows: Sequence[Row]) -> None:
    db.insert("drift_acceptances", rows)
