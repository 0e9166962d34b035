"""A server on loopback whose replies never end."""

import gzip
import socketserver
import threading
from contextlib import suppress

import pytest

from tests.support.servers import InThread

_OK = b"HTTP/1.1 200 OK\r\n"
# What is sent first, and what is then sent again and again.
_MANNERS = {
    "silent": (b"", b""),
    "dripping headers": (_OK + b"X-Slow: ", b"a"),
    "dripping body": (_OK + b"Content-Length: 100000\r\n\r\n", b" "),
    "endless body": (_OK + b"\r\n", b" " * 2**22),
    "gzip bomb": (_OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b", b""),
    "busy": (b"HTTP/1.1 429 Busy\r\nRetry-After: 50\r\nContent-Length: 0\r\n\r\n", b""),
}


class EndlessReplies(InThread, socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self._reply)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.manner = "dripping body"
        self.calls = 0
        self.open = set()
        self.closing = threading.Event()

    def _reply(self, line, *_):
        first, again = _MANNERS[self.manner]
        if self.manner == "gzip bomb":
            bomb = gzip.compress(bytes(33 * 2**20), 1)
            first %= (len(bomb), bomb)
        self.open.add(line)
        with suppress(OSError):
            line.recv(2**16)
            self.calls += 1
            line.sendall(first)
            while again and not self.closing.wait(0.02):
                line.sendall(again)
            while line.recv(2**16):
                pass
        self.open.remove(line)


@pytest.fixture
def endless():
    with EndlessReplies() as server:
        yield server
        server.closing.set()
