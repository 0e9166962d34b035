"""Senders that stall or drip neither block good ones nor hold up shutdown."""

import resource
import select
import socket
import time
from contextlib import ExitStack, suppress

import pytest

from monitor.limits import MAX_WAITING_BYTES, MIB
from tests.support.daemon import Daemon, eventually
from tests.support.forking import Fork
from tests.support.workspace import encoded, record

ONE = encoded(record())
FORM = "application/x-www-form-urlencoded"


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    running = Daemon(tmp_path_factory.mktemp("slow") / "data", Fork(), http__stall_seconds=1.5)
    running.http.post("/v1/logs", content=ONE)
    yield running
    running.kill()


@pytest.fixture
def connect():
    with ExitStack() as lines:

        def opened(daemon, first=b""):
            line = lines.enter_context(socket.create_connection(("127.0.0.1", daemon.port), 30))
            line.sendall(first)
            return line

        yield opened


def head(path, length):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Type: {FORM}"]
    return "\r\n".join([*lines, f"Content-Length: {length}", "", ""]).encode()


def status(line):
    """None where it was closed without a reply."""
    with suppress(ConnectionError):
        return int(line.recv(2**16)[9:12] or 0) or None
    return None


def drip_until_answered(lines):
    def all_answered():
        answered = select.select(lines, [], [], 0)[0]
        for line in set(lines) - set(answered):
            line.sendall(b"a")
        return len(answered) == len(lines)

    eventually(all_answered)


def test_every_route_that_reads_a_body_gives_up_on_one_that_drips(impatient, connect):
    expected = {
        "/v1/logs": 408,
        "/v1/logs/check": 408,
        "/v1/traces": 503,
        "/v1/marks": 408,
        "/review/workbook?name=a.csv&pipeline=default&week=2026-W50": 408,
        "/review/name": 408,
        "/incidents/1/silence": 408,
        "/sign-in": 408,
    }
    lines = {path: connect(impatient, head(path, 3000)) for path in expected}
    drip_until_answered(list(lines.values()))
    assert {path: status(line) for path, line in lines.items()} == expected
    assert "Traceback" not in impatient.log


def test_a_connection_that_never_completes_a_request_is_closed(impatient, connect):
    silent, headers = connect(impatient), connect(impatient, b"POST /v1/logs HTTP/1.1\r\nX: ")
    refused = connect(impatient, head("/v1/logs", 2**30))
    second = connect(impatient, head("/v1/logs", len(ONE)) + ONE)
    for line, end in ((refused, b"}"), (second, b"[]}")):
        while not line.recv(2**16).endswith(end):
            pass
    second.sendall(b"GET /")
    drip_until_answered([headers, refused, second])
    assert list(map(status, (silent, headers, refused, second))) == [None] * 4


def test_a_slow_link_gets_through_however_long_it_takes(impatient, connect):
    piece = b" " * 16 * 1024
    line = connect(impatient, head("/v1/logs", 8 * len(piece) + len(ONE)))
    for _ in range(8):
        time.sleep(0.3)
        line.sendall(piece)
    line.sendall(ONE)
    assert status(line) == 200


def test_headers_and_forms_have_a_size(impatient, connect):
    line = connect(impatient, b"GET / HTTP/1.1\r\nX: " + b"a" * 129 * 1024)
    assert b"headers are too long" in line.recv(2**16)
    assert impatient.http.post("/review/name", files={"name": b"a" * 70_000}).status_code == 413


@pytest.mark.parametrize("path", ["/sign-in", "/review/name"])
@pytest.mark.parametrize("piece_bytes", [10_000, 70_000])
def test_an_oversized_form_is_told_so_however_it_is_cut_up(impatient, path, piece_bytes):
    def pieces():
        yield b"token="
        for _ in range(70_000 // piece_bytes):
            time.sleep(0.02)
            yield b"x" * piece_bytes

    reply = impatient.http.post(path, content=pieces(), headers={"Content-Type": FORM})
    assert (reply.status_code, reply.json()) == (413, {"error": "The form is over 64 KiB."})


def test_stalled_uploads_give_way_to_a_good_one_and_to_shutdown(start_daemon, connect):
    daemon = start_daemon(http__stall_seconds=3600)
    # A little less, since the first good post may come while their ends are still being read.
    share = b" " * (MAX_WAITING_BYTES // 3 - 1024)
    stalled = [connect(daemon, head("/v1/logs", len(share) + 1) + share) for _ in range(3)]
    connect(daemon, b"POST /v1/logs HTTP/1.1\r\n")
    assert daemon.http.post("/v1/logs", content=ONE).json()["stored"] == 1
    time.sleep(5.1)
    assert daemon.http.post("/v1/logs", content=ONE + b" " * MIB).json()["stored"] == 1
    [dropped] = select.select(stalled, [], [], 30)[0]
    assert status(dropped) == 408
    stalled.remove(dropped)
    # The room was enough, so the others were left to finish.
    stalled[0].sendall(b"7")
    assert status(stalled[0]) == 200

    assert daemon.stop() == 0
    assert status(stalled[1]) is None
    assert '"error"' not in daemon.log


def test_idle_connections_cannot_use_up_the_open_files(data_dir, connect):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        daemon = Daemon(data_dir, http__stall_seconds=3600)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    try:
        idle = [connect(daemon, b"POST /") for _ in range(300)]
        assert daemon.http.post("/v1/logs", content=ONE).json()["stored"] == 1
        assert status(idle[0]) is None
    finally:
        daemon.kill()
