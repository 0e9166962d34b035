"""Closes connections that stall outside a request's body, where uvicorn would wait for ever."""

import asyncio
import resource
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from monitor.web.api.arriving import HAS_ARRIVED

_MOST_HEADER_BYTES = 128 * 1024
_MOST_CONNECTIONS = 4096
_SHUTDOWN_GRACE_SECONDS = 2


def bounded_protocol(stall_seconds: float) -> type[HttpToolsProtocol]:
    # The other half of the open files is for the store, Kafka and the alerts.
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_CONNECTIONS if files < 0 else min(files // 2, _MOST_CONNECTIONS)
    return type("Connection", (_Connection,), {"stall_seconds": stall_seconds, "most_open": most})


class _Connection(HttpToolsProtocol):
    stall_seconds: ClassVar[float]
    most_open: ClassVar[int]

    heard_at = 0.0
    _header_bytes = 0
    _deadline: asyncio.TimerHandle | None = None

    @property
    def awaits_reply(self) -> bool:
        """Whether it is ragmon's turn, rather than the client's."""
        return bool(self.cycle and not self.cycle.more_body and not self.cycle.response_started)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.heard_at = self.loop.time()
        self._expect_request()
        if len(self.connections) > self.most_open:
            others = (c for c in self.connections if isinstance(c, _Connection))
            min((c for c in others if not c.awaits_reply), key=lambda c: c.heard_at).hang_up()

    def connection_lost(self, exc: Exception | None) -> None:
        self._clear_deadline()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self.heard_at = self.loop.time()
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > _MOST_HEADER_BYTES:
            self.send_400_response("The headers are too long.")
        elif not self.cycle or self.cycle.response_complete:
            self._expect_request()

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        self._clear_deadline()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self.scope[HAS_ARRIVED] = True  # type: ignore[literal-required]
        super().on_message_complete()

    def shutdown(self) -> None:
        super().shutdown()
        self.loop.call_later(_SHUTDOWN_GRACE_SECONDS, self._hang_up_unless_awaiting)

    def hang_up(self) -> None:
        self.connections.discard(self)
        # Not `close`, which waits until the client has read what was written.
        self.transport.abort()

    def _hang_up_unless_awaiting(self) -> None:
        if self.awaits_reply:
            self.loop.call_later(_SHUTDOWN_GRACE_SECONDS, self._hang_up_unless_awaiting)
        else:
            self.hang_up()

    def _expect_request(self) -> None:
        """More bytes do not put it off, be they headers or the rest of a body that was refused."""
        if not self._deadline:
            self._deadline = self.loop.call_later(self.stall_seconds, self.transport.close)

    def _clear_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
