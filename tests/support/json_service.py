"""The base of a small stand-in that speaks JSON over real HTTP on loopback."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.servers import InThread


class JsonService(InThread, ThreadingHTTPServer):
    """A subclass has `answer(path, headers, body)`, which returns a status and a value."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.paths = []
        # Set to (status, value) to answer every request with it.
        self.failure = None

    def handle_error(self, request, client_address):
        """A client that fails the handshake is part of some tests."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.paths.append(self.path)
        status, value = self.server.failure or self.server.answer(self.path, self.headers, body)
        reply = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass
