"""Stores a batch: each record once, with its passages, feedback and rejects, or nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from monitor.limits import MIB
from monitor.store import padding
from monitor.store.database import Database
from monitor.store.traffic import feedback, passages, rejects, removed, rollups
from monitor.store.traffic.batch import Batch
from monitor.store.traffic.duplicates import NewestIds, find_resent
from monitor.store.traffic.stored_hashes import Stretch

_LARGE = 1_000
_SUMMED_AHEAD = rollups.LONGEST_TAIL // 2
_MOST_COPIED = 48 * MIB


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

    searched_through: int | None = None
    """The last `seq` among which resent requests have been looked for."""
    summed: int = 0
    sums: pa.Table = None
    """Of that many requests. They hold unless one of those is left out after all."""


@dataclass
class _Progress:
    """Saves each post three queries. It is read afresh after each roll-up."""

    rolled_through: int
    last: int
    newest: NewestIds | None = None


def append(db: Database, batch: Batch) -> Appended:
    """Joins the caller's transaction, if there is one."""
    with appending(db, batch) as appended:
        return appended


@contextmanager
def appending(db: Database, batch: Batch) -> Iterator[Appended]:
    """What is written inside commits with the batch, such as a source's position.

    Outside any transaction, it does what it can of a slow batch before it takes the write lock.
    """
    ahead, duplicates, unseen = _Ahead(), list[int](), _in_one_piece(batch)
    if _is_slow(db, batch.requests) and not db.in_transaction:
        ahead.searched_through = rollups.progress(db)[1]
        unseen, duplicates = _without_resent(db, unseen, Stretch(0, ahead.searched_through))
        if len(unseen.requests) >= _SUMMED_AHEAD:
            ahead.sums, ahead.summed = rollups.summed(db, unseen.requests), len(unseen.requests)
    with db.transaction(unseen.requests):
        new, screened = removed.screen(db, unseen)
        duplicates += screened + _append_requests(db, new, ahead)
        duplicates += feedback.add(db, new.feedback)
        passages.remember(db, new.passages)
        rejects.add(db, new.rejects)
        stored = len(batch.requests) + len(batch.feedback) - len(duplicates)
        yield Appended(Counts(stored, len(duplicates), len(batch.rejects)), duplicates)


def _in_one_piece(batch: Batch) -> Batch:
    """DuckDB shares pieces out among its threads, copies them together, and leaves small row
    groups behind."""
    if batch.requests.get_total_buffer_size() > _MOST_COPIED:
        return batch
    return replace(batch, requests=batch.requests.combine_chunks())


def _is_slow(db: Database, requests: pa.Table) -> bool:
    if not db.is_shared:
        return len(requests) >= _SUMMED_AHEAD
    # One without a timestamp may be looked for in the lake, for which no other replica should wait.
    return len(requests) >= _LARGE or not requests["timed"].to_numpy().all()


def _without_resent(db: Database, batch: Batch, among: Stretch) -> tuple[Batch, list[int]]:
    resent = find_resent(db, batch.requests, among)
    if not resent.any():
        return batch, []
    positions = batch.requests["position"].to_numpy()[resent].tolist()
    return replace(batch, requests=batch.requests.filter(~resent)), positions


def _append_requests(db: Database, batch: Batch, ahead: _Ahead) -> list[int]:
    if not len(batch.requests):
        return []
    progress = db.cached("progress", lambda: _Progress(*rollups.progress(db)))
    last, duplicates = progress.last, list[int]()
    if last != ahead.searched_through and not _is_plainly_new(db, batch.requests, progress):
        batch, duplicates = _without_resent(db, batch, Stretch(ahead.searched_through or 0, last))
    if fresh := batch.requests:
        is_summed = len(fresh) == ahead.summed
        if is_summed and last > progress.rolled_through:
            rollups.roll_up(db)
        numbered = fresh.append_column("seq", pa.array(np.arange(len(fresh)) + last + 1))
        rows = numbered.drop_columns(["position", "timed"])
        padding.insert(db, "request_log", rows, batch.passages)
        progress.last += len(fresh)
        db.changed_in_place("progress")
        if is_summed:
            rollups.add_summed(db, ahead.sums, progress.last)
        elif progress.last - progress.rolled_through >= rollups.LONGEST_TAIL:
            rollups.roll_up(db)
        elif progress.newest:
            progress.newest.add(fresh)
    return duplicates


def _is_plainly_new(db: Database, requests: pa.Table, progress: _Progress) -> bool:
    # What a replica knows of the newest requests would last only until another one writes.
    if db.is_shared or len(requests) >= _LARGE:
        return False
    progress.newest = progress.newest or NewestIds(db, requests)
    return progress.newest.rule_out_resends(requests)
