"""The one place that wires the parts together and starts threads."""

import gc
import logging
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial

from monitor import shared_settings, shutdown
from monitor.config.settings import Settings
from monitor.control import reach, serving_operations
from monitor.errors import InputError, StoreUnavailable
from monitor.exporter.collectors import all_collectors
from monitor.exporter.registry import Exporter
from monitor.logs import configure_logging
from monitor.operate.schedule import all_jobs
from monitor.replica import Replica
from monitor.scheduling import Job, JobRunner, Scheduler
from monitor.uptime import HEARTBEAT, Heartbeat
from monitor.web.app import create_app
from monitor.web.context import open_services
from monitor.web.server import HttpServer, listen
from monitor.web.waiting import waiting_app
from monitor.workspace import Workspace, open_workspace

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1


class _StoppedWhileWaiting(Exception):
    pass


def serve(settings: Settings, on_ready: Callable[[Workspace], None] | None = None) -> None:
    """Runs until SIGTERM or Ctrl-C, then finishes what it has accepted."""
    configure_logging(settings.log)
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with suppress(_StoppedWhileWaiting), running(settings, stop) as (ws, scheduler):
        # What is loaded by now lives as long as the process, so the collector need not revisit it.
        gc.freeze()
        if on_ready:
            on_ready(ws)
        while not stop.wait(1):
            scheduler.follow_clock()
        log.info("Stopping")


@contextmanager
def running(
    settings: Settings, stop: threading.Event | None = None
) -> Iterator[tuple[Workspace, Scheduler]]:
    """Parts stop in the reverse of the order here, so the store closes last."""
    with ExitStack() as parts:
        parts.callback(shutdown.end)
        if settings.store.is_shared:
            ws, listener, replica = _join_replicas(settings, parts, stop or threading.Event())
        else:
            (ws, listener), replica = _own_store(settings, parts), None
        http = ws.settings.http
        heartbeat = Heartbeat()
        heartbeat.beat_if_writable(ws)
        parts.callback(heartbeat.beat_if_writable, ws)
        beat = Job("uptime", heartbeat, None, HEARTBEAT.total_seconds(), on_every_replica=True)
        jobs = [*all_jobs(ws.settings), beat]
        exporter = parts.enter_context(Exporter(ws, all_collectors(jobs)))
        app = create_app(parts.enter_context(open_services(ws, exporter)))
        caught_up = (
            parts.enter_context(_consuming(ws)) if settings.kafka.bootstrap_servers else None
        )
        scheduler = parts.enter_context(Scheduler(JobRunner(ws, caught_up), jobs))
        if replica:
            replica.on_leading = scheduler.run_all_now
        parts.enter_context(HttpServer(app, listener, http.stall_seconds))
        log.info(
            "Ready", extra={"url": http.base_url, "port": http.port, "data_dir": settings.data_dir}
        )
        parts.callback(shutdown.begin)
        parts.callback(ws.stopping.set)
        yield ws, scheduler


def _own_store(settings: Settings, parts: ExitStack) -> tuple[Workspace, socket.socket]:
    ws = reach(settings, parts)
    if not isinstance(ws, Workspace):
        raise InputError(f"A ragmon daemon is already running on {settings.data_dir}.")
    listener, ws.settings = _listening(settings, parts)
    shared_settings.record_daemons(ws, datetime.now(UTC))
    parts.enter_context(serving_operations(ws))
    return ws, listener


def _join_replicas(
    settings: Settings, parts: ExitStack, stop: threading.Event
) -> tuple[Workspace, socket.socket, Replica]:
    """Waits for the store, and meanwhile tells probes that it is alive."""
    listener, settings = _listening(settings, parts)
    with HttpServer(waiting_app, listener.dup()):
        told = None
        while True:
            try:
                ws = parts.enter_context(open_workspace(settings))
                break
            except StoreUnavailable as error:
                if told != str(error):
                    log.error("Waiting for the store. %s", told := str(error))
                if stop.wait(_RETRY_SECONDS):
                    raise _StoppedWhileWaiting from None
        replica = parts.enter_context(Replica(ws))
        while not replica.has_started:
            if stop.wait(0.02):
                raise _StoppedWhileWaiting
    return ws, listener, replica


def _listening(settings: Settings, parts: ExitStack) -> tuple[socket.socket, Settings]:
    listener = parts.enter_context(listen(settings.http))
    http = settings.http.model_copy(update={"port": listener.getsockname()[1]})
    return listener, settings.model_copy(update={"http": http})


@contextmanager
def _consuming(ws: Workspace) -> Iterator[Callable[[datetime], bool]]:
    from monitor.ingest.kafka.source import consume
    from monitor.ingest.kafka.status import caught_up

    stop = threading.Event()
    thread = threading.Thread(target=consume, args=(ws, stop), name="kafka")
    thread.start()
    try:
        yield partial(caught_up, ws)
    finally:
        stop.set()
        thread.join()
