"""The daemon finishes any erasure that was cut short, or that a restore or a late span reopened."""

from datetime import datetime, timedelta

from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.scheduling import Job
from monitor.store.state import erasures
from monitor.workspace import Workspace

# A file that cannot be changed needs a person, and each try reads the whole store.
_RETRY_AFTER = timedelta(hours=1)


class _Finisher:
    def __init__(self) -> None:
        self._noted = False
        self._failed: tuple[datetime, InputError] | None = None

    def __call__(self, ws: Workspace, now: datetime) -> None:
        from monitor.erasure.forgetting import finish
        from monitor.erasure.sweep import note_folders

        if not self._noted:
            note_folders(ws)
            self._noted = True
        if not erasures.unfinished(ws.db):
            return
        if self._failed and abs(now - self._failed[0]) < _RETRY_AFTER:
            raise InputError(str(self._failed[1]))
        try:
            finish(ws, now)
        except InputError as error:
            self._failed = now, error
            raise


def jobs(settings: Settings) -> list[Job]:
    return [Job("erasure", _Finisher(), every_seconds=60)]
