"""The alerts that are firing, and the history of events."""

from datetime import datetime

from monitor.store.database import Database, Row

EVENT_COLUMNS = 'key, pipeline, severity, since, message, id, kind, happened_at AS "at", escalated'
_OF_PIPELINE = "($1::VARCHAR IS NULL OR pipeline = $1)"


def firing(db: Database, pipeline: str | None) -> list[Row]:
    return db.rows(
        f"SELECT * FROM firing_alerts WHERE {_OF_PIPELINE} ORDER BY since DESC, key", [pipeline]
    )


def firing_under(db: Database, key: str) -> Row | None:
    return db.row("SELECT * FROM firing_alerts WHERE key = ?", [key])


def set_firing(db: Database, alert: Row) -> None:
    clear_firing(db, alert["key"])
    db.insert("firing_alerts", [alert])


def clear_firing(db: Database, key: str) -> None:
    db.execute("DELETE FROM firing_alerts WHERE key = ?", [key])


def add_event(db: Database, alert: Row, kind: str, at: datetime, escalated: bool = False) -> None:
    event_id = db.value("SELECT coalesce(max(id), 0) + 1 FROM alert_events")
    event = {"id": event_id, "kind": kind, "happened_at": at, "escalated": escalated}
    db.insert("alert_events", [alert | event])
    db.execute(
        "INSERT INTO outbox (channel, event_id) SELECT name, ? FROM alert_channels", [event_id]
    )


def was_announced(db: Database, key: str) -> bool:
    sql = "SELECT count(*) FROM alert_events WHERE key = ? AND kind = 'announcement'"
    return bool(db.value(sql, [key]))


def history(db: Database, pipeline: str | None, limit: int) -> list[Row]:
    return db.rows(
        f"SELECT {EVENT_COLUMNS} FROM alert_events WHERE {_OF_PIPELINE} ORDER BY id DESC LIMIT $2",
        [pipeline, limit],
    )


def since(db: Database, start: datetime) -> list[Row]:
    sql = f"SELECT {EVENT_COLUMNS} FROM alert_events WHERE happened_at >= ? ORDER BY id"
    return db.rows(sql, [start])
