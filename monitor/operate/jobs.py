"""The daemon's round of retention."""

import time
from collections.abc import Iterator
from datetime import datetime

from monitor.config.settings import Settings
from monitor.scheduling import Job
from monitor.workspace import Workspace

_WORK_SECONDS, _EVERY_SECONDS = 1, 5


class _Retention:
    """Makes one pass each time the cutoff moves, a little at a time so that ingest keeps up."""

    def __init__(self) -> None:
        self._cutoff: datetime | None = None
        self._steps: Iterator[None] = iter(())

    def __call__(self, ws: Workspace, now: datetime) -> None:
        from monitor.operate.retention import Pruned, cutoff, steps

        before = cutoff(ws, now)
        if before != self._cutoff:
            self._steps = steps(ws, now, Pruned(before))
        # Left unset by a step that fails, so that the next round starts the pass again.
        self._cutoff = None
        deadline = time.monotonic() + _WORK_SECONDS
        for _ in self._steps:
            if time.monotonic() > deadline:
                break
        self._cutoff = before


def jobs(settings: Settings) -> list[Job]:
    if not settings.retention.days:
        return []
    return [Job("retention", _Retention(), every_seconds=_EVERY_SECONDS)]
