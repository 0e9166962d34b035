"""POST /v1/traces: OTLP over HTTP."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from fastapi import APIRouter, Request, Response

from monitor.errors import RagmonError, StoreUnavailable, TooLarge
from monitor.web.api.arriving import TooSlow
from monitor.web.context import services

if TYPE_CHECKING:
    from monitor.ingest.otlp.replies import Reply

router = APIRouter()


@router.post("/v1/traces")
async def post_traces(request: Request) -> Response:
    """Replies once the spans are on disk. Senders retry a 503, and give up on a 500."""
    from monitor.ingest.otlp import replies
    from monitor.ingest.otlp.reading import read_in_parts

    available = services(request)
    as_json = "json" in request.headers.get("content-type", "").lower()
    origin = f"POST /v1/traces from {request.client.host if request.client else 'unknown'}"
    rejections: Counter[str] = Counter()
    try:
        async with available.bodies.read_mapped(request) as body:
            parts, more = read_in_parts(body, origin, available.ws.settings), True
            # If a later part fails, the sender's retry does no harm: a span is stored only once.
            while more:
                part = await asyncio.to_thread(next, parts)
                rejections.update(await available.traces.submit(part))
                rejections.update(part.refused)
                more = part.is_full
                del part
    except TooSlow as error:
        # Not 408, which an exporter would not retry.
        return _response(replies.failure(error.detail, as_json), 503, error.headers)
    except StoreUnavailable as error:
        return _response(replies.failure(str(error), as_json), 503, {"Retry-After": "1"})
    except RagmonError as error:
        status = 413 if isinstance(error, TooLarge) else 400
        return _response(replies.failure(str(error), as_json), status)
    return _response(replies.success(rejections, as_json))


def _response(
    reply: "Reply", status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(reply.body, status, headers, reply.media_type)
