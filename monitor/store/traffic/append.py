"""Stores a batch: each record once, with its passages, feedback and rejects, or nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from monitor.store import padding
from monitor.store.database import Database
from monitor.store.traffic import feedback, passages, rejects, removed, rollups
from monitor.store.traffic.batch import Batch
from monitor.store.traffic.duplicates import find_resent

_LARGE = 1_000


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


@dataclass
class _Ahead:
    """What was worked out before the write lock was taken."""

    searched_through: int = 0
    """The last `seq` among which resent requests have been looked for."""
    summed: int = 0
    sums: pa.Table = None
    """Of that many requests. They hold unless one of those is left out after all."""


def append(db: Database, batch: Batch) -> Appended:
    """Joins the caller's transaction, if there is one."""
    with appending(db, batch) as appended:
        return appended


@contextmanager
def appending(db: Database, batch: Batch) -> Iterator[Appended]:
    """What is written inside commits with the batch, such as a source's position.

    Outside any transaction, it does what it can of a slow batch before it takes the write lock.
    """
    ahead, duplicates, unseen = _Ahead(), list[int](), batch
    if _is_slow_to_search(db, batch.requests) and not db.in_transaction:
        ahead.searched_through = rollups.progress(db)[1]
        unseen, duplicates = _without_resent(db, batch, 0)
        if len(unseen.requests) >= rollups.LONGEST_TAIL // 2:
            ahead.sums, ahead.summed = rollups.summed(db, unseen.requests), len(unseen.requests)
    with db.transaction(unseen.requests):
        new, screened = removed.screen(db, unseen)
        duplicates += screened + _append_requests(db, new, ahead)
        duplicates += feedback.add(db, new.feedback)
        passages.remember(db, new.passages)
        rejects.add(db, new.rejects)
        stored = len(batch.requests) + len(batch.feedback) - len(duplicates)
        yield Appended(Counts(stored, len(duplicates), len(batch.rejects)), duplicates)


def _is_slow_to_search(db: Database, requests: pa.Table) -> bool:
    """One without a timestamp is looked for in the lake, for which no other replica should wait."""
    return len(requests) >= _LARGE or (db.is_shared and not requests["timed"].to_numpy().all())


def _without_resent(db: Database, batch: Batch, after_seq: int) -> tuple[Batch, list[int]]:
    resent = find_resent(db, batch.requests, after_seq)
    if not resent.any():
        return batch, []
    positions = batch.requests["position"].to_numpy()[resent].tolist()
    return replace(batch, requests=batch.requests.filter(~resent)), positions


def _append_requests(db: Database, batch: Batch, ahead: _Ahead) -> list[int]:
    if not len(batch.requests):
        return []
    # Saves each post two queries.
    rolled_through, last = progress = db.cached("progress", lambda: [*rollups.progress(db)])
    duplicates: list[int] = []
    if not ahead.searched_through or last > ahead.searched_through:
        batch, duplicates = _without_resent(db, batch, ahead.searched_through)
    if fresh := batch.requests:
        is_summed = len(fresh) == ahead.summed
        if is_summed and last > rolled_through:
            rollups.roll_up(db)
        numbered = fresh.append_column("seq", pa.array(np.arange(len(fresh)) + last + 1))
        rows = numbered.drop_columns(["position", "timed"])
        padding.insert(db, "request_log", rows, batch.passages)
        progress[1] += len(fresh)
        db.changed_in_place("progress")
        if is_summed:
            rollups.add_summed(db, ahead.sums, last + len(fresh))
        elif last + len(fresh) - rolled_through >= rollups.LONGEST_TAIL:
            rollups.roll_up(db)
    return duplicates
