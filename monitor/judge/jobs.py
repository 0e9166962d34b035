"""The daemon's part: grade each new sample and a share of all traffic, and alert on the scores."""

import time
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
from monitor.judge.local import traffic
from monitor.judge.local.alerting import post_traffic_alerts
from monitor.models.process import WORKER, ModelFailed
from monitor.scheduling import Job
from monitor.workspace import Workspace

PAUSE_AFTER_STOP = timedelta(minutes=5)
PATIENCE = timedelta(hours=1)
_WAIT_SECONDS = 1
_TURN_SECONDS = 60
_CLOCK_SKEW = timedelta(hours=1)


def jobs(settings: Settings) -> list[Job]:
    WORKER.in_background = True
    judge, weekly, share = settings.judge, Grader(), TrafficGrader()
    # Alerts that were open when a judge was turned off would otherwise stay open for good.
    stopped = [] if judge.enabled else [weekly.outage]
    stopped += [] if judge.grades_traffic else [share.outage, share.reranker_outage]

    def alert(ws: Workspace, now: datetime) -> None:
        post_alerts(ws, now)
        if not judge.grades_traffic:
            post_traffic_alerts(ws, now)
        for outage in stopped:
            outage.end(ws, "Grading was turned off", now)

    listed = [Job("answer_alerts", alert, every_seconds=10 if judge.enabled else 3600)]
    if judge.enabled:
        listed.append(Job("answer_grading", weekly.step, every_seconds=2))
    if judge.grades_traffic:
        listed.append(Job("traffic_grading", share.step, every_seconds=5))
    return listed


class Outage:
    """Why grading fails. It pauses the tries, and is a notice once it has lasted."""

    def __init__(self, key: str, subject: str) -> None:
        self.problem: str | None = None
        self._key, self._subject = key, subject
        self._since: datetime | None = None
        self._last: datetime | None = None

    def pauses(self, now: datetime) -> bool:
        return bool(self._last and abs(now - self._last) < PAUSE_AFTER_STOP)

    def note(self, ws: Workspace, problem: str | None, now: datetime) -> None:
        self.problem = problem
        self._last = now if problem else None
        self._since = (self._since or now) if problem else None
        if not problem:
            self.end(ws, f"{self._subject} are being graded again", now)
        elif self._since and now - self._since >= PATIENCE:
            message = Message(f"{self._subject} are not being graded", [problem])
            fire(ws, self._key, message, pipeline=None, severity="notice", now=now)

    def end(self, ws: Workspace, title: str, now: datetime) -> None:
        if is_firing(ws, self._key):
            resolve(ws, self._key, Message(title), now=now)


class Grader:
    """A model call can take minutes, so it runs beside the job, which only starts and stores it."""

    def __init__(self) -> None:
        self.outage = Outage("judge/stopped", "Answers")
        self._running: tuple[Work, AsyncResult[None]] | None = None

    def step(self, ws: Workspace, now: datetime) -> None:
        if not self._running and not self.outage.pauses(now):
            self._start(ws, now)
        if self._running:
            self._collect(ws, *self._running, now)
        if self.outage.problem:
            raise RagmonError(self.outage.problem)

    def _start(self, ws: Workspace, now: datetime) -> None:
        size = OUTAGES_IN_A_ROW + 4 * ws.settings.judge.concurrency
        work = backlog.next_due(ws, now, size)
        if not work.answers:
            self.outage.note(ws, None, now)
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
            self.outage.note(ws, "Grading failed unexpectedly. See the log.", now)
            raise
        self.outage.note(ws, work.stopped, now)


class TrafficGrader:
    def __init__(self) -> None:
        self.outage = Outage("judge/traffic-stopped", "Requests")
        self._graded_through = 0
        self.reranker_outage = Outage("judge/reranker-stopped", "Passages")
        self._alerted_at: datetime | None = None

    def step(self, ws: Workspace, now: datetime) -> None:
        graded = 0
        if not self.outage.pauses(now):
            try:
                graded = self._grade(ws, now)
            except ModelFailed as error:
                self.outage.note(ws, str(error), now)
        if graded or not self._alerted_at or abs(now - self._alerted_at) > PAUSE_AFTER_STOP:
            post_traffic_alerts(ws, now)
            self._alerted_at = now
        if problem := self.outage.problem or self.reranker_outage.problem:
            raise RagmonError(problem)

    def _grade(self, ws: Workspace, now: datetime) -> int:
        graded, deadline = 0, time.monotonic() + _TURN_SECONDS
        period = now - traffic.CATCH_UP, now + _CLOCK_SKEW
        while time.monotonic() < deadline:
            work = traffic.next_due(ws, now, period, after_seq=self._graded_through)
            if work.requests:
                self._run(ws, work, now)
            graded += len(work.rows)
            if not work.waiting:
                self._graded_through = work.through_seq
                break
        self.outage.note(ws, None, now)
        return graded

    def _run(self, ws: Workspace, work: traffic.TrafficWork, now: datetime) -> None:
        paused = self.reranker_outage.pauses(now)
        work.reranker_problem = self.reranker_outage.problem if paused else None
        try:
            work.run(ws.settings.judge)
        finally:
            traffic.save(ws, work.rows)
        if not paused:
            self.reranker_outage.note(ws, work.reranker_problem, now)
