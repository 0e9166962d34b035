"""Puts the routes together."""

from fastapi import FastAPI

from monitor.web.access import sign_in
from monitor.web.access.check import AccessCheck, load_tokens
from monitor.web.api import dry_run, forget, health, logs, marks, openapi, reading, replay, traces
from monitor.web.api.arriving import BodyLimits
from monitor.web.context import Services
from monitor.web.pages import (
    assets,
    compare,
    documents,
    gaps,
    incidents,
    overview,
    reports,
    requests,
)
from monitor.web.problems import HANDLERS
from monitor.web.review import routes as review

ROUTERS = [
    module.router
    for module in (
        traces,
        dry_run,
        forget,
        health,
        marks,
        openapi,
        reading,
        replay,
        assets,
        sign_in,
        overview,
        review,
        reports,
        incidents,
        gaps,
        documents,
        compare,
        requests,
    )
]


def create_app(services: Services) -> FastAPI:
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        exception_handlers=HANDLERS,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.services = services
    # For the router to refuse the other methods.
    app.add_route(logs.PATH, logs.post_logs, methods=["POST"])
    for router in ROUTERS:
        app.include_router(router)
    load_tokens(services.ws)
    app.add_middleware(logs.LogsShortcut)
    app.add_middleware(BodyLimits, stall_seconds=services.ws.settings.http.stall_seconds)
    app.add_middleware(AccessCheck, ws=services.ws)
    return app
