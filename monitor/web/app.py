"""Puts the routes together."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from monitor.errors import RagmonError, StoreUnavailable, TooLarge
from monitor.web.access import sign_in
from monitor.web.access.check import AccessCheck, load_tokens
from monitor.web.api import health, replay, traces
from monitor.web.api.logs import post_logs
from monitor.web.context import Services
from monitor.web.pages import assets, incidents, overview, reports, requests
from monitor.web.pages.frame import problem
from monitor.web.review import routes as review
from monitor.web.review.steps import OpenRequests

ROUTERS = [
    module.router
    for module in (
        traces,
        health,
        replay,
        assets,
        sign_in,
        overview,
        review,
        reports,
        incidents,
        requests,
    )
]


def create_app(services: Services) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.services = services
    app.state.open_requests = OpenRequests()
    # A plain route: FastAPI's parameter handling would halve the rate of single records.
    app.add_route("/v1/logs", post_logs, methods=["POST"])
    for router in ROUTERS:
        app.include_router(router)
    load_tokens(services.ws)
    app.add_middleware(AccessCheck, ws=services.ws)
    for expected in (RagmonError, HTTPException, RequestValidationError):
        app.add_exception_handler(expected, _explain)
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=400))
    app.add_exception_handler(Exception, _apologise)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        reason = (
            "There is nothing at this address." if error.detail == "Not Found" else error.detail
        )
        return problem(request, error.status_code, reason, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return problem(request, 400, f"{'.'.join(map(str, first['loc'][1:2]))}: {first['msg']}.")
    if isinstance(error, StoreUnavailable):
        return problem(request, 503, str(error), {"Retry-After": "1"})
    return problem(request, 413 if isinstance(error, TooLarge) else 400, str(error))


async def _apologise(request: Request, error: Exception) -> Response:
    return problem(request, 500, "This is a fault in ragmon. The daemon's log has the details.")
