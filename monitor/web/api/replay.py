"""POST /v1/replay, for a hook that runs after the corpus is updated."""

import threading
from datetime import UTC, datetime

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from monitor.replay.golden_replay import replay
from monitor.web.context import services

router = APIRouter()

# Each waiting call holds one of the threads that also serve the pages.
_waiting = threading.Semaphore(4)


@router.post("/v1/replay")
def post_replay(request: Request, pipeline: str | None = None) -> Response:
    """Replies when the replay is over: 200 if its gate passed, 409 if it failed."""
    if not _waiting.acquire(blocking=False):
        return JSONResponse({"error": "Four replays are under way."}, 429, {"Retry-After": "30"})
    try:
        replayed = replay(services(request).ws, pipeline, datetime.now(UTC))
    finally:
        _waiting.release()
    return Response(replayed.json, 200 if replayed.passed else 409, media_type="application/json")
