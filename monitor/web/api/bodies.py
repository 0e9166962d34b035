"""Reads posted bodies within the size limit, and turns senders away when too many are waiting."""

import asyncio
import gzip
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from io import BytesIO

from starlette.requests import Request

from monitor.errors import InputError, StoreUnavailable, TooLarge
from monitor.ingest.files import GZIP_MAGIC
from monitor.limits import MAX_BODY_BYTES, MAX_WAITING_BYTES, MIB

_LIMIT = f"{MAX_BODY_BYTES // MIB} MiB"


class BodyBudget:
    """Bounds the memory of all bodies in flight. Used only from the event loop."""

    def __init__(self) -> None:
        self._held = 0
        self._inflating = asyncio.Lock()

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        """The decompressed body, which counts against the budget until the block ends."""
        encoding = request.headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip", "x-gzip"):
            raise InputError(f"Content-Encoding {encoding[:20]!r} is not supported. Use gzip.")
        declared = int(request.headers.get("content-length", 0))
        size = 0

        def grow_to(new_size: int) -> None:
            nonlocal size
            if new_size > MAX_BODY_BYTES:
                raise _too_large()
            if self._held + new_size - size > MAX_WAITING_BYTES:
                raise StoreUnavailable(
                    in_terminal="Records are arriving faster than they can be stored.",
                    in_browser="ragmon is too busy just now. Try again in a moment.",
                )
            self._held += new_size - size
            size = new_size

        try:
            if declared > MAX_BODY_BYTES:
                raise _too_large()
            pieces = []
            async for piece in request.stream():
                grow_to(size + len(piece))
                pieces.append(piece)
            body = b"".join(pieces)
            del pieces
            if body.startswith(GZIP_MAGIC):
                async with self._inflating:
                    body = await asyncio.to_thread(_inflate, body)
                grow_to(len(body))
            yield body
        finally:
            self._held -= size


def _too_large() -> TooLarge:
    return TooLarge(
        in_terminal=f"The body is over {_LIMIT}. Send less at a time.",
        in_browser=f"That file is larger than {_LIMIT}.",
    )


def _inflate(body: bytes) -> bytes:
    try:
        return gzip.GzipFile(fileobj=BytesIO(body)).read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"The body is damaged gzip: {error}.") from None
