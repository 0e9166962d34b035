"""The daemon's round of drift detection."""

import time
from datetime import datetime, timedelta

from monitor.config.settings import Settings
from monitor.scheduling import Job
from monitor.uptime import time_up
from monitor.workspace import Workspace

# The job rests this many times as long as it computed, so that it never crowds out ingest.
_REST, _LONGEST_REST = 19, 60
# After a start, the sources need time to deliver what was sent while no daemon was up.
_WARMING_UP = timedelta(minutes=15)


class _Rounds:
    def __init__(self) -> None:
        self._rest_until = time.monotonic()

    def __call__(self, ws: Workspace, now: datetime) -> None:
        from monitor.drift.operations import watch

        began = time.monotonic()
        if began < self._rest_until or not ws.membership.replicas:
            return
        if watch(ws, now, listening=time_up(ws.db, now) >= _WARMING_UP):
            ended = time.monotonic()
            self._rest_until = ended + min(_REST * (ended - began), _LONGEST_REST)


def jobs(settings: Settings) -> list[Job]:
    every = settings.drift.interval_seconds
    return [Job("drift", _Rounds(), every_seconds=every, on_every_replica=True)]
