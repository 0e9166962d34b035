"""A full disk, senders that outrun the store, and a clock that jumps."""

import gzip
import resource
import shutil
import socket
import sys
from contextlib import ExitStack
from datetime import timedelta

import pytest

from monitor.limits import MAX_WAITING_BYTES, MIB
from tests.support.clock import FakeClock
from tests.support.daemon import Daemon, eventually
from tests.support.workspace import encoded, record

COUNT = ("sql", "SELECT count(*) AS n, count(DISTINCT request_id) AS ids FROM requests", "--json")


def batch(number):
    return [
        record(request_id=f"{number}-{n}", timestamp="2026-12-07T09:00:00Z", answer="x" * 2000)
        for n in range(100)
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk_fails_readiness_and_the_daemon_recovers_once_there_is_room(
    start_daemon, ragmon
):
    def allow_files_of(size):
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    daemon = start_daemon()
    allow_files_of(MIB)
    for number in range(50):
        reply = daemon.http.post("/v1/logs", json=batch(number))
        if reply.status_code != 200:
            break
    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
    assert daemon.http.get("/readyz").status_code == 503
    assert daemon.http.get("/healthz").status_code == 200
    eventually(lambda: daemon.metric("ragmon_store_writable") == 0)

    allow_files_of(resource.RLIM_INFINITY)
    eventually(lambda: daemon.http.get("/readyz").status_code == 200)
    assert daemon.http.post("/v1/logs", json=batch(number)).status_code == 200
    daemon.kill()
    assert ragmon(*COUNT).json == [{"n": (number + 1) * 100, "ids": (number + 1) * 100}]


def test_senders_are_asked_to_wait_while_too_much_is_in_flight(start_daemon, ragmon):
    daemon = start_daemon()
    padded = gzip.compress(encoded(record(request_id="a")) + b" " * 2 * MIB)
    with ExitStack() as slow_senders:
        share = MAX_WAITING_BYTES // 4
        for _ in range(4):
            line = slow_senders.enter_context(socket.create_connection(("127.0.0.1", daemon.port)))
            head = f"POST /v1/logs HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {share}\r\n\r\n"
            line.sendall(head.encode() + b" " * (share - MIB // 4))
        eventually(lambda: daemon.http.post("/v1/logs", content=padded).status_code == 503)
    eventually(lambda: daemon.http.post("/v1/logs", content=padded).status_code == 200)
    assert ragmon(*COUNT).json == [{"n": 1, "ids": 1}]


@pytest.mark.skipif(not shutil.which("faketime"), reason="faketime is not installed")
def test_jobs_go_on_after_the_clock_is_set_back(data_dir, tmp_path):
    clock = FakeClock(tmp_path)
    daemon = Daemon(data_dir, command=clock.daemon_command())
    try:

        def last_delivery():
            return daemon.metric("ragmon_job_last_success_timestamp_seconds", task="alerts")

        before = eventually(last_delivery)
        clock.shift(timedelta(hours=-3))
        eventually(lambda: last_delivery() < before - 2 * 3600)
        assert "The clock moved" in daemon.log
    finally:
        daemon.kill()
