"""A stand-in for Slack over real HTTP: an incoming webhook and the bot API."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.servers import InThread

HOOK_PATH = "/services/T000/B000/secret-part-of-the-hook"
BOT_TOKEN = "xoxb-secret-test-token"
CHANNEL = "#rag-alerts"


class SlackStandIn(InThread, ThreadingHTTPServer):
    """Keeps the bodies it accepted in `messages`, and holds them to Slack's size limits."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.webhook_url = self.url + HOOK_PATH
        self.api_url = f"{self.url}/api/"
        self.messages = []
        self.attempts = 0
        # Set to (status, body, headers) to answer every post with it.
        self.failure = None
        # Clear it to take messages but hold back the replies.
        self.replying = threading.Event()
        self.replying.set()

    def __exit__(self, *_):
        self.replying.set()
        super().__exit__()

    def handle_error(self, request, client_address):
        """A daemon that was killed has hung up."""

    def texts(self):
        """What a reader sees of each message, title first."""
        return ["\n".join(_texts(message)) for message in self.messages]

    def answer(self, path, headers, body):
        self.attempts += 1
        if self.failure:
            return self.failure
        if path == HOOK_PATH:
            error = self._accept(body)
            return (400, error, {}) if error else (200, "ok", {})
        if not path.startswith("/api/"):
            return 404, "no_service", {}
        if headers["Authorization"] != f"Bearer {BOT_TOKEN}":
            error = "invalid_auth"
        elif path == "/api/auth.test":
            error = None
        elif json.loads(body)["channel"] != CHANNEL:
            error = "channel_not_found"
        else:
            error = self._accept(body)
        reply = {"ok": not error, "error": error, "team": "Example", "user": "ragmon"}
        return 200, json.dumps(reply), {"Content-Type": "application/json"}

    def _accept(self, body):
        if not body:
            return "invalid_payload"
        message = json.loads(body)
        if not within_limits(message):
            return "invalid_blocks"
        self.messages.append(message)
        self.replying.wait()
        return None


def _texts(message):
    return [
        part["text"]
        for block in message["blocks"]
        for part in block.get("elements") or [block["text"]]
    ]


def within_limits(message):
    texts = _texts(message)
    headers = [block["text"]["text"] for block in message["blocks"] if block["type"] == "header"]
    return (
        len(message["blocks"]) <= 50
        and all(0 < len(text) <= 3000 for text in texts)
        and all(len(text) <= 150 for text in headers)
        and len(message["text"]) + sum(map(len, texts)) <= 13_000
    )


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, text, headers = self.server.answer(self.path, self.headers, body)
        self.send_response(status)
        for name, value in {"Content-Length": len(text), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


@pytest.fixture
def slack():
    with SlackStandIn() as stand_in:
        yield stand_in
