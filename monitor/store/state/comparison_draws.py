"""Which extra requests are a random sample of each value of a tag."""

from collections.abc import Sequence
from datetime import datetime

from monitor.store.database import Database
from monitor.subjects import digest


def add(db: Database, pipeline: str, tag: str, seqs: Sequence[int], now: datetime) -> None:
    row = {"pipeline": pipeline, "tag_digest": digest(tag), "drawn_at": now, "seqs": list(seqs)}
    db.insert("comparison_draws", [row])


def of_tag(db: Database, pipeline: str, tag: str) -> list[list[int]]:
    """Oldest first, each in the order of its review."""
    where = "pipeline = ? AND tag_digest = ?"
    sql = f"SELECT seqs FROM comparison_draws WHERE {where} ORDER BY drawn_at, seqs"
    return db.column(sql, [pipeline, digest(tag)])
