"""The one place that wires the parts together and starts threads."""

import gc
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import partial

from monitor import shared_settings, shutdown
from monitor.config.settings import Settings
from monitor.config.shared import shared_values
from monitor.control import reach, serving_operations
from monitor.errors import InputError
from monitor.exporter.collectors import all_collectors
from monitor.exporter.registry import Exporter
from monitor.logs import configure_logging
from monitor.operate.schedule import all_jobs
from monitor.scheduling import Job, JobRunner, Scheduler
from monitor.uptime import HEARTBEAT, Heartbeat
from monitor.web.app import create_app
from monitor.web.context import open_services
from monitor.web.server import HttpServer, listen
from monitor.workspace import Workspace

log = logging.getLogger(__name__)


def serve(settings: Settings, on_ready: Callable[[Workspace], None] | None = None) -> None:
    """Runs until SIGTERM or Ctrl-C, then finishes what it has accepted."""
    configure_logging(settings.log)
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with running(settings) as (ws, scheduler):
        # What is loaded by now lives as long as the process, so the collector need not revisit it.
        gc.freeze()
        if on_ready:
            on_ready(ws)
        while not stop.wait(1):
            scheduler.follow_clock()
        log.info("Stopping")


@contextmanager
def running(settings: Settings) -> Iterator[tuple[Workspace, Scheduler]]:
    """Parts stop in the reverse of the order here, so the store closes last."""
    with ExitStack() as parts:
        parts.callback(shutdown.end)
        opened = reach(settings, parts)
        if not isinstance(opened, Workspace):
            raise InputError(f"A ragmon daemon is already running on {settings.data_dir}.")
        listener = parts.enter_context(listen(settings.http))
        http = settings.http.model_copy(update={"port": listener.getsockname()[1]})
        ws = Workspace(settings.model_copy(update={"http": http}), opened.db)
        level = logging.WARNING if shared_settings.changes(ws) else logging.INFO
        # All of them, so that a line taken out of the daemon's file means the default again.
        for note in shared_settings.record(ws, shared_values(ws.settings), datetime.now(UTC)):
            log.log(level, "%s", note)

        parts.enter_context(serving_operations(ws))
        heartbeat = Heartbeat()
        heartbeat.beat_if_writable(ws)
        parts.callback(heartbeat.beat_if_writable, ws)
        jobs = [*all_jobs(ws.settings), Job("uptime", heartbeat, None, HEARTBEAT.total_seconds())]
        exporter = parts.enter_context(Exporter(ws, all_collectors(jobs)))
        app = create_app(parts.enter_context(open_services(ws, exporter)))
        caught_up = (
            parts.enter_context(_consuming(ws)) if settings.kafka.bootstrap_servers else None
        )
        scheduler = parts.enter_context(Scheduler(JobRunner(ws, caught_up), jobs))
        parts.enter_context(HttpServer(app, listener, http.stall_seconds))
        log.info(
            "Ready", extra={"url": http.base_url, "port": http.port, "data_dir": settings.data_dir}
        )
        parts.callback(shutdown.begin)
        parts.callback(ws.stopping.set)
        yield ws, scheduler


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
