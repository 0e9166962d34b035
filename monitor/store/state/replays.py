"""Replays of a golden set, and the last passing one of each pipeline."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from monitor.store.database import Database


@dataclass(frozen=True)
class Replay:
    pipeline: str
    ran_at: datetime
    passed: bool
    figures: dict[str, Any]
    """`metrics`, `intervals` and `counts` as `ragmon eval --json` has them, `judge`, `failures`."""


def record(db: Database, replay: Replay, result: bytes) -> None:
    with db.transaction():
        db.execute(
            """INSERT INTO golden_replays (id, pipeline, ran_at, passed, figures)
               SELECT coalesce(max(id), 0) + 1, ?, ?, ?, ? FROM golden_replays""",
            [replay.pipeline, replay.ran_at, replay.passed, json.dumps(replay.figures)],
        )
        if replay.passed:
            set_baseline(db, replay.pipeline, result)


def set_baseline(db: Database, pipeline: str, result: bytes) -> None:
    with db.transaction():
        db.execute("DELETE FROM golden_baselines WHERE pipeline = ?", [pipeline])
        db.execute("INSERT INTO golden_baselines VALUES (?, ?)", [pipeline, result])


def with_baselines(db: Database) -> list[str]:
    return db.column("SELECT pipeline FROM golden_baselines")


def baseline(db: Database, pipeline: str) -> bytes | None:
    found: bytes | None = db.value(
        "SELECT result FROM golden_baselines WHERE pipeline = ?", [pipeline]
    )
    return found


def newest(db: Database, each: int = 1) -> list[Replay]:
    """Up to `each` replays of every pipeline, newest first."""
    rows = db.rows(
        """
        SELECT pipeline, ran_at, passed, figures FROM golden_replays WHERE id IN (
            SELECT unnest(max(id, ?)) FROM golden_replays GROUP BY pipeline
        ) ORDER BY id DESC
        """,
        [each],
    )
    return [Replay(**row | {"figures": json.loads(row["figures"])}) for row in rows]
