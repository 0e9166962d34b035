"""Runs the HTTP server in a thread."""

import socket
import threading
from typing import Self

import uvicorn
from starlette.types import ASGIApp

from monitor.config.http import STALL_SECONDS, HttpSettings
from monitor.errors import InputError
from monitor.web.connections import bounded_protocol


def listen(http: HttpSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in http.host else socket.AF_INET
    try:
        return socket.create_server((http.host, http.port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {http.host}:{http.port}: {error.strerror}. "
            "Choose another http.host or http.port."
        ) from None


class HttpServer:
    def __init__(
        self, app: ASGIApp, listener: socket.socket, stall_seconds: float = STALL_SECONDS
    ) -> None:
        config = uvicorn.Config(
            app,
            http=bounded_protocol(stall_seconds),
            log_config=None,
            access_log=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=20,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="http")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Answers the requests that are under way first."""
        self._server.should_exit = True
        self._thread.join()
