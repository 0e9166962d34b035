"""Queues chosen requests for review, outside the weekly figure.

They are no random sample of a week, so they count in no verdict. A weekly sample is drawn as if
they were not there, and takes over any that it happens to pick.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from monitor.errors import InputError
from monitor.store.state import review_extras, review_queue
from monitor.weeks import Week
from monitor.workspace import Workspace

MOST_QUEUED = 1_000


@dataclass(frozen=True)
class Queued:
    pipeline: str
    week: Week | None
    """Names the queue that holds the extra requests. None where there are none."""
    added: int
    already: int


def copies_to_queue(ws: Workspace, pipeline: str, seqs: Sequence[int]) -> pa.Table:
    """Leaves out those that are gone, are another pipeline's, or have no known results.

    It needs no transaction. Hold the lease `COPYING` over this and `add_to_queue`.
    """
    if len(seqs) > MOST_QUEUED:
        raise InputError(f"Up to {MOST_QUEUED:,} requests can be queued for review at a time.")
    usable = review_queue.reviewable(ws.db, pipeline, seqs)
    return review_queue.copy_requests(ws.db, [seq for seq in dict.fromkeys(seqs) if seq in usable])


def add_to_queue(ws: Workspace, pipeline: str, copies: pa.Table, now: datetime) -> Queued:
    with ws.db.transaction():
        queued = pa.array(review_queue.queued_seqs(ws.db, pipeline), pa.int64())
        new = copies.filter(pc.invert(pc.is_in(copies["seq"], queued)))
        week = newest_queue(ws, pipeline)
        if len(new):
            newest = pc.max(new["timestamp"]).as_py()
            week = week or Week.containing(newest, ws.settings.schedule.timezone)
            review_extras.add(ws.db, week, new, now)
    return Queued(pipeline, week, len(new), len(copies) - len(new))


def newest_queue(ws: Workspace, pipeline: str) -> Week | None:
    """The newest sample's week or, before any is drawn, that of the extra requests."""
    queues = review_queue.batches(ws.db, pipeline) or review_extras.queues(ws.db, pipeline)
    return queues[-1].week if queues else None
