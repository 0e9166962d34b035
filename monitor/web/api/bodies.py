"""Reads posted bodies within the size limit, and turns senders away when too many are waiting."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from io import BytesIO

from starlette.requests import ClientDisconnect, Request

from monitor.errors import InputError, StoreUnavailable, TooLarge
from monitor.ingest.compression import ENCODINGS, OverLimit, decompressed, recognised
from monitor.ingest.mapped_body import Body, mapped
from monitor.limits import MAX_BODY_BYTES, MAX_WAITING_BYTES, MIB
from monitor.web.api.arriving import ArrivingBody, arriving

# An upload this old gives way to another if it has stalled, or is many times as old as that one.
_SLOW_SECONDS, _STALLED_SECONDS, _TIMES_AS_OLD = 5, 1, 10
# Until then, ordinary posts have room of their own.
_SMALL_BYTES, _ROOM_FOR_SMALL = MIB, 8 * MIB


class BodyBudget:
    """Bounds the memory of all bodies in flight. Used only from the event loop."""

    def __init__(self) -> None:
        self._held = 0
        self._sizes: dict[ArrivingBody, int] = {}
        self._unfinished: set[ArrivingBody] = set()
        self._inflating = asyncio.Lock()

    @asynccontextmanager
    async def read(
        self, request: Request, most_bytes: int = MAX_BODY_BYTES
    ) -> AsyncIterator[bytes]:
        """The decompressed body, which counts against the budget until the block ends."""
        try:
            yield await self.receive(request, most_bytes)
        finally:
            self.release(arriving(request))

    @asynccontextmanager
    async def read_mapped(self, request: Request) -> AsyncIterator[Body]:
        """As `read`, for a reader that gives a large body's memory back as it goes."""
        try:
            yield mapped(await self.receive(request))
        finally:
            self.release(arriving(request))

    async def receive(self, request: Request, most_bytes: int = MAX_BODY_BYTES) -> bytes:
        """The caller must `release` it, even if this fails."""
        headers = dict(reversed(request.scope["headers"]))
        declared = _declared_encoding(headers.get(b"content-encoding", b"").decode("latin-1"))
        _require_within(int(headers.get(b"content-length", 0)), most_bytes)
        upload = arriving(request)
        upload.is_form = False
        self._unfinished.add(upload)
        # Unlike joining a list, this never holds the body twice.
        with BytesIO() as received:
            while not upload.is_whole:
                message = await upload.receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                piece = message.get("body", b"")
                _require_within(received.tell() + len(piece), most_bytes)
                self._resize(upload, received.tell() + len(piece))
                received.write(piece)
            body = received.getvalue()
        self._unfinished.discard(upload)
        if body and (encoding := declared or recognised(body)):
            try:
                async with self._inflating:
                    body = await asyncio.to_thread(decompressed, body, encoding, most_bytes)
            except OverLimit:
                raise _too_large(most_bytes) from None
            self._resize(upload, len(body))
        return body

    def _resize(self, upload: ArrivingBody, size: int) -> None:
        growth = size - self._sizes.get(upload, 0)
        room = MAX_WAITING_BYTES + (_ROOM_FOR_SMALL if size <= _SMALL_BYTES else 0)
        while growth > 0 and self._held + growth > room:
            slower = self._slower_than(upload)
            if not slower:
                raise StoreUnavailable(
                    in_terminal="Records are arriving faster than they can be stored.",
                    in_browser="ragmon is too busy just now. Try again in a moment.",
                )
            slower.drop()
            self.release(slower)
        self._held += growth
        self._sizes[upload] = size

    def _slower_than(self, upload: ArrivingBody) -> ArrivingBody | None:
        """Slow uploads may keep the room for one whole body between them, and no more."""
        now = time.monotonic()
        slower = [
            other
            for other in self._sizes.keys() & self._unfinished - {upload}
            if now - other.began_at > _SLOW_SECONDS
            if now - other.advanced_at > _STALLED_SECONDS
            or now - other.began_at > _TIMES_AS_OLD * (now - upload.began_at)
        ]
        if sum(self._sizes[other] for other in slower) <= MAX_WAITING_BYTES - MAX_BODY_BYTES:
            return None
        return min(slower, key=lambda other: other.advanced_at)

    def release(self, upload: ArrivingBody) -> None:
        self._unfinished.discard(upload)
        self._held -= self._sizes.pop(upload, 0)


def _require_within(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise _too_large(most_bytes)


def _too_large(most_bytes: int) -> TooLarge:
    limit = f"{most_bytes // MIB} MiB"
    return TooLarge(
        in_terminal=f"The body is over {limit}. Send less at a time.",
        in_browser=f"That file is larger than {limit}.",
    )


def _declared_encoding(header: str) -> str | None:
    """None also for gzip, which is known by its signature: a proxy may have undone it."""
    encoding = header.strip().lower()
    if encoding in ("", "identity", "gzip", "x-gzip"):
        return None
    if encoding not in ENCODINGS:
        raise InputError(
            f"Content-Encoding {encoding[:20]!r} is not supported. "
            f"Use one of {', '.join(ENCODINGS)}."
        )
    return encoding
