"""When the daemon was down, so that this time is taken neither for quiet nor for healthy.

Time before a store's first daemon is not downtime, so one that is fed only from files has none.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from monitor.errors import StoreUnavailable
from monitor.store.database import Database
from monitor.store.state import uptime
from monitor.store.traffic import counting, rollups
from monitor.text import duration, moment
from monitor.workspace import Workspace

HEARTBEAT = timedelta(seconds=30)
# A restart is not worth showing, and senders retry through it.
_SHORTEST = 2 * HEARTBEAT
# With no heartbeat for this long, the daemon is gone, or was frozen, or could not write.
_LONGEST_PAUSE = timedelta(minutes=5)


@dataclass(frozen=True)
class Downtime:
    start: datetime
    end: datetime
    requests: int | None
    """Those of that time which were stored later, as from Kafka. None where it is not known."""
    description: str


class Heartbeat:
    def __init__(self) -> None:
        self._stretch: tuple[datetime, datetime] | None = None

    def __call__(self, ws: Workspace, now: datetime) -> None:
        started_at, seen_at = self._stretch or (now, now)
        if not seen_at <= now <= seen_at + _LONGEST_PAUSE:
            started_at = now
        uptime.record(ws.db, started_at, now)
        self._stretch = started_at, now

    def beat_if_writable(self, ws: Workspace) -> None:
        with suppress(StoreUnavailable):
            self(ws, datetime.now(UTC))


def time_up(db: Database, now: datetime) -> timedelta:
    """For how long some daemon has been running without a break."""
    since = up_until = None
    for started_at, seen_at in uptime.stretches(db):
        if started_at <= now:
            since = since if up_until and started_at <= up_until else started_at
            up_until = max(up_until or seen_at, seen_at)
    return now - since if since and up_until and now - up_until <= _SHORTEST else timedelta()


def times_down(
    db: Database, start: datetime, end: datetime, now: datetime
) -> list[tuple[datetime, datetime]]:
    """Oldest first, and cut to the time from `start` to `end`."""
    cut = ((max(left, start), min(back, end)) for left, back in _between_stretches(db, now))
    return [(left, back) for left, back in cut if back - left >= _SHORTEST]


def downtimes(
    ws: Workspace, pipeline: str | None, start: datetime, end: datetime, now: datetime
) -> list[Downtime]:
    """Those since the pipeline's first request, each with what is known of its traffic."""
    down = times_down(ws.db, start, end, now)
    if not down:
        return []
    traffic = next((one for one in rollups.pipelines(ws.db) if one.name == pipeline), None)
    if traffic is None:
        return []
    zone, found = ws.settings.schedule.timezone, []
    for left, back in down:
        if back > traffic.first_at:
            # A daemon that was killed stored requests until a heartbeat after its last.
            count = counting.requests_between(ws.db, traffic.name, left + HEARTBEAT, back)
            found.append(Downtime(left, back, count, _describe(left, back, count, zone)))
    # Where requests have kept coming since the last daemon, the store is fed from files now.
    last_seen = max(seen_at for _, seen_at in uptime.stretches(ws.db))
    return [one for one in found if not (one.start >= last_seen and one.requests)]


def describe_unseen(downtimes: Sequence[Downtime]) -> str | None:
    """For the words beside a count of requests. None where it leaves no time out."""
    unseen = sum((one.end - one.start for one in downtimes if one.requests == 0), timedelta())
    return f"not counting {duration(unseen)} when ragmon was down" if unseen else None


def _describe(start: datetime, end: datetime, requests: int | None, zone: tzinfo) -> str:
    when = f"from {moment(start, zone)} to {moment(end, zone)}"
    down = f"ragmon was down for {duration(end - start)}, {when}."
    if requests == 0:
        return f"{down} Nothing is known of that time."
    noun = "request of that time was" if requests == 1 else "requests of that time were"
    return f"{down} {requests:,} {noun} stored later." if requests else down


def _between_stretches(db: Database, now: datetime) -> Iterator[tuple[datetime, datetime]]:
    up_until = None
    for started_at, seen_at in uptime.stretches(db):
        if up_until and started_at > up_until:
            yield up_until, min(started_at, now)
        up_until = max(up_until or seen_at, seen_at)
    if up_until and now - up_until > _LONGEST_PAUSE:
        yield up_until, now
