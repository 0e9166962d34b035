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
            if _is_held_up(ws, own):
                count_again(ws, pipeline, week, "page", now)


def _is_held_up(ws: Workspace, erased: Sequence[SampledRequest]) -> bool:
    """Whether a review that has no verdict yet would wait for these for ever."""
    queue = erased[0].pipeline, erased[0].week
    tallies = {batch.number: batch.tally for batch in review_queue.batches(ws.db, *queue)}
    if all(request.erasure for request in review_queue.sampled_requests(ws.db, *queue)):
        # The few that happened to be reviewed must not pass for the whole sample.
        return not any(tally.reviewed for tally in tallies.values())
    return any(one.batch in tallies and tallies[one.batch].shortfall for one in erased)
