"""The daemon finishes any erasure that was cut short, or that a restore or a late span reopened."""

from datetime import UTC, datetime, timedelta

from monitor.config.settings import Settings
from monitor.erasure.folders import note_folders
from monitor.scheduling import Job
from monitor.store.state import erasures
from monitor.workspace import Workspace

# A file that cannot be changed needs a person, and each try reads the whole store.
_RETRY_AFTER = timedelta(hours=1)


class _Finisher:
    def __init__(self) -> None:
        self._noted = False
        self._problems: list[str] = []
        self._tried_at = datetime.now(UTC)

    def __call__(self, ws: Workspace, now: datetime) -> None:
        if not self._noted:
            note_folders(ws)
            self._noted = True
        if not erasures.unfinished(ws.db):
            self._problems = []
            return
        from monitor.erasure.forgetting import finish, raise_if_any

        if not (self._problems and abs(now - self._tried_at) < _RETRY_AFTER):
            with ws.db.spare_room():
                self._problems, self._tried_at = finish(ws, now).problems, now
        raise_if_any(self._problems)


def jobs(settings: Settings) -> list[Job]:
    return [Job("erasure", _Finisher(), every_seconds=60)]
