"""How a failure is told: in plain words to a person, and exactly to a script."""

from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from monitor.errors import NotFound, RagmonError, StoreUnavailable, TooLarge
from monitor.web.access.roles import Role, role_for
from monitor.web.pages.frame import page

_TITLES = {403: "Not allowed", 404: "Not found", 500: "Something went wrong", 503: "Not just now"}
_STATUSES: dict[type, int] = {NotFound: 404, TooLarge: 413}
# For what the framework refuses by itself, in words for programmers.
_PLAINLY = {
    400: "The form could not be read. Go back, reload the page and try again.",
    405: "This address is not a page that can be opened.",
}


def wants_page(request: Request) -> bool:
    path = request.scope["path"]
    is_read_api = path.startswith("/v1/") and role_for("GET", path) == Role.VIEWER
    return not is_read_api and "text/html" in request.headers.get("accept", "")


def problem(
    request: Request, status: int, error: RagmonError, headers: Mapping[str, str] | None = None
) -> Response:
    if not wants_page(request):
        # What a page's script fetches is shown to a person too, and names that page as referrer.
        reason = error.for_browser if "referer" in request.headers else str(error)
        return JSONResponse({"error": reason}, status, headers)
    title = _TITLES.get(status, "That did not work")
    response = page(request, "problem.html", status=status, title=title, reason=error.for_browser)
    response.headers.update(headers or {})
    return response


async def _explain(request: Request, error: RagmonError) -> Response:
    if isinstance(error, StoreUnavailable):
        return problem(request, 503, error, {"Retry-After": "1"})
    return problem(request, _STATUSES.get(type(error), 400), error)


async def _explain_http(request: Request, error: HTTPException) -> Response:
    reason = "There is nothing at this address." if error.detail == "Not Found" else error.detail
    told = RagmonError(in_terminal=reason, in_browser=_PLAINLY.get(error.status_code, reason))
    return problem(request, error.status_code, told, error.headers)


async def _explain_invalid(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    name = "".join(map(str, first["loc"][1:2]))
    fault = "is missing" if first["type"] == "missing" else "cannot be used"
    told = RagmonError(
        in_terminal=f"{name}: {first['msg']}.",
        in_browser=f'The value for "{name}" {fault}. If you followed a link, it may be cut short.',
    )
    return problem(request, 400, told)


async def _apologise(request: Request, error: Exception) -> Response:
    told = RagmonError(
        "This is a fault in ragmon.",
        in_terminal="The daemon's log has the details.",
        in_browser="Whoever runs it will find the details in its log.",
    )
    return problem(request, 500, told)


async def _ignore(request: Request, error: ClientDisconnect) -> Response:
    return Response(status_code=400)


HANDLERS: dict[int | type[Exception], Callable[[Request, Any], Coroutine[Any, Any, Response]]] = {
    RagmonError: _explain,
    HTTPException: _explain_http,
    RequestValidationError: _explain_invalid,
    ClientDisconnect: _ignore,
    Exception: _apologise,
}


async def explained(request: Request, error: Exception) -> Response:
    """For a route outside the router. A fault of ragmon's own is raised again, to be logged."""
    kind = next(filter(HANDLERS.__contains__, type(error).__mro__))
    if kind is Exception:
        raise error
    return await HANDLERS[kind](request, error)
