"""Stores a batch: each record once, with its passages, feedback and rejects, or nothing."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from monitor.store import padding
from monitor.store.database import Database
from monitor.store.traffic import feedback, passages, rejects, removed, rollups
from monitor.store.traffic.batch import Batch
from monitor.store.traffic.duplicates import find_resent


@dataclass(frozen=True)
class Counts:
    stored: int = 0
    duplicates: int = 0
    rejected: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.stored + other.stored,
            self.duplicates + other.duplicates,
            self.rejected + other.rejected,
        )


@dataclass(frozen=True)
class Appended:
    counts: Counts
    duplicate_positions: list[int]


def append(db: Database, batch: Batch) -> Appended:
    """Joins the caller's transaction, so that a source can commit its position with the rows."""
    with db.transaction():
        new, duplicates = removed.screen(db, batch)
        duplicates += _append_requests(db, new) + feedback.add(db, new.feedback)
        passages.remember(db, new.passages)
        rejects.add(db, new.rejects)
    stored = len(batch.requests) + len(batch.feedback) - len(duplicates)
    return Appended(Counts(stored, len(duplicates), len(batch.rejects)), duplicates)


def _append_requests(db: Database, batch: Batch) -> list[int]:
    requests = batch.requests
    if not len(requests):
        return []
    resent = find_resent(db, requests)
    fresh = requests.filter(~resent) if resent.any() else requests
    if len(fresh):
        # Saves each post two queries.
        rolled_through, last = progress = db.cached("progress", lambda: [*rollups.progress(db)])
        numbered = fresh.append_column("seq", pa.array(np.arange(len(fresh)) + last + 1))
        rows = numbered.drop_columns(["position", "timed"])
        padding.insert(db, "request_log", rows, batch.passages)
        progress[1] += len(fresh)
        if last + len(fresh) - rolled_through >= rollups.LONGEST_TAIL:
            rollups.roll_up(db)
    positions: list[int] = requests["position"].to_numpy()[resent].tolist()
    return positions
