"""Leaves out of a batch what was stored once and then erased or expired."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from monitor.store.database import Database
from monitor.store.traffic import erased, expired, passages
from monitor.store.traffic.batch import Batch


def screen(db: Database, batch: Batch) -> tuple[Batch, list[int]]:
    """Also gives the positions of the requests and thumbs that were left out.

    It runs no query for requests that are newer than all that has been removed.
    """
    requests = [*{*erased.among_requests(db, batch.requests), *expired.among(db, batch.requests)}]
    thumbs = erased.among_thumbs(db, batch.feedback)
    positions = [*_positions(batch.requests, requests), *_positions(batch.feedback, thumbs)]
    if requests:
        kept = _without(batch.requests, requests)
        batch = replace(batch, requests=kept, passages=passages.used_by(batch.passages, kept))
    if thumbs:
        batch = replace(batch, feedback=_without(batch.feedback, thumbs))
    if rejects := erased.among_rejects(db, batch.rejects):
        batch = replace(batch, rejects=_without(batch.rejects, rejects))
    return batch, positions


def _positions(table: pa.Table, rows: list[int]) -> list[int]:
    return list(table["position"].take(rows).to_pylist()) if rows else []


def _without(table: pa.Table, rows: list[int]) -> pa.Table:
    """By row, since positions repeat in batches that were joined."""
    return table.filter(~np.isin(np.arange(len(table)), rows))
