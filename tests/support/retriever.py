"""A retriever served over HTTP on loopback, whose replies a test decides."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.servers import InThread


class RetrieverServer(InThread, ThreadingHTTPServer):
    """`answer(body)` gives a JSON value, raw bytes, or an int for a bare HTTP status."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/search"
        self.answer = lambda body: []
        self.seen = []
        self.retry_after = "0"

    def handle_error(self, request, client_address):
        """A client that timed out has hung up."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self._reply(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def do_GET(self):
        self._reply(self.path)

    def _reply(self, body):
        self.server.seen.append((body, self.headers))
        reply = self.server.answer(body)
        status, reply = (reply, b"") if isinstance(reply, int) else (200, reply)
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def retriever():
    with RetrieverServer() as server:
        yield server
