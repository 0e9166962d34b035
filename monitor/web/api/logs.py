"""POST /v1/logs."""

import asyncio

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from monitor.ingest.otlp.signals import NotLogRecords, signal_of
from monitor.ingest.posted import Post, split_body
from monitor.web.context import services

_SPLIT_INLINE_BYTES = 64 * 1024


async def post_logs(request: Request) -> Response:
    """Replies once every record is on disk, as a request or as a reject."""
    try:
        return await _store(request)
    except NotLogRecords as error:
        # This is also OTLP's path for logs. An exporter shows a reply only in its own format.
        from monitor.ingest.otlp.replies import failure

        reply = failure(str(error), as_json=not _says_protobuf(request))
        return Response(reply.body, 400, media_type=reply.media_type)


def _says_protobuf(request: Request) -> bool:
    return "protobuf" in request.headers.get("content-type", "").lower()


async def _store(request: Request) -> JSONResponse:
    available = services(request)
    async with available.bodies.read(request) as body:
        # Such as an export that is cut off, whose lines would be kept as rejects.
        if body.startswith(b"\n") and _says_protobuf(request):
            raise NotLogRecords(signal_of(body) or "logs")
        small = len(body) < _SPLIT_INLINE_BYTES
        records = split_body(body) if small else await asyncio.to_thread(split_body, body)
        post = Post(request.client.host if request.client else "unknown", records)
        receipt = await asyncio.wrap_future(available.logs.submit(post))
    not_json = receipt.rejected == len(records) > 0 and all(
        str(error["reason"]).startswith("Invalid JSON") for error in receipt.errors
    )
    return JSONResponse(vars(receipt), 400 if not_json else 200)
