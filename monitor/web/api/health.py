"""Health and metrics. They are open to anyone who can reach the port, and hold no user's text."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from monitor.web.context import services

router = APIRouter()


@router.get("/healthz")
async def healthz() -> JSONResponse:
    return JSONResponse({"status": "ok"})


@router.get("/readyz")
async def readyz(request: Request) -> JSONResponse:
    """Ready means that records can be stored, so a broker that is down does not count."""
    db = services(request).ws.db
    if db.problem:
        state = "is damaged" if db.damage else "cannot be written"
        return JSONResponse({"status": f"the store {state}; see the log"}, 503)
    return JSONResponse({"status": "ok"})


@router.get("/metrics")
def metrics(request: Request) -> Response:
    text = services(request).exporter.scrape()
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")
