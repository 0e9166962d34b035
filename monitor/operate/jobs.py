"""The daemon's care of its store: retention, backups, and watching the disk and the file."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta

from monitor.config.settings import Settings
from monitor.errors import CompactionFailed
from monitor.operate import room
from monitor.operate.backup import back_up_and_rotate
from monitor.scheduling import Job
from monitor.workspace import Workspace

_WORK_SECONDS, _EVERY_SECONDS = 1, 5
# Each try at compaction reads the whole store, and may hold up ingest.
_RETRY_AFTER = timedelta(hours=1)


class _Retention:
    """Makes one pass each time the cutoff moves, a little at a time so that ingest keeps up."""

    def __init__(self) -> None:
        self._cutoff: datetime | None = None
        self._steps: Iterator[None] = iter(())
        self._pruned_at: datetime | None = None
        self._failed: tuple[datetime, str] | None = None

    def __call__(self, ws: Workspace, now: datetime) -> None:
        if self._failed and abs(now - self._failed[0]) < _RETRY_AFTER:
            raise CompactionFailed(self._failed[1])
        try:
            if ws.db.problem:
                self._free_a_full_disk(ws, now)
            else:
                self._take_steps(ws, now)
        except CompactionFailed as error:
            self._failed = now, str(error)
            raise

    def _take_steps(self, ws: Workspace, now: datetime) -> None:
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

    def _free_a_full_disk(self, ws: Workspace, now: datetime) -> None:
        if not self._pruned_at or abs(now - self._pruned_at) > _RETRY_AFTER:
            self._pruned_at = now
            room.prune(ws, now)


def jobs(settings: Settings) -> list[Job]:
    found = [
        Job("disk_forecast", room.watch_disk, every_seconds=60),
        Job("compaction", room.finish_compaction, every_seconds=_RETRY_AFTER.total_seconds()),
        Job("store_check", lambda ws, now: ws.db.verify(ws.stopping), every_seconds=6 * 3600),
    ]
    if settings.retention.days:
        found.append(Job("retention", _Retention(), every_seconds=_EVERY_SECONDS))
    if settings.backup.dir:
        found.append(Job("backup", back_up_and_rotate, cron=settings.backup.schedule))
    return found
