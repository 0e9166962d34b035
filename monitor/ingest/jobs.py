"""Forgets the spans of traces that have gone quiet."""

from datetime import datetime, timedelta

from monitor.config.settings import Settings
from monitor.scheduling import Job
from monitor.store.traffic import spans
from monitor.uptime import times_down
from monitor.workspace import Workspace

# Senders and Kafka hold spans back while the daemon is down. Their traces must still be here.
_TIME_TO_CATCH_UP = timedelta(minutes=10)


def jobs(settings: Settings) -> list[Job]:
    wait = timedelta(minutes=settings.otlp.wait_minutes)
    started: datetime | None = None

    def forget_spans(ws: Workspace, now: datetime) -> None:
        nonlocal started
        started = min(started or now, now)
        since = now - min(wait, _TIME_TO_CATCH_UP)
        # A daemon outlasts an outage of its store.
        if started <= since and not times_down(ws.db, since, now, now):
            spans.forget(ws.db, now - wait)

    return [Job("spans", forget_spans, every_seconds=60)]
