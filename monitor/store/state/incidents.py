"""Findings, and the incidents that they are grouped into."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from monitor.store.database import Database, Row

_OF_PIPELINE = "pipeline IS NOT DISTINCT FROM ?"
# A silence covers the same fault when it comes back.
_INCIDENTS = """
    SELECT * REPLACE (
        max(silenced_until) OVER same_fault AS silenced_until,
        arg_max(silenced_by, silenced_until) OVER same_fault AS silenced_by
    ), arg_max(told, silenced_until) OVER same_fault AS told_when_silenced
    FROM incidents WINDOW same_fault AS (PARTITION BY pipeline, signal, segment ORDER BY id)
"""


def findings(db: Database, pipeline: str | None, source: str | None = None) -> list[Row]:
    return db.rows(
        f"""
        SELECT source, key, finding FROM drift_findings
        WHERE {_OF_PIPELINE} AND source = coalesce(?, source) ORDER BY source, key
        """,
        [pipeline, source],
    )


def replace_findings(
    db: Database, pipeline: str | None, source: str, by_key: Mapping[str, str]
) -> None:
    with db.transaction():
        db.execute(
            f"DELETE FROM drift_findings WHERE {_OF_PIPELINE} AND source = ?", [pipeline, source]
        )
        rows = [
            {"pipeline": pipeline, "source": source, "key": key, "finding": finding}
            for key, finding in by_key.items()
        ]
        db.insert("drift_findings", rows)


def new_id(db: Database) -> int:
    with db.transaction():
        db.execute("UPDATE last_incident SET id = id + 1")
        return int(db.value("SELECT id FROM last_incident"))


def of_pipeline(db: Database, pipeline: str | None) -> list[Row]:
    return db.rows(f"FROM incidents WHERE {_OF_PIPELINE} ORDER BY id", [pipeline])


def replace(db: Database, ids: Sequence[int], rows: Sequence[Row]) -> None:
    with db.transaction():
        db.execute("DELETE FROM incidents WHERE list_contains(?, id)", [list(ids)])
        db.insert("incidents", rows)


def search(
    db: Database, pipeline: str | None, since: datetime | None, open_only: bool
) -> list[Row]:
    """Oldest first. The monitor's own incidents belong to every pipeline."""
    return db.rows(
        f"""
        FROM ({_INCIDENTS})
        WHERE ($pipeline IS NULL OR pipeline IS NULL OR pipeline = $pipeline)
            AND (ended_at IS NULL OR NOT $open_only AND ($since IS NULL OR ended_at >= $since))
        ORDER BY detected_at, id
        """,
        {"pipeline": pipeline, "since": since, "open_only": open_only},
    )


def silenced(db: Database, now: datetime) -> list[Row]:
    """The incidents on which a silence that still holds was set, ended ones too."""
    return db.rows("FROM incidents WHERE silenced_until > ? ORDER BY silenced_until, id", [now])


def by_id(db: Database, incident_id: int) -> Row | None:
    return db.row(f"FROM ({_INCIDENTS}) WHERE id = ?", [incident_id])


def mark(db: Database, incident_id: int, marks: Mapping[str, Any]) -> None:
    columns = ", ".join(f"{column} = ?" for column in marks)
    db.execute(f"UPDATE incidents SET {columns} WHERE id = ?", [*marks.values(), incident_id])


def lift_silences(db: Database, pipeline: str | None, signal: str, segment: str | None) -> None:
    db.execute(
        f"""
        UPDATE incidents SET silenced_until = NULL, silenced_by = NULL
        WHERE {_OF_PIPELINE} AND signal = ? AND segment IS NOT DISTINCT FROM ?
        """,
        [pipeline, signal, segment],
    )
