"""Draws a week's requests into the review queue."""

from dataclasses import dataclass
from datetime import datetime
from random import Random
from urllib.parse import urlencode

from monitor.quality.sampling import POOL_FACTOR, spread_sample
from monitor.quality.tally import Tally
from monitor.review.labelling import count_again
from monitor.store.state import review_extras, review_labels, review_queue
from monitor.store.state.review_queue import SAMPLE, ReviewBatch
from monitor.store.traffic import rollups
from monitor.week_spans import requests_in_week, week_span
from monitor.weeks import Week
from monitor.workspace import Workspace


@dataclass(frozen=True)
class Drawn:
    week: Week
    pipeline: str
    sampled: int
    requests: int
    new: bool


def draw_sample(ws: Workspace, pipeline: str, week: Week, now: datetime) -> Drawn:
    """Draws the week's sample unless it has one. A week without traffic can be drawn later."""
    requests = requests_in_week(ws, pipeline, week)
    new = bool(requests) and draw_batch(ws, pipeline, week, SAMPLE, now)
    drawn = review_queue.batches(ws.db, pipeline, week)
    return Drawn(week, pipeline, drawn[0].tally.sampled if drawn else 0, requests, new)


def draw_batch(ws: Workspace, pipeline: str, week: Week, number: int, now: datetime) -> bool:
    """False if the week has that batch already, or has no requests left to sample."""
    if _is_drawn(ws, pipeline, week, number, now):
        return False
    with ws.db.lease(review_queue.COPYING):
        return _draw(ws, pipeline, week, number, now)


def _draw(ws: Workspace, pipeline: str, week: Week, number: int, now: datetime) -> bool:
    requests = requests_in_week(ws, pipeline, week)
    seqs = _pick(ws, pipeline, week, number)
    if number == SAMPLE and not seqs:
        # Retention has removed the week's requests, and only their counts are left.
        return False
    # Some may have been labelled in a replaced sample, and must not make others look passed over.
    labelled = review_labels.labels_of(ws.db, seqs)
    # Extra requests were not chosen at random, so they keep their place.
    first = labelled.keys() - review_extras.seqs(ws.db)
    copies = review_queue.copy_requests(ws.db, sorted(seqs, key=lambda seq: seq not in first))
    with ws.db.transaction():
        if _is_drawn(ws, pipeline, week, number, now):
            return False
        if number == SAMPLE:
            review_queue.retire_batches(ws.db, pipeline, week)
        batch = ReviewBatch(pipeline, week, number, now, requests, Tally(len(copies)))
        review_queue.add_batch(ws.db, batch, copies)
        if labelled:
            count_again(ws, pipeline, week, "file", now)
    return True


def _is_drawn(ws: Workspace, pipeline: str, week: Week, number: int, now: datetime) -> bool:
    """A sample drawn early stands only until the week is over, if more requests have come."""
    drawn = review_queue.batches(ws.db, pipeline, week)
    if number == SAMPLE and drawn and drawn[0].drawn_at < week_span(ws, pipeline, week)[1] <= now:
        return requests_in_week(ws, pipeline, week) <= drawn[0].drawn_from
    return len(drawn) >= number


def _pick(ws: Workspace, pipeline: str, week: Week, number: int) -> list[int]:
    """The same traffic always gives the same requests, in whatever order it was stored."""
    size, random = ws.settings.review.sample_size, Random(f"{pipeline}/{week}/{number}")
    taken = set(review_queue.seqs_of_other_weeks(ws.db, pipeline, week))
    if number != SAMPLE:
        taken.update(each.seq for each in review_queue.sampled_requests(ws.db, pipeline, week))
    pool = review_queue.random_pool(
        ws.db,
        pipeline,
        week_span(ws, pipeline, week),
        random.getrandbits(63),
        size * POOL_FACTOR,
        taken,
    )
    picked = spread_sample(pool["top"].to_numpy(), pool["fifth"].to_numpy(), size, random)
    seqs = pool["seq"].to_pylist()
    return [seqs[place] for place in picked]


def review_path(pipeline: str, week: Week) -> str:
    return "/review?" + urlencode({"pipeline": pipeline, "week": str(week)})


def newest_week(ws: Workspace, pipeline: str, now: datetime) -> Week | None:
    """The last that has requests."""
    newest = [min(each.last_at, now) for each in rollups.pipelines(ws.db) if each.name == pipeline]
    return Week.containing(newest[0], ws.settings.schedule.timezone) if newest else None


def last_week(ws: Workspace, now: datetime) -> Week:
    return Week.containing(now, ws.settings.schedule.timezone).shift(-1)
