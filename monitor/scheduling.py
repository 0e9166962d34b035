"""Runs the daemon's jobs. A cron job that was missed or failed runs as soon as it can.

Among replicas the leader runs them, each under a lease, since the one before may be finishing.
"""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, Self

from monitor.config.cron import next_run
from monitor.errors import RagmonError, StoreUnavailable
from monitor.store.state import jobs as job_store
from monitor.store.state.jobs import JobRun
from monitor.workspace import Workspace

log = logging.getLogger(__name__)

_RETRY_AFTER = timedelta(minutes=1)
_RECORD_EVERY = timedelta(seconds=30)
_FAILURE_STANDS = 3 * _RECORD_EVERY
_CLOCK_JUMP_SECONDS = 5


@dataclass(frozen=True)
class Job:
    """Work that is safe to repeat. With `cron`, `every_seconds` is how often it checks if due."""

    name: str
    run: Callable[[Workspace, datetime], object]
    cron: str | None = None
    every_seconds: float = 1
    needs_all_traffic: bool = False
    """Whether a cron job waits until the sources have delivered what was sent before its time."""
    on_every_replica: bool = False

    def due_at(self, last: JobRun | None, zone: tzinfo) -> datetime | None:
        """None for a job that has never worked, which is due from the daemon's start."""
        if not last or not last.last_success:
            return None
        if self.cron:
            return next_run(self.cron, zone, last.last_success)
        return last.last_success + timedelta(seconds=self.every_seconds)


class JobRunner:
    """Decides whether a job is due at a given time, runs it, and records how it went."""

    def __init__(self, ws: Workspace, caught_up: Callable[[datetime], bool] | None = None) -> None:
        self._ws = ws
        self._caught_up = caught_up
        self._own: dict[str, JobRun] = {}
        self._stored: dict[str, JobRun] = {}
        self._started: datetime | None = None

    def run_if_due(self, job: Job, now: datetime) -> None:
        ws = self._ws
        self._started = min(self._started or now, now)
        if ws.stopping.is_set() or not (job.on_every_replica or ws.membership.leads):
            return
        # Another's run can only make it due later, so the store is not asked each second.
        if job.cron and job.name in self._stored and not self._is_due(job, self._last(job), now):
            return
        lease = ws.db.lease(f"job {job.name}", wait=False)
        with (
            suppress(StoreUnavailable),
            nullcontext(True) if job.on_every_replica else lease as taken,
        ):
            if taken:
                self._run(job, now)

    def _run(self, job: Job, now: datetime) -> None:
        try:
            if job.cron or job.name not in self._stored:
                self._read(job)
        except StoreUnavailable:
            # A cron job may not be due. The others go on, since one of them mends the store.
            if job.cron:
                return
        last, own = self._last(job), self._own.get(job.name)
        if job.cron and not self._is_due(job, last, now):
            return
        error = _attempt(job, self._ws, now, known.error if (known := own or last) else None)
        earlier_success = last.last_success if last else None
        run = self._own[job.name] = JobRun(job.name, now, earlier_success if error else now, error)
        # Jobs that run every second would otherwise keep the disk busy.
        if job.cron or _is_news(run, self._stored.get(job.name)):
            self._record(job, run, failed_before=bool(own and own.error))

    def _record(self, job: Job, run: JobRun, failed_before: bool) -> None:
        stored = self._read(job)
        if job.on_every_replica and stored and self._ws.membership.replicas > 1:
            age = abs(run.last_attempt - stored.last_attempt)
            # That it works here does not end its failure on another replica.
            if stored.error and not failed_before and not run.error and age < _FAILURE_STANDS:
                return
            if stored.error and run.error and age < _RECORD_EVERY:
                return
        if job.cron or _is_news(run, stored):
            successes = [one.last_success for one in (run, stored) if one and one.last_success]
            if run.error:
                run = replace(run, last_success=max(successes, default=None))
            job_store.record(self._ws.db, run, *self._later_successes(but=job.name))
            self._stored[job.name] = run

    def _later_successes(self, but: str) -> list[JobRun]:
        """They share a commit, rather than each take the write lock in its turn."""
        stored = job_store.last_runs(self._ws.db)
        return [
            run
            for name, run in self._own.copy().items()
            if name != but
            and name in stored
            and not (run.error or stored[name].error)
            and run.last_attempt > stored[name].last_attempt
        ]

    def _read(self, job: Job) -> JobRun | None:
        stored = job_store.last_runs(self._ws.db).get(job.name)
        if stored and stored != self._stored.get(job.name):
            self._stored[job.name] = stored
            if not job.on_every_replica:
                # Another replica has run it since.
                self._own.pop(job.name, None)
        return stored

    def _last(self, job: Job) -> JobRun | None:
        """This daemon's own, which may be unrecorded, or else the store's."""
        return self._own.get(job.name) or self._stored.get(job.name)

    def _is_due(self, job: Job, last: JobRun | None, now: datetime) -> bool:
        if last and last.error and abs(now - last.last_attempt) < _RETRY_AFTER:
            return False
        due = self._started or now
        # A success in the future means that the clock was set back; the job must not wait for it.
        if last and last.last_success and last.last_success <= now + timedelta(days=1):
            due = max(due, job.due_at(last, self._ws.settings.schedule.timezone) or due)
        if due > now:
            return False
        return not (job.needs_all_traffic and self._caught_up) or self._caught_up(due)


def _is_news(run: JobRun, stored: JobRun | None) -> bool:
    if not stored or stored.error != run.error:
        return True
    return abs(run.last_attempt - stored.last_attempt) >= _RECORD_EVERY


def _attempt(job: Job, ws: Workspace, now: datetime, last_error: str | None) -> str | None:
    try:
        job.run(ws, now)
    except Exception as error:
        expected = isinstance(error, RagmonError)
        reason = str(error) if expected else f"{type(error).__name__} (see the log)"
        # A job that was given up at shutdown is no fault.
        if reason != last_error and not (expected and ws.stopping.is_set()):
            log.error("Job failed: %s", reason, extra={"job": job.name}, exc_info=not expected)
        return reason
    return None


class Scheduler:
    def __init__(self, runner: JobRunner, jobs: Sequence[Job]) -> None:
        from apscheduler.executors.pool import ThreadPoolExecutor
        from apscheduler.schedulers.background import BackgroundScheduler

        self._scheduler: Any = BackgroundScheduler(
            timezone=UTC,
            # A thread for each, so that a slow job never holds up alert delivery.
            executors={"default": ThreadPoolExecutor(len(jobs) or 1)},
            job_defaults={"coalesce": True, "misfire_grace_time": None},
        )
        for job in jobs:
            self._scheduler.add_job(
                lambda job=job: runner.run_if_due(job, datetime.now(UTC)),
                "interval",
                seconds=job.every_seconds,
                next_run_time=datetime.now(UTC),
            )
        self._clock_offset = time.time() - time.monotonic()

    def __enter__(self) -> Self:
        self._scheduler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._scheduler.shutdown()

    def run_all_now(self) -> None:
        for scheduled in self._scheduler.get_jobs():
            scheduled.modify(next_run_time=datetime.now(UTC))

    def follow_clock(self) -> None:
        """APScheduler waits on the wall clock, so setting it back would stall every job."""
        offset = time.time() - time.monotonic()
        if abs(offset - self._clock_offset) > _CLOCK_JUMP_SECONDS:
            log.warning("The clock moved by %.0f s", offset - self._clock_offset)
            for scheduled in self._scheduler.get_jobs():
                scheduled.reschedule("interval", seconds=scheduled.trigger.interval_length)
        self._clock_offset = offset
