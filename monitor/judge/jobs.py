"""The daemon's part: grade each new sample a few answers at a time, and alert on the scores."""

from datetime import datetime, timedelta
from multiprocessing.pool import AsyncResult, ThreadPool

from monitor.alerts.message import Message
from monitor.alerts.transitions import fire, is_firing, resolve
from monitor.config.settings import Settings
from monitor.errors import RagmonError
from monitor.judge import backlog
from monitor.judge.alerting import post_alerts
from monitor.judge.backlog import Work
from monitor.judge.client import OUTAGES_IN_A_ROW
from monitor.scheduling import Job
from monitor.workspace import Workspace

PAUSE_AFTER_STOP = timedelta(minutes=5)
PATIENCE = timedelta(hours=1)
_WAIT_SECONDS = 1
_STOPPED_KEY = "judge/stopped"


def jobs(settings: Settings) -> list[Job]:
    if not settings.judge.enabled:
        return [Job("answer_alerts", _clear_alerts, every_seconds=3600)]
    return [
        Job("answer_grading", Grader().step, every_seconds=2),
        Job("answer_alerts", post_alerts, every_seconds=10),
    ]


class Grader:
    """A model call can take minutes, so it runs beside the job, which only starts and stores it."""

    def __init__(self) -> None:
        self._running: tuple[Work, AsyncResult[None]] | None = None
        self._problem: str | None = None
        self._failing_since: datetime | None = None
        self._last_failure: datetime | None = None

    def step(self, ws: Workspace, now: datetime) -> None:
        paused = self._last_failure and abs(now - self._last_failure) < PAUSE_AFTER_STOP
        if not self._running and not paused:
            self._start(ws, now)
        if self._running:
            self._collect(ws, *self._running, now)
        if self._problem:
            raise RagmonError(self._problem)

    def _start(self, ws: Workspace, now: datetime) -> None:
        size = OUTAGES_IN_A_ROW + 4 * ws.settings.judge.concurrency
        work = backlog.next_due(ws, now, size)
        if not work.answers:
            self._note(ws, None, now)
            return
        pool = ThreadPool(1)
        self._running = work, pool.apply_async(work.run, [ws.settings])
        pool.close()

    def _collect(self, ws: Workspace, work: Work, run: AsyncResult[None], now: datetime) -> None:
        run.wait(_WAIT_SECONDS)
        if not run.ready():
            return
        backlog.save(ws, work, now)
        self._running = None
        try:
            run.get()
        except RagmonError as error:
            work.stopped = str(error)
        except Exception:
            self._note(ws, "Grading failed unexpectedly. See the log.", now)
            raise
        self._note(ws, work.stopped, now)

    def _note(self, ws: Workspace, problem: str | None, now: datetime) -> None:
        self._problem = problem
        self._last_failure = now if problem else None
        self._failing_since = (self._failing_since or now) if problem else None
        if not problem:
            _resolve_stop(ws, "Answers are being graded again", now)
        elif self._failing_since and now - self._failing_since >= PATIENCE:
            message = Message("Answers are not being graded", [problem])
            fire(ws, _STOPPED_KEY, message, pipeline=None, severity="notice", now=now)


def _clear_alerts(ws: Workspace, now: datetime) -> None:
    """Alerts that were open when the judge was turned off would otherwise stay open for good."""
    post_alerts(ws, now)
    _resolve_stop(ws, "Answer grading was turned off", now)


def _resolve_stop(ws: Workspace, title: str, now: datetime) -> None:
    if is_firing(ws, _STOPPED_KEY):
        resolve(ws, _STOPPED_KEY, Message(title), now=now)
