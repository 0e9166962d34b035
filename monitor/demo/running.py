"""Gives the demo a folder and settings of its own, and keeps its traffic flowing."""

import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from monitor.config.core import LogSettings
from monitor.config.http import HttpSettings
from monitor.config.settings import Settings
from monitor.demo.story import send
from monitor.demo.traffic import Traffic
from monitor.scheduling import Scheduler
from monitor.workspace import Workspace


@contextmanager
def scratch_settings(own: Settings) -> Iterator[Settings]:
    """Only the port and the log are the user's, so that nothing reaches their data or services."""
    log = LogSettings(**{"level": "error"} | own.log.model_dump(exclude_unset=True))
    with tempfile.TemporaryDirectory(prefix="ragmon-demo-") as folder:
        yield Settings(data_dir=Path(folder), http=HttpSettings(port=own.http.port), log=log)


def stop_on_signals() -> threading.Event:
    """Closing the terminal counts too, or the folder would be left behind."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    return stop


def send_live(ws: Workspace, scheduler: Scheduler, traffic: Traffic, stop: threading.Event) -> None:
    while not stop.is_set():
        now = datetime.now(UTC)
        send(ws, [traffic.request(now)], now)
        scheduler.follow_clock()
        stop.wait(1)
