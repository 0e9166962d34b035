"""Holds the body of every request, whichever route reads it, to a least pace and a size."""

import asyncio
import time

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HAS_ARRIVED = "has_arrived"
"""The server sets this key of the scope once it holds the rest of the body."""

_STEP_BYTES = 16 * 1024
_MOST_FORM_BYTES = 64 * 1024


class TooSlow(HTTPException):
    """An HTTPException, since FastAPI calls any other error while it reads a form a 400."""

    def __init__(self) -> None:
        reason = "The upload arrived too slowly. Check the connection and send it again."
        super().__init__(408, reason, {"Connection": "close", "Retry-After": "1"})


class ArrivingBody:
    """Each 16 KiB must come within `stall_seconds`. Only time spent waiting for it counts."""

    def __init__(self, receive: Receive, stall_seconds: float, has_arrived: bool) -> None:
        self.is_form = True
        """Until a route takes it over, with a limit of its own."""
        self.began_at = self.advanced_at = time.monotonic()
        self._receive, self._has_arrived = receive, has_arrived
        self._stall_seconds = self._seconds_left = stall_seconds
        self._size = 0
        self.is_whole = self._is_dropped = False
        self._waiting: asyncio.Timeout | None = None

    async def receive(self) -> Message:
        if self.is_whole:
            return await self._receive()
        asked_at = time.monotonic()
        message = await (self._receive() if self._has_arrived else self._in_time())
        if self._is_dropped:
            raise TooSlow
        steps, now = self._size // _STEP_BYTES, time.monotonic()
        self._size += len(message.get("body", b""))
        self.is_whole = not message.get("more_body")
        self._seconds_left -= now - asked_at
        if self._size // _STEP_BYTES > steps:
            self.advanced_at, self._seconds_left = now, self._stall_seconds
        if self.is_form and self._size > _MOST_FORM_BYTES:
            raise HTTPException(413, f"The form is over {_MOST_FORM_BYTES // 1024} KiB.")
        return message

    async def _in_time(self) -> Message:
        try:
            async with asyncio.timeout(self._seconds_left) as self._waiting:
                return await self._receive()
        except TimeoutError:
            raise TooSlow from None
        finally:
            self._waiting = None

    def drop(self) -> None:
        self._is_dropped = True
        if self._waiting and not self._waiting.expired():
            self._waiting.reschedule(0)


class BodyLimits:
    def __init__(self, app: ASGIApp, stall_seconds: float) -> None:
        self._app = app
        self._stall_seconds = stall_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = scope["arriving"] = ArrivingBody(receive, self._stall_seconds, HAS_ARRIVED in scope)
        await self._app(scope, body.receive, send)


def arriving(request: Request) -> ArrivingBody:
    body: ArrivingBody = request.scope["arriving"]
    return body
