"""Whether ragmon is working, and what it has seen."""

import math
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from monitor.alerts.events import Alert, firing
from monitor.disk.backups import newest_backup_at
from monitor.disk.forecast import Forecast, forecast
from monitor.drift.operations import list_incidents, still_learning
from monitor.ingest.kafka.status import KafkaStatus, overall_status
from monitor.operate.check import LOW_DISK_BYTES
from monitor.operate.schedule import all_jobs
from monitor.quality.verdict import Verdict
from monitor.replica import WORKING
from monitor.review.history import WeeklyHistory, histories
from monitor.review.queues import queues_in
from monitor.shared_settings import replicas_alive
from monitor.store.state import jobs, outbox
from monitor.store.traffic import browsing, rejects
from monitor.text import duration, readable_size
from monitor.visibility import NoRetrieval, Visibility, no_retrieval, visibilities
from monitor.weeks import Week
from monitor.workspace import Workspace

_LATE_JOB = timedelta(hours=1)
_LATE_MOVE = timedelta(minutes=10)
_LATE_DELIVERY = timedelta(minutes=1)


@dataclass(frozen=True)
class PipelineStatus:
    name: str
    requests: int
    last_request_at: datetime | None
    """Of those that are not dated in the future."""
    open_incidents: int
    learning: bool
    """Whether it has too few requests yet for drift detection to open any."""
    to_review: int
    week: Week | None
    """The newest one that has a recall."""
    recall: float | None
    verdict: Verdict | None
    visibility: Visibility


@dataclass(frozen=True)
class Status:
    problems: list[str]
    """What is wrong with ragmon itself. What is wrong with retrieval is in `firing`."""
    url: str | None = None
    """None while no daemon runs."""
    replicas: int | None = None
    """How many are running. None for an embedded store."""
    store_bytes: int | None = None
    disk_free_bytes: int | None = None
    """None for a shared store."""
    disk_days_left: float | None = None
    """None where it is not known, or the disk is not filling."""
    disk_filling: bool | None = None
    newest_backup_at: datetime | None = None
    kafka: KafkaStatus | None = None
    rejected: int = 0
    channels: list[outbox.Backlog] = field(default_factory=list)
    next_runs: dict[str, datetime] = field(default_factory=dict)
    pipelines: list[PipelineStatus] = field(default_factory=list)
    """Those that need attention first."""
    firing: list[Alert] = field(default_factory=list)
    no_retrieval: NoRetrieval | None = None


def read_status(ws: Workspace, running: bool, now: datetime) -> Status:
    free = None if ws.db.is_shared else shutil.disk_usage(ws.settings.data_dir).free
    replicas = replicas_alive(ws) if ws.db.is_shared else None
    runs, zone = jobs.last_runs(ws.db), ws.settings.schedule.timezone
    scheduled = all_jobs(ws.settings)
    due = {job.name: at for job in scheduled if (at := job.due_at(runs.get(job.name), zone))}
    channels = outbox.backlog(ws.db)
    outlook = forecast(ws, now)
    filling = math.isfinite(outlook.days_left) if outlook else None
    problems = [*_store_problems(ws, free, outlook), *_cluster_problems(ws, replicas, now)]
    activity = browsing.activity(ws.db, now)
    unseen = no_retrieval(ws, activity, now)
    if unseen.is_all_there_is:
        problems.append(" ".join([f"{unseen.TITLE}.", *unseen.lines]))
    if running:
        problems += [*_source_problems(ws), *_job_problems(ws, runs, due, now)]
        problems += _delivery_problems(channels, now)
    else:
        who = (
            "No replica is running. Start one"
            if ws.db.is_shared
            else "The daemon is not running. Start it"
        )
        problems.insert(0, f"{who} with `ragmon run`.")
    return Status(
        problems,
        url=ws.settings.http.base_url if running else None,
        replicas=replicas,
        store_bytes=ws.db.size_bytes(),
        disk_free_bytes=free,
        disk_days_left=round(outlook.days_left, 1) if outlook and filling else None,
        disk_filling=filling,
        newest_backup_at=newest_backup_at(ws.settings),
        kafka=overall_status(ws),
        rejected=sum(rejects.totals(ws.db).values()),
        channels=channels,
        next_runs={job.name: due[job.name] for job in scheduled if job.cron and job.name in due},
        pipelines=sorted(_pipelines(ws, activity, now), key=_urgency),
        firing=firing(ws),
        no_retrieval=unseen if unseen.services else None,
    )


def _store_problems(ws: Workspace, free: int | None, outlook: Forecast | None) -> Iterator[str]:
    if ws.db.problem:
        yield ws.db.problem
    if free is not None and free < LOW_DISK_BYTES:
        yield f"The disk has only {readable_size(free)} free."
    if outlook and outlook.is_urgent:
        yield f"{outlook.headline}. {outlook.remedy}"


def _cluster_problems(ws: Workspace, replicas: int | None, now: datetime) -> Iterator[str]:
    if not (cluster := ws.db.cluster):
        return
    if replicas and (idle := replicas - cluster.attendance(WORKING).present) > 0:
        yield (
            f"{idle} of the {replicas} replicas take no part: they are stopping, or lack a privacy "
            "rule of the store. Their logs say which."
        )
    if problem := cluster.try_lake():
        yield problem
    if (since := cluster.unmoved().since) and replicas and now - since > _LATE_MOVE:
        yield f"Requests have waited in Postgres for {duration(now - since)} to go to the lake."


def _source_problems(ws: Workspace) -> Iterator[str]:
    consumer = overall_status(ws)
    if consumer and consumer.problem:
        yield f"Kafka: {consumer.problem}"
    elif ws.settings.kafka.bootstrap_servers and not consumer:
        yield "The daemon has not heard from Kafka. `ragmon check` tries the brokers."


def _job_problems(
    ws: Workspace, runs: dict[str, jobs.JobRun], due: dict[str, datetime], now: datetime
) -> Iterator[str]:
    # While the store takes no writes, every job fails for that one reason.
    for name, run in {} if ws.db.problem else runs.items():
        # A job that fails is tried again each minute, so an older failure is of one now off.
        if run.error and now - run.last_attempt < _LATE_JOB:
            yield f"The job {name} fails: {run.error}"
        elif name in due and now - due[name] > _LATE_JOB:
            yield f"The job {name} was due {due[name]:%Y-%m-%d %H:%M} UTC and has not run."


def _delivery_problems(channels: list[outbox.Backlog], now: datetime) -> Iterator[str]:
    for backlog in channels:
        if backlog.oldest and (backlog.last_error or now - backlog.oldest > _LATE_DELIVERY):
            cause = f": {backlog.last_error}" if backlog.last_error else "."
            yield f"Messages are waiting for {backlog.channel}{cause}"


def _pipelines(
    ws: Workspace, activity: list[browsing.Activity], now: datetime
) -> Iterator[PipelineStatus]:
    reviews = histories(ws)
    incidents = Counter(incident.pipeline for incident in list_incidents(ws, open_only=True))
    seen, learning = visibilities(ws, activity, now), still_learning(ws)
    for traffic in activity:
        history = reviews.get(traffic.name) or WeeklyHistory([], None, [])
        latest = history.latest
        yield PipelineStatus(
            traffic.name,
            traffic.requests,
            traffic.last_at,
            incidents[traffic.name],
            traffic.name in learning,
            sum(queue.remaining for queue in queues_in(ws, history) if queue.needs_review),
            latest.week if latest else None,
            latest.recall.value if latest and latest.recall else None,
            latest.verdict if latest else None,
            seen[traffic.name],
        )


def _urgency(pipeline: PipelineStatus) -> tuple[bool, int]:
    troubled = pipeline.open_incidents or pipeline.verdict in ("drop", "possible_drop")
    return not (troubled or pipeline.visibility.blind), -pipeline.requests
