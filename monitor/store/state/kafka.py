"""How far each Kafka partition is stored, and where reading could not carry on."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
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


def positions(db: Database) -> list[PartitionOffset]:
    return [PartitionOffset(**row) for row in db.rows("SELECT * FROM kafka_positions ORDER BY ALL")]


def save_positions(db: Database, moved: Sequence[PartitionOffset]) -> None:
    if moved:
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
