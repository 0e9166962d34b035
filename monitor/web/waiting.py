"""What a replica answers until it has reached its store: alive, and not ready."""

from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from monitor.exporter.health import WRITABLE
from monitor.exporter.registry import render
from monitor.exporter.replicas import LEADER, UP


async def waiting_app(scope: Scope, receive: Receive, send: Send) -> None:
    response: Response
    if scope["path"] == "/healthz":
        response = JSONResponse({"status": "ok"})
    elif scope["path"] == "/metrics":
        text = render([WRITABLE(0), UP(0), LEADER(0)])
        response = PlainTextResponse(text, media_type="text/plain; version=0.0.4; charset=utf-8")
    else:
        reason = "This replica is waiting for its store; see the log."
        key = "status" if scope["path"] == "/readyz" else "error"
        # The connection would not outlast the wait.
        response = JSONResponse({key: reason}, 503, {"Retry-After": "1", "Connection": "close"})
    await response(scope, receive, send)
