"""POST /v1/logs/check."""

import asyncio

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse

from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.ingest.posted import split_body
from monitor.ingest.preview import preview
from monitor.web.context import services
from monitor.web.pages.frame import Now, Ws

router = APIRouter()


@router.post("/v1/logs/check")
async def check_logs(request: Request, ws: Ws, now: Now) -> JSONResponse:
    """Says how the records would be read, and stores nothing."""
    async with services(request).bodies.read(request) as body:
        records = await asyncio.to_thread(split_body, body)
        # Without a place, a time that ingest makes up is not told from one that was sent.
        payloads = Payloads("http", records, lambda n: f"record {n + 1}", place=lambda n: n)
        seen = await asyncio.to_thread(preview, [payloads], RecordParser(ws.settings), now)
    return JSONResponse(
        {
            "requests": seen.requests,
            "feedback": seen.feedback,
            "rejected": seen.rejected,
            "fields": [name for name, requests in seen.fields.items() if requests],
            "reasons": list(map(vars, seen.reasons)),
        }
    )
