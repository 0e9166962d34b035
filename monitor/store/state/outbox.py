"""Events that wait for a channel to take them."""

from dataclasses import dataclass
from datetime import datetime

from monitor.store.database import Database, Row
from monitor.store.state.alerts import EVENT_COLUMNS


@dataclass(frozen=True)
class Delivery:
    channel: str
    event_id: int
    key: str
    attempts: int
    failed_at: datetime | None
    retry_at: datetime | None
    refused: bool

    def is_due(self, now: datetime) -> bool:
        if self.failed_at is None or self.retry_at is None:
            return True
        # A failure that lies in the future means that the clock was set back.
        return now >= self.retry_at or now < self.failed_at


@dataclass(frozen=True)
class Backlog:
    channel: str
    waiting: int
    oldest: datetime | None
    last_error: str | None


def is_idle(db: Database, channels: set[str]) -> bool:
    """Whether these are the channels, and there is nothing to log or to send."""
    [found] = db.rows(
        """SELECT (SELECT list(name) FROM alert_channels) AS names,
                  EXISTS (FROM alert_events WHERE NOT logged)
                  OR EXISTS (FROM outbox SEMI JOIN alert_channels ON channel = name) AS waiting"""
    )
    return set(found["names"] or ()) == channels and not found["waiting"]


def take_unlogged(db: Database) -> list[Row]:
    """The events that no daemon has seen, oldest first."""
    rows = db.rows(f"SELECT {EVENT_COLUMNS} FROM alert_events WHERE NOT logged ORDER BY id")
    if rows:
        db.execute(
            "UPDATE alert_events SET logged = true WHERE id <= ? AND NOT logged", [rows[-1]["id"]]
        )
    return rows


def set_channels(db: Database, current: set[str], news_since: datetime) -> None:
    """Records the names that events are queued for. A new channel gets those that no daemon has
    seen and those left from when it was last in use, if they are since `news_since`."""
    before = set(db.column("SELECT name FROM alert_channels"))
    if current == before:
        return
    with db.transaction():
        for channel in current - before:
            db.execute(
                """INSERT INTO outbox (channel, event_id) SELECT $1, id FROM alert_events
                   WHERE NOT logged EXCEPT SELECT channel, event_id FROM outbox""",
                [channel],
            )
            db.execute(
                """DELETE FROM outbox WHERE channel = ?
                   AND event_id IN (SELECT id FROM alert_events WHERE happened_at < ?)""",
                [channel, news_since],
            )
        db.execute("DELETE FROM alert_channels")
        db.insert("alert_channels", [{"name": name} for name in current])


def waiting(db: Database, channel: str) -> list[Delivery]:
    """Oldest first."""
    rows = db.rows(
        """SELECT channel, event_id, key, attempts, failed_at, retry_at, refused
           FROM outbox JOIN alert_events ON id = event_id WHERE channel = ? ORDER BY event_id""",
        [channel],
    )
    return [Delivery(**row) for row in rows]


def event_of(db: Database, delivery: Delivery) -> Row:
    sql = f"SELECT {EVENT_COLUMNS} FROM alert_events WHERE id = ?"
    return db.rows(sql, [delivery.event_id])[0]


def record_delivery(db: Database, delivery: Delivery) -> None:
    db.execute(
        "DELETE FROM outbox WHERE channel = ? AND event_id = ?",
        [delivery.channel, delivery.event_id],
    )


def record_failure(
    db: Database, delivery: Delivery, error: str, refused: bool, now: datetime, retry_at: datetime
) -> None:
    db.execute(
        """UPDATE outbox
           SET attempts = attempts + 1, failed_at = ?, retry_at = ?, refused = ?, last_error = ?
           WHERE channel = ? AND event_id = ?""",
        [now, retry_at, refused, error, delivery.channel, delivery.event_id],
    )


def backlog(db: Database) -> list[Backlog]:
    """One for each channel that the daemon had when it last ran."""
    rows = db.rows(
        """SELECT name AS channel, count(id) AS waiting, min(happened_at) AS oldest,
                  arg_max(last_error, failed_at) AS last_error
           FROM alert_channels
           LEFT JOIN (FROM outbox JOIN alert_events ON id = event_id) ON channel = name
           GROUP BY name ORDER BY name"""
    )
    return [Backlog(**row) for row in rows]
