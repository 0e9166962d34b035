"""`ragmon` as a process of its own, forked from one that has done its second of importing."""

import multiprocessing
import os
import signal
import sys
import time
import traceback
from contextlib import contextmanager
from dataclasses import dataclass

_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload(
    [
        *("monitor.cli.main", "monitor.daemon", "monitor.ingest.kafka.source"),
        *(
            "monitor.store.engines.embedded.engine",
            "monitor.alerts.slack",
            "httpx",
            "scipy.special",
        ),
        *("scipy.special", "apscheduler.schedulers.background", "uvloop", "httptools"),
    ]
)


@dataclass(frozen=True)
class Crash:
    """Death once the process has spent `seconds` in the writes of `caller`, a module or function.

    A kernel timer runs only during those writes. Nothing handles its signal, so it ends the
    process as `kill -9` does, and the status `KILLED_IN_A_WRITE` proves where that was.
    """

    caller: str
    seconds: float


KILLED_IN_A_WRITE = -signal.SIGALRM


@dataclass(frozen=True)
class Fork:
    arguments: tuple = ("run",)
    crash: Crash | None = None

    def start(self, env, log_path):
        log_path.touch()
        process = _Process(target=_run, args=(self, dict(env), log_path), daemon=True)
        process.start()
        return process


class _Process(_FORK_SERVER.Process):
    """With the methods of `subprocess.Popen` that tests use."""

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        assert self.exitcode is not None, f"The process still runs after {timeout} s"
        return self.exitcode

    def send_signal(self, number):
        if self.is_alive():
            os.kill(self.pid, number)


def _run(fork, env, log_path):
    from monitor.cli.main import main

    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    with log_path.open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    if fork.crash:
        _arm(fork.crash)
    main(list(map(str, fork.arguments)))


def _arm(crash):
    from monitor.store.engines.embedded import connection
    from monitor.store.engines.embedded.engine import EmbeddedEngine

    left, write_lock = crash.seconds, EmbeddedEngine.write_lock

    @contextmanager
    def timed():
        nonlocal left
        stack = [(f.f_globals["__name__"], f.f_code.co_name) for f, _ in traceback.walk_stack(None)]
        asked = any(crash.caller in (module, f"{module}.{name}") for module, name in stack)
        signal.setitimer(signal.ITIMER_REAL, left if asked else 0)
        try:
            yield
        finally:
            left = signal.setitimer(signal.ITIMER_REAL, 0)[0] or left

    @contextmanager
    def timed_write_lock(engine, arriving=None):
        with write_lock(engine, arriving), timed():
            yield

    EmbeddedEngine.write_lock = timed_write_lock
    connection.migrate = timed()(connection.migrate)
