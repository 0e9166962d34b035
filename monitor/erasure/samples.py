"""Empties sampled requests, and takes their questions out of the golden replays' baselines."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import groupby

from monitor.replay.golden_replay import drop_from_baseline
from monitor.review.labelling import count_again
from monitor.store.state import erased_samples, review_queue
from monitor.store.state.review_queue import SampledRequest
from monitor.workspace import Workspace


def blank(
    ws: Workspace, requests: Sequence[SampledRequest], erasures: Mapping[int, str], now: datetime
) -> None:
    """`erasures` has, by seq, the one that covers each."""
    for (pipeline, week), grouped in groupby(requests, lambda r: (r.pipeline, r.week)):
        own = list(grouped)
        with ws.db.transaction():
            drop_from_baseline(ws, pipeline, [request.query for request in own])
            erased_samples.blank(ws.db, own, erasures)
            # A review that has its verdict keeps it. Any other must not wait for these.
            tallies = {b.number: b.tally for b in review_queue.batches(ws.db, pipeline, week)}
            if any(r.batch in tallies and tallies[r.batch].shortfall for r in own):
                count_again(ws, pipeline, week, "page", now)
