"""POST /v1/logs."""

import asyncio

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from monitor.ingest.otlp.signals import NotLogRecords, signal_of
from monitor.ingest.posted import Post, split_body
from monitor.web.api.arriving import arriving
from monitor.web.context import services
from monitor.web.problems import explained

PATH = "/v1/logs"

_SPLIT_INLINE_BYTES = 64 * 1024


class LogsShortcut:
    """Goes round the framework's router, whose layers cost more than storing a record does."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] != PATH or scope["method"] != "POST":
            await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        try:
            response = await post_logs(request)
        except Exception as error:
            response = await explained(request, error)
        await response(scope, receive, send)


async def post_logs(request: Request) -> Response:
    """Replies once every record is on disk, as a request or as a reject."""
    available = services(request)
    try:
        body = await available.bodies.receive(request)
        # Such as an export that is cut off, whose lines would be kept as rejects.
        if body.startswith(b"\n") and _says_protobuf(request):
            raise NotLogRecords(signal_of(body) or "logs")
        small = len(body) < _SPLIT_INLINE_BYTES
        records = split_body(body) if small else await asyncio.to_thread(split_body, body)
        post = Post(client.host if (client := request.client) else "unknown", records, len(body))
        del body
        receipt = await available.logs.submit(post)
    except NotLogRecords as error:
        # This is also OTLP's path for logs. An exporter shows a reply only in its own format.
        from monitor.ingest.otlp.replies import failure

        reply = failure(str(error), as_json=not _says_protobuf(request))
        return Response(reply.body, 400, media_type=reply.media_type)
    finally:
        available.bodies.release(arriving(request))
    not_json = receipt.rejected == len(records) > 0 and all(
        str(error["reason"]).startswith("Invalid JSON") for error in receipt.errors
    )
    return Response(to_json(vars(receipt)), 400 if not_json else 200, media_type="application/json")


def _says_protobuf(request: Request) -> bool:
    return "protobuf" in request.headers.get("content-type", "").lower()
