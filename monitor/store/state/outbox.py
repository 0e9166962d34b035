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


def unqueued(db: Database) -> list[Row]:
    return db.rows(f"SELECT {EVENT_COLUMNS} FROM alert_events WHERE NOT queued ORDER BY id")


def channels(db: Database) -> set[str]:
    return set(db.column("SELECT name FROM alert_channels"))


def queue(db: Database, event_ids: list[int], current: set[str], news_since: datetime) -> None:
    """Give the events to the current channels. A new one keeps only what is since `news_since`."""
    with db.transaction():
        for channel in current:
            db.execute(
                "INSERT INTO outbox (channel, event_id) SELECT ?, unnest(?::BIGINT[])",
                [channel, event_ids],
            )
        for channel in current - channels(db):
            db.execute(
                """DELETE FROM outbox WHERE channel = ?
                   AND event_id IN (SELECT id FROM alert_events WHERE happened_at < ?)""",
                [channel, news_since],
            )
        db.execute(
            "UPDATE alert_events SET queued = true WHERE list_contains(?::BIGINT[], id)",
            [event_ids],
        )
        db.execute("DELETE FROM alert_channels")
        db.execute("INSERT INTO alert_channels SELECT unnest(?::VARCHAR[])", [sorted(current)])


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
           LEFT JOIN (
               SELECT channel, id, happened_at, last_error, failed_at
               FROM outbox JOIN alert_events ON id = event_id
               UNION ALL BY NAME
               SELECT name AS channel, id, happened_at
               FROM alert_channels, alert_events WHERE NOT queued
           ) ON channel = name
           GROUP BY name ORDER BY name"""
    )
    return [Backlog(**row) for row in rows]
