"""The daemon's round of drift detection."""

import time
from datetime import datetime

from monitor.config.settings import Settings
from monitor.scheduling import Job
from monitor.workspace import Workspace

# The job rests this many times as long as it computed, so that it never crowds out ingest.
_REST, _LONGEST_REST = 19, 60
# After a start, the sources need time to deliver what was sent while the daemon was down.
_WARMING_UP = 15 * 60


class _Rounds:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._rest_until = self._started

    def __call__(self, ws: Workspace, now: datetime) -> None:
        from monitor.drift.operations import watch

        began = time.monotonic()
        listening = began - self._started >= _WARMING_UP
        if began >= self._rest_until and watch(ws, now, listening=listening):
            ended = time.monotonic()
            self._rest_until = ended + min(_REST * (ended - began), _LONGEST_REST)


def jobs(settings: Settings) -> list[Job]:
    return [Job("drift", _Rounds(), every_seconds=settings.drift.interval_seconds)]
