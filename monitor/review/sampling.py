"""Draws a week's requests into the review queue."""

from dataclasses import dataclass
from datetime import datetime
from random import Random

from monitor.quality.sampling import POOL_FACTOR, spread_sample
from monitor.store import review_queue, rollups
from monitor.store.review_queue import SAMPLE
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
    new = False
    if requests and not review_queue.batches(ws.db, pipeline, week):
        new = draw_batch(ws, pipeline, week, SAMPLE, now)
    drawn = review_queue.batches(ws.db, pipeline, week)
    return Drawn(week, pipeline, drawn[0].tally.sampled if drawn else 0, requests, new)


def draw_batch(ws: Workspace, pipeline: str, week: Week, number: int, now: datetime) -> bool:
    """The same traffic always gives the same requests, in whatever order it was stored."""
    size, random = ws.settings.review.sample_size, Random(f"{pipeline}/{week}/{number}")
    pool = review_queue.random_pool(
        ws.db, pipeline, week, week_span(ws, week), random.getrandbits(63), size * POOL_FACTOR
    )
    if number == SAMPLE and not len(pool):
        # Retention has removed the week's requests, and only their counts are left.
        return False
    picked = spread_sample(pool["top"].to_numpy(), pool["fifth"].to_numpy(), size, random)
    seqs = pool["seq"].to_pylist()
    return review_queue.add_batch(ws.db, pipeline, week, number, [seqs[i] for i in picked], now)


def requests_in_week(ws: Workspace, pipeline: str, week: Week) -> int:
    return rollups.request_count(ws.db, pipeline, *week_span(ws, week))


def week_span(ws: Workspace, week: Week) -> tuple[datetime, datetime]:
    zone = ws.settings.schedule.timezone
    return week.start(zone), week.end(zone)


def last_week(ws: Workspace, now: datetime) -> Week:
    return Week.containing(now, ws.settings.schedule.timezone).shift(-1)
