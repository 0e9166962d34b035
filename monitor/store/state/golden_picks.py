"""Requests that someone has sent to the golden set. Their copies are the review queue's."""

from collections.abc import Sequence

from monitor.store.database import Database
from monitor.store.state import review_queue
from monitor.store.state.review_queue import SampledRequest


def add(db: Database, new: Sequence[int]) -> None:
    db.insert("golden_picks", [{"seq": seq} for seq in new])


def seqs(db: Database) -> set[int]:
    return set(db.column("SELECT seq FROM golden_picks"))


def picked_requests(db: Database, pipeline: str) -> list[SampledRequest]:
    where = "pipeline = ? AND erasure IS NULL AND seq IN (FROM golden_picks)"
    return review_queue.select(db, where, pipeline)
