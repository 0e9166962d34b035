"""What every page shares: its headers and its frame."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import quote, urlsplit

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from monitor.store.state.tokens import Token
from monitor.web.access.roles import Role, may_reach
from monitor.web.context import services
from monitor.web.rendering import render
from monitor.workspace import Workspace

PRIVATE = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


async def _workspace(request: Request) -> Workspace:
    return services(request).ws


async def _now() -> datetime:
    return datetime.now(UTC)


Ws = Annotated[Workspace, Depends(_workspace)]
Now = Annotated[datetime, Depends(_now)]


def signed_in(request: Request) -> Token | None:
    token: Token | None = request.scope.get("user")
    return token


def page(request: Request, template: str, *, status: int = 200, **values: Any) -> HTMLResponse:
    settings, user = services(request).ws.settings, signed_in(request)
    role = user.role if user else "" if settings.http.tokens_required else Role.ADMIN
    frame = {
        "user": user,
        "may_change": role == Role.ADMIN,
        "may_open": lambda link: may_reach(role, "GET", urlsplit(link).path),
        "zone": settings.schedule.timezone,
        "now": datetime.now(UTC),
        "pipeline": None,
        "pipelines": (),
    }
    return HTMLResponse(render(template, **frame | values), status, PRIVATE)


def chosen_pipeline(asked: str, known: Sequence[str]) -> str | None:
    """None where there is no pipeline, or there are several and none was asked for."""
    if asked and asked not in known:
        raise HTTPException(404, f"There is no pipeline {asked[:80]!r}.")
    return asked or (known[0] if len(known) == 1 else None)


def download(name: str, data: bytes) -> Response:
    disposition = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    return Response(data, headers=PRIVATE | disposition, media_type="application/octet-stream")
