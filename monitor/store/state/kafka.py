"""How far each Kafka partition is stored, and where reading could not carry on."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Literal

from monitor.store.database import Database


@dataclass(frozen=True)
class PartitionOffset:
    topic: str
    partition: int
    topic_id: str | None
    next_offset: int
    # That of the last record, or -1. With it, the broker can tell that its log has forked.
    leader_epoch: int = -1


@dataclass(frozen=True)
class OffsetGap:
    noticed_at: datetime
    topic: str
    partition: int
    reason: Literal["truncated", "recreated", "rewound", "damaged", "oversized"]
    expected_offset: int
    resumed_offset: int
    # How many offsets were passed over, where that can be known.
    lost: int | None


@dataclass(frozen=True)
class GapTotals:
    gaps: int = 0
    lost: int = 0


@dataclass(frozen=True)
class KafkaStatus:
    # Why not every partition can be read, or None.
    problem: str | None
    # By topic, over all its partitions. One whose lag is not known is left out.
    lag: dict[str, int] = field(default_factory=dict)
    # Everything that was in Kafka at this time is stored.
    stored_through: datetime | None = None


class PositionMoved(Exception):
    """Another replica has written the partition since this one read its position."""


Positions = Mapping[tuple[str, int], PartitionOffset]
"""By topic and partition."""


def positions(db: Database) -> Positions:
    rows = db.rows("SELECT * FROM kafka_positions ORDER BY ALL")
    return {(row["topic"], row["partition"]): PartitionOffset(**row) for row in rows}


def move_positions(db: Database, since: Positions, moved: Sequence[PartitionOffset]) -> None:
    """Fails the caller's transaction unless each is still stored as it is in `since`."""
    if not moved:
        return
    with db.transaction():
        stored = positions(db)
        keys = [(one.topic, one.partition) for one in moved]
        if any(stored.get(key) != since.get(key) for key in keys):
            raise PositionMoved
        db.execute(
            """INSERT OR REPLACE INTO kafka_positions
               SELECT unnest(?), unnest(?), unnest(?::VARCHAR[]), unnest(?), unnest(?)""",
            [list(column) for column in zip(*(vars(p).values() for p in moved), strict=True)],
        )


def add_gaps(db: Database, found: Sequence[OffsetGap]) -> None:
    db.insert("kafka_gaps", [asdict(gap) for gap in found])


def gaps(db: Database, limit: int) -> list[OffsetGap]:
    """Newest first."""
    sql = "SELECT * FROM kafka_gaps ORDER BY noticed_at DESC, topic, partition LIMIT ?"
    return [OffsetGap(**row) for row in db.rows(sql, [limit])]


def gap_totals(db: Database) -> dict[str, GapTotals]:
    rows = db.rows(
        """SELECT topic, count(*) AS gaps, coalesce(sum(lost), 0) AS lost
           FROM kafka_gaps GROUP BY topic"""
    )
    return {row["topic"]: GapTotals(row["gaps"], row["lost"]) for row in rows}


def reports(db: Database, since: datetime) -> list[KafkaStatus]:
    """The latest of each replica, oldest first."""
    sql = """SELECT problem, lag, stored_through FROM kafka_readers
             WHERE reported_at >= ? ORDER BY reported_at"""
    return [KafkaStatus(**row) for row in db.rows(sql, [since])]


def save_report(
    db: Database, reader: int, latest: KafkaStatus | None, now: datetime, keep_since: datetime
) -> None:
    """With None, the reader has stopped."""
    with db.transaction():
        sql = "DELETE FROM kafka_readers WHERE reader = ? OR reported_at < ?"
        db.execute(sql, [reader, keep_since])
        if latest:
            db.insert("kafka_readers", [{"reader": reader, "reported_at": now, **asdict(latest)}])
