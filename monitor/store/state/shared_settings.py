"""Each change of a shared setting, and the old values that past weeks keep."""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from monitor.config.shared import VERDICT_RULES, ZONE, Values
from monitor.store.database import Database
from monitor.weeks import Week

Figure = Literal["recall", "answers"]


@dataclass(frozen=True)
class Recorded:
    name: str
    value: Any
    since: datetime | None
    """None for a default that was never recorded."""


def changes(db: Database) -> list[Recorded]:
    """Oldest first."""

    def read() -> list[Recorded]:
        rows = db.rows("FROM shared_settings ORDER BY id")
        return [Recorded(row["name"], json.loads(row["value"]), row["since"]) for row in rows]

    return list(db.cached("shared settings", read))


def add(db: Database, change: Recorded, old_value: Any) -> None:
    row = vars(change) | {"value": json.dumps(change.value)}
    with db.transaction():
        db.insert(
            "shared_settings", [row | {"id": db.value("SELECT count(*) FROM shared_settings") + 1}]
        )
        db.invalidate("shared settings")
        if change.name in (ZONE, *VERDICT_RULES):
            unknown = "UPDATE week_settings SET value = ? WHERE name = ? AND value IS NULL"
            db.execute(unknown, [row["value"], change.name])
            if old_value != change.value:
                _keep(db, change.name, old_value)


def kept(db: Database, figure: Figure, pipeline: str | None) -> dict[tuple[str, Week], Values]:
    """By pipeline and week. Whatever is not here follows the settings of today."""
    rows = db.rows(
        """
        FROM week_settings SEMI JOIN review_batches USING (pipeline, week, drawn_at)
        WHERE figure = $1 AND ($2 IS NULL OR pipeline = $2) AND value IS NOT NULL
        """,
        [figure, pipeline],
    )
    found: defaultdict[tuple[str, Week], Values] = defaultdict(dict)
    for row in rows:
        found[row["pipeline"], Week(row["week"])][row["name"]] = json.loads(row["value"])
    return dict(found)


def _keep(db: Database, name: str, value: Any) -> None:
    """A week keeps its zone once it is drawn, and its rules once it has a verdict."""
    from monitor.store.state import review_queue

    weeks = db.column(
        """
        SELECT DISTINCT (pipeline, week) FROM answer_grades JOIN review_requests USING (seq)
        WHERE outcome <> 'failed' AND batch = 1
        """
    )
    graded = set(weeks)
    samples = [each for each in review_queue.batches(db) if each.number == review_queue.SAMPLE]
    settled: dict[Figure, list[review_queue.ReviewBatch]] = {
        "recall": [each for each in samples if name == ZONE or not each.tally.shortfall],
        "answers": [each for each in samples if (each.pipeline, each.week.monday) in graded],
    }
    for figure, batches in settled.items():
        older = kept(db, figure, None)
        fixed = {"figure": figure, "name": name, "value": json.dumps(value)}
        db.insert(
            "week_settings",
            [
                {"pipeline": b.pipeline, "week": b.week.monday, "drawn_at": b.drawn_at, **fixed}
                for b in batches
                if name not in older.get((b.pipeline, b.week), {})
            ],
        )
