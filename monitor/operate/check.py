"""Tries everything that the settings name, and says how to fix what fails."""

import os
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Literal

from monitor.alerts.channels import configured
from monitor.alerts.outbox import send_test
from monitor.config.cron import next_run
from monitor.config.http import HttpSettings
from monitor.config.settings import Settings
from monitor.config.shared import shared_values, with_values
from monitor.control import Session, daemon_is_running
from monitor.disk.forecast import forecast
from monitor.errors import InputError, RagmonError
from monitor.limits import MIB
from monitor.operate.schedule import all_jobs
from monitor.pipelines import readings
from monitor.shared_settings import changed_by_a_start
from monitor.store import opening
from monitor.store.opening import readable_by_others, store_exists
from monitor.store.state import tokens
from monitor.store.traffic import browsing
from monitor.text import readable_size
from monitor.visibility import visibilities
from monitor.workspace import Workspace

LOW_DISK_BYTES = 1024 * MIB
_RUNS_SHOWN = 3

Listen = Callable[[HttpSettings], socket.socket]


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Literal["ok", "off", "warning", "failed"]
    detail: str


def run_checks(settings: Settings, listen: Listen, now: datetime, post_test: bool) -> list[Check]:
    """Changes nothing, and posts nothing unless `post_test`."""
    services = _services(settings, now, post_test)
    # Together, so that several services that are down cost one timeout.
    with ThreadPoolExecutor(len(services) or 1) as pool:
        tried = pool.map(_try, services, services.values())
        stored, in_force = _shared_services(settings), settings
        may_open = all(one.outcome == "ok" for one in stored)
        local = [*_folders(settings), _try("port", partial(_port, settings, listen, may_open))]
        if may_open:
            found, in_force = _stored(settings, now)
            stored += found
        planned = with_values(in_force, shared_values(settings, given_only=True))
        return [*local, *stored, *tried, *_unused(settings), *_schedule(planned, now)]


def _try(name: str, attempt: Callable[[], str]) -> Check:
    try:
        return Check(name, "ok", attempt())
    except RagmonError as error:
        return Check(name, "failed", str(error))


def _shared_services(settings: Settings) -> list[Check]:
    if not settings.store.is_shared:
        return []
    postgres = _try("postgres", partial(opening.check_postgres, settings))
    is_up = postgres.outcome == "ok"
    checks = [postgres, _try("lake", partial(opening.check_lake, settings, with_postgres=is_up))]
    try:
        if is_up and store_exists(settings) and opening.awaits_upgrade(settings):
            detail = "is of an earlier release, and the next replica or command upgrades it"
            checks.append(Check("store", "warning", detail))
    except RagmonError as error:
        checks.append(Check("store", "failed", str(error)))
    return checks


def _services(settings: Settings, now: datetime, post_test: bool) -> dict[str, Callable[[], str]]:
    services: dict[str, Callable[[], str]] = {}
    if settings.kafka.bootstrap_servers:
        from monitor.ingest.kafka import check as kafka

        services["kafka"] = partial(kafka.check, settings)
    if settings.schema_registry.url:
        from monitor.ingest.schemas.registry import Registry

        services["schema registry"] = lambda: Registry(settings).check()
    for channel in configured(settings):
        services[channel.name] = partial(send_test, channel, now) if post_test else channel.check
    if settings.golden.endpoint or settings.golden.pipelines:
        from monitor.replay.golden_replay import check_replay

        services["golden set"] = partial(check_replay, settings)
    if settings.judge.enabled or settings.judge.reranker:
        from monitor.judge import check as judge

        services["judge"] = partial(judge.check, settings)
    return services


def _unused(settings: Settings) -> Iterator[Check]:
    if not settings.kafka.bootstrap_servers:
        yield Check("kafka", "off", "set kafka.bootstrap_servers to read logs from a topic")
    if not configured(settings):
        yield Check(
            "alerts", "warning", "They reach only the log and the pages. Set slack.webhook_url."
        )
    if days := settings.retention.days:
        fate = "archived and deleted" if settings.retention.archive_dir else "deleted"
        yield Check("retention", "ok", f"requests are {fate} after {days} days")
    else:
        yield Check("retention", "off", "nothing is ever deleted")
    if not settings.backup.dir:
        yield Check("backups", "off", "set backup.dir to have the daemon make them")


def _folders(settings: Settings) -> Iterator[Check]:
    data = settings.data_dir
    checked = _folder("data folder", data, "data_dir")
    yield checked
    if checked.outcome != "failed" and readable_by_others(settings):
        yield Check("privacy", "warning", f"Others can read the store. Run: chmod -R go= {data}")
    if settings.review.export_dir:
        yield _folder("export folder", settings.review.export_dir, "review.export_dir")
    if settings.retention.archive_dir:
        yield _folder("archive folder", settings.retention.archive_dir, "retention.archive_dir")
    if settings.backup.dir:
        yield _folder("backup folder", settings.backup.dir, "backup.dir")


def _folder(name: str, folder: Path, setting: str) -> Check:
    try:
        nearest = next(one for one in (folder, *folder.absolute().parents) if one.exists())
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(b"ragmon")
            os.fsync(probe.fileno())
    except OSError as error:
        fix = f"Make it a folder that this user can write to, or change {setting}."
        return Check(name, "failed", f"Cannot write in {folder}: {error.strerror}. {fix}")
    free = shutil.disk_usage(nearest).free
    state = "is writable" if nearest == folder else "can be created"
    detail = f"{folder} {state}, with {readable_size(free)} free"
    if free < LOW_DISK_BYTES:
        return Check(name, "warning", f"{detail}. Free some space, or set retention.days.")
    return Check(name, "ok", detail)


def _port(settings: Settings, listen: Listen, may_open: bool) -> str:
    if daemon_is_running(settings):
        return "not tried, since the daemon is running"
    try:
        listen(settings.http).close()
    except InputError:
        if settings.store.is_shared and may_open and store_exists(settings):
            with closing(Session(settings, lambda note: None, record=False)) as session:
                if session.with_daemon:
                    return "in use, as it is where one of the running replicas listens"
        raise
    return f"{settings.http.host}:{settings.http.port} is free"


def _stored(settings: Settings, now: datetime) -> tuple[list[Check], Settings]:
    """With the settings that are in force."""
    try:
        if not store_exists(settings):
            store = Check("store", "ok", "will be created at the first start")
            if opening.awaits_move(settings):
                advice = "To keep what it holds, run `ragmon move` before any replica starts."
                store = Check(
                    "store", "warning", f"{settings.data_dir} has an embedded one. {advice}"
                )
            return [store, *_access(settings)], settings
        notes: list[str] = []
        with closing(Session(settings, notes.append, record=False)) as session:
            served = session.settings if session.with_daemon else settings
            checks = session.call(check_store, served, now)
            if not session.with_daemon:
                notes += session.call(changed_by_a_start, settings)
        return checks + [Check("settings", "warning", note) for note in notes], session.settings
    except RagmonError as error:
        return [Check("store", "failed", str(error))], settings


def check_store(ws: Workspace, served: Settings, now: datetime) -> list[Check]:
    ws.db.verify(ws.stopping)
    store = Check("store", "ok", f"is intact, and takes {readable_size(ws.db.size_bytes())}")
    if ws.db.problem:
        store = Check("store", "failed", ws.db.problem)
    newest = {name: (model, reading) for (name, model), reading in readings(ws, now).items()}
    scores = [
        Check("scores", "ok", f"{name}{f' ({model})' if model else ''}: {reading.description}")
        for name, (model, reading) in sorted(newest.items())
    ]
    access = _access(served, len(set(tokens.active(ws.db).values())))
    return [store, *_disk(ws, now), *access, *scores, *_seen(ws, now)]


def _disk(ws: Workspace, now: datetime) -> Iterator[Check]:
    if (outlook := forecast(ws, now)) and outlook.is_urgent:
        yield Check("disk", "warning", f"{outlook.headline}. {outlook.remedy}")


def _seen(ws: Workspace, now: datetime) -> Iterator[Check]:
    for name, seen in visibilities(ws, browsing.activity(ws.db, now), now).items():
        yield Check("visibility", "warning" if seen.blind else "ok", f"{name}: {seen.sentence}")
        for spot in seen.cannot_see:
            detail = f"{name}: {spot.title}. {spot.detail}"
            yield Check("visibility", "warning" if spot.serious else "off", detail)


def _access(settings: Settings, active_tokens: int = 0) -> Iterator[Check]:
    if not settings.http.tokens_required:
        yield Check("access", "ok", "from this machine only, with no tokens needed")
    elif active_tokens:
        yield Check("access", "ok", f"by token; {active_tokens} active")
    else:
        yield Check(
            "access",
            "warning",
            "Tokens are required and there is none, so nobody can sign in or post logs. "
            "Run: ragmon token create on-call --role admin",
        )


def _schedule(settings: Settings, now: datetime) -> Iterator[Check]:
    zone = settings.schedule.timezone
    for job in all_jobs(settings):
        if job.cron:
            runs = [now]
            for _ in range(_RUNS_SHOWN):
                runs.append(next_run(job.cron, zone, runs[-1]))
            times = ", ".join(f"{run.astimezone(zone):%a %Y-%m-%d %H:%M}" for run in runs[1:])
            yield Check("schedule", "ok", f"{job.name} ({job.cron}, {zone}) runs {times}")
