"""Requests queued for review outside the weekly figure, such as a gap's or a comparison's."""

from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from monitor.store.database import Database
from monitor.store.state import review_queue
from monitor.store.state.review_queue import IS_EXTRA, REPLACED, SampledRequest
from monitor.weeks import Week


@dataclass(frozen=True)
class Extras:
    """Those of one queue."""

    pipeline: str
    week: Week
    size: int
    reviewed: int
    queued_at: datetime


def add(db: Database, week: Week, copies: pa.Table, now: datetime) -> None:
    """Puts them at the end of that week's queue, in their order."""
    with db.transaction():
        first = db.value("SELECT coalesce(max(position), 0) + 1 FROM review_extras")
        rows = [
            {"seq": seq, "position": position, "queued_at": now}
            for position, seq in enumerate(copies["seq"].to_pylist(), first)
        ]
        db.insert("review_extras", rows)
        review_queue.add_copies(db, week, REPLACED, copies)


def seqs(db: Database) -> list[int]:
    """In queue order, with those that a sample has drawn since."""
    return db.column("SELECT seq FROM review_extras ORDER BY position")


def extra_requests(db: Database, pipeline: str, week: Week | None = None) -> list[SampledRequest]:
    """In queue order, without those that a sample has drawn since."""
    where = f"pipeline = $1 AND ($2 IS NULL OR week = $2) AND {IS_EXTRA}"
    requests = review_queue.select(db, where, pipeline, week and week.monday)
    positions = {seq: position for position, seq in enumerate(seqs(db))}
    return sorted(requests, key=lambda request: positions[request.seq])


def queues(db: Database, pipeline: str | None = None) -> list[Extras]:
    """Oldest week first."""
    rows = db.rows(
        f"""
        SELECT pipeline, week, count(*) AS size, min(queued_at) AS queued_at,
            count(*) FILTER (seq IN (SELECT seq FROM labels)) AS reviewed
        FROM review_requests JOIN review_extras USING (seq)
        WHERE ($1 IS NULL OR pipeline = $1) AND batch = {REPLACED} AND erasure IS NULL
        GROUP BY ALL ORDER BY pipeline, week
        """,
        [pipeline],
    )
    for row in rows:
        row["week"] = Week(row["week"])
    return [Extras(**row) for row in rows]
