"""Puts the routes together."""

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from monitor.errors import RagmonError, StoreUnavailable, TooLarge
from monitor.web import evaluate, health, traces
from monitor.web.context import Services
from monitor.web.logs import post_logs


def create_app(services: Services) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.services = services
    # A plain route: FastAPI's parameter handling would halve the rate of single records.
    app.add_route("/v1/logs", post_logs, methods=["POST"])
    for routes in (traces, health, evaluate):
        app.include_router(routes.router)
    app.add_exception_handler(RagmonError, _explain)
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=400))
    return app


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, StoreUnavailable):
        return JSONResponse({"error": str(error)}, 503, {"Retry-After": "1"})
    return JSONResponse({"error": str(error)}, 413 if isinstance(error, TooLarge) else 400)
