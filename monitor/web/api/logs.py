"""POST /v1/logs."""

import asyncio

from starlette.requests import Request
from starlette.responses import JSONResponse

from monitor.ingest.posted import Post, split_body
from monitor.web.context import services

_SPLIT_INLINE_BYTES = 64 * 1024


async def post_logs(request: Request) -> JSONResponse:
    """Replies once every record is on disk, as a request or as a reject."""
    available = services(request)
    async with available.bodies.read(request) as body:
        small = len(body) < _SPLIT_INLINE_BYTES
        records = split_body(body) if small else await asyncio.to_thread(split_body, body)
        post = Post(request.client.host if request.client else "unknown", records)
        receipt = await asyncio.wrap_future(available.logs.submit(post))
    not_json = receipt.rejected == len(records) > 0 and all(
        str(error["reason"]).startswith("Invalid JSON") for error in receipt.errors
    )
    return JSONResponse(vars(receipt), 400 if not_json else 200)
