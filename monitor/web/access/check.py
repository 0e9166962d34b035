"""Decides who may do what. Plain ASGI and no query, since every posted record passes through."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.requests import Request, cookie_parser
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from monitor.config.http import is_loopback
from monitor.errors import RagmonError, StoreUnavailable
from monitor.store.state import tokens
from monitor.store.state.tokens import Token
from monitor.web.access.recognising import Recogniser
from monitor.web.access.roles import READING, Role, may_reach, role_for
from monitor.web.problems import problem, wants_page
from monitor.web.rendering import url
from monitor.workspace import Workspace

log = logging.getLogger(__name__)

TOKEN_COOKIE = "ragmon_token"
_ALWAYS_OPEN = ("/healthz", "/readyz", "/metrics")
_SET_BY_PROXIES = (b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip")
_MAKE_ONE = "Make one with: ragmon token create NAME --role"
_REACH = {
    Role.INGEST: "can only send logs",
    Role.VIEWER: "can read, but not review or change anything",
    Role.REVIEWER: "reaches only the review pages",
}
_REFUSAL_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_SIGNED_OUT = "You are signed out. Open your sign-in link again."
_OTHER_ADDRESS = (
    "ragmon is not set up to be reached at this address. "
    "Whoever runs it can allow that with the setting http.public_url."
)

Headers = dict[bytes, bytes]


@dataclass(frozen=True)
class Refusal:
    status: int
    reason: str
    in_browser: str


def load_tokens(ws: Workspace) -> None:
    """Before the first request, which then need not wait for the store."""
    with suppress(StoreUnavailable):
        if ws.settings.http.tokens_required and not tokens.active(ws.db):
            log.warning(f"Tokens are required and there is none yet. {_MAKE_ONE} admin")


class AccessCheck:
    """Leaves the caller's token, or None where none is needed, in `scope["user"]`."""

    def __init__(self, app: ASGIApp, ws: Workspace) -> None:
        http = ws.settings.http
        self._app = app
        self._recognise = Recogniser(ws)
        self._tokens_required = http.tokens_required
        self._trusts_proxy = http.require_tokens is False
        self._public_origin = http.base_url.lower()
        self._public_host = urlsplit(http.base_url).hostname

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["path"] in _ALWAYS_OPEN else await self._check(scope)
        respond = _refuse(Request(scope), refusal) if refusal else self._app
        await respond(scope, receive, send)

    async def _check(self, scope: Scope) -> Refusal | None:
        headers = dict(scope["headers"])
        token = scope["user"] = None
        if self._tokens_required:
            try:
                token = scope["user"] = await self._recognise(_secret(headers))
            except StoreUnavailable as error:
                return Refusal(503, str(error), str(error))
        if scope["method"] not in READING and self._is_cross_site(headers):
            reason = "A page of another site may not change anything here."
            return Refusal(403, reason, reason)
        if self._tokens_required:
            return self._check_role(token, scope["method"], scope["path"])
        return self._check_is_local(headers)

    def _check_role(self, token: Token | None, method: str, path: str) -> Refusal | None:
        if token:
            if may_reach(token.role, method, path):
                return None
            reach = _REACH[Role(token.role)]
            in_browser = f"You are signed in as {token.name}, who {reach}."
            return Refusal(403, f"The role {token.role} {reach}.", in_browser)
        if role := role_for(method, path):
            needed = "A valid token is needed, in the header 'Authorization: Bearer TOKEN'."
            return Refusal(401, f"{needed} {_MAKE_ONE} {role}", _SIGNED_OUT)
        return None

    def _check_is_local(self, headers: Headers) -> Refusal | None:
        """Without tokens, only the Host header tells us from a site whose name was pointed here."""
        host = _host_name(_text(headers, b"host"))
        if host and host not in ("127.0.0.1", self._public_host) and not is_loopback(host):
            reason = "The Host header is not this daemon's. Set http.public_url."
            return Refusal(403, reason, _OTHER_ADDRESS)
        if not self._trusts_proxy and not headers.keys().isdisjoint(_SET_BY_PROXIES):
            reason = "This request came through a proxy. Set http.public_url."
            return Refusal(403, reason, _OTHER_ADDRESS)
        return None

    def _is_cross_site(self, headers: Headers) -> bool:
        """Scripts send neither header. Browsers send the first only over HTTPS and to loopback."""
        if headers.get(b"sec-fetch-site", b"none") != b"none":
            return headers[b"sec-fetch-site"] != b"same-origin"
        origin = _text(headers, b"origin").lower()
        if not origin or origin == self._public_origin:
            return False
        return origin.partition("://")[2] != _text(headers, b"host").lower()


def _secret(headers: Headers) -> str:
    scheme, _, secret = _text(headers, b"authorization").partition(" ")
    if scheme.lower() != "bearer":
        secret = cookie_parser(_text(headers, b"cookie")).get(TOKEN_COOKIE, "")
    return secret.strip()


def _text(headers: Headers, name: bytes) -> str:
    return headers.get(name, b"").decode("latin-1")


def _host_name(header: str) -> str:
    if header.startswith("["):
        return header[1:].partition("]")[0]
    return header.partition(":")[0].lower()


def _refuse(request: Request, refusal: Refusal) -> Response:
    token, path = request.scope["user"], request.scope["path"]
    if wants_page(request):
        if refusal.status == 401:
            return RedirectResponse(url("/sign-in", next=_page_wanted(request)), 303)
        if request.method == "GET" and path == "/" and token and token.role == Role.REVIEWER:
            return RedirectResponse(f"/review{_page_wanted(request)[1:]}", 303)
    error = RagmonError(in_terminal=refusal.reason, in_browser=refusal.in_browser)
    return problem(request, refusal.status, error, _REFUSAL_HEADERS.get(refusal.status))


def _page_wanted(request: Request) -> str:
    """The page asked for, or the one whose form was sent."""
    if request.method != "GET":
        return "/" + "".join(request.headers.get("referer", "").split("/", 3)[3:])
    query = request.scope["query_string"].decode("latin-1")
    return f"{request.scope['path']}?{query}".removesuffix("?")
