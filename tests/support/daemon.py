"""The real daemon, as a process of its own."""

import json
import os
import signal
import subprocess
import time

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.commands import RAGMON
from tests.support.forking import KILLED_IN_A_WRITE, Crash, Fork


def eventually(check, seconds=180, what=None):
    """Polls until `check` gives something true, and returns that."""
    started = time.monotonic()
    while not (found := check()):
        waited = time.monotonic() - started
        assert waited < seconds, f"Gave up waiting for {what or check}"
        # A check can cost more than what it waits for, so a long wait asks less often.
        time.sleep(min(0.02 + waited / 10, 0.5))
    return found


def local_client(url):
    """For plain HTTP on loopback, so it skips the slow loading of certificates."""
    return httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False)


def environment(data_dir, **settings):
    """`kafka__topic="t"` becomes RAGMON_KAFKA__TOPIC. Lists and dicts are written as JSON."""
    named = {
        f"RAGMON_{name.upper()}": json.dumps(value)
        if isinstance(value, list | dict)
        else str(value)
        for name, value in {"data_dir": data_dir, "http__port": 0, **settings}.items()
    }
    return os.environ | named


class Daemon:
    """`command` is a command line, or a `Fork`, which starts sooner."""

    def __init__(self, data_dir, command=(*RAGMON, "run"), **settings):
        self.log_path = data_dir.with_name(f"daemon-{time.monotonic_ns()}.log")
        env = environment(data_dir, **settings)
        if isinstance(command, Fork):
            self.process = command.start(env, self.log_path)
        else:
            with self.log_path.open("w") as log:
                self.process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        try:
            self.port = eventually(self._announced_port, what="the daemon to start")
        except BaseException:
            self.process.kill()
            raise
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = local_client(self.url)

    @property
    def log(self):
        return self.log_path.read_text()

    def metric(self, name, **labels):
        """The value of the series with at least these labels, or None where there is none."""
        for family in text_string_to_metric_families(self.http.get("/metrics").text):
            for sample in family.samples:
                if sample.name == name and labels.items() <= sample.labels.items():
                    return sample.value
        return None

    def stop(self, sent=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(sent)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()
            self.http.close()

    def kill(self):
        self.stop(signal.SIGKILL)

    def _announced_port(self):
        ended = self.process.poll() is not None
        ready = [line for line in self.log.splitlines(True) if '"message": "Ready"' in line]
        assert ready or not ended, self.log
        return ready and ready[0].endswith("\n") and json.loads(ready[0])["port"]


def crash(data_dir, caller, seconds, arguments=("run",), **settings):
    """Runs ragmon under a `Crash`. False where the command had finished its writes by then."""
    log_path = data_dir.with_name("crash.log")
    fork = Fork(arguments, Crash(caller, seconds))
    process = fork.start(environment(data_dir, **settings), log_path)
    try:
        assert process.wait(120) in (0, KILLED_IN_A_WRITE), log_path.read_text()
    finally:
        process.kill()
    return process.poll() == KILLED_IN_A_WRITE


@pytest.fixture
def start_daemon(data_dir):
    """`start_daemon(slack__webhook_url=...)` runs one on the test's `data_dir` and a free port."""
    started = []

    def start(**settings):
        started.append(Daemon(data_dir, Fork(), **settings))
        return started[-1]

    yield start
    for daemon in started:
        daemon.kill()
