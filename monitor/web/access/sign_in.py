"""Signing in with a link or a pasted token, and signing out."""

import asyncio
import re
from urllib.parse import quote, unquote

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from monitor.errors import StoreUnavailable
from monitor.store.state import tokens
from monitor.web.access.check import TOKEN_COOKIE
from monitor.web.access.roles import Role, may_reach
from monitor.web.access.sessions import SESSION_LENGTH, LinkState, begin_session, end_session
from monitor.web.access.tokens import recognise
from monitor.web.pages.frame import Now, Ws, page, signed_in
from monitor.web.rendering import url

router = APIRouter()

_NEXT_COOKIE = "ragmon_next"
_SIGNED_IN_SECONDS = int(SESSION_LENGTH.total_seconds())
_NO_SUCH_LINK = "That link is wrong, was revoked, or ended when someone signed out."
# Browsers read "//host" and "/\host" as other sites.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]{0,2000}")


@router.get("/sign-in")
def show_form(request: Request, ws: Ws, next: str = "", link: LinkState | None = None) -> Response:
    if not ws.settings.http.tokens_required:
        return RedirectResponse("/#", 303)
    nobody = all(token.role == Role.INGEST for token in tokens.active(ws.db).values())
    state = None if signed_in(request) else link
    response = page(request, "sign_in.html", error=None, nobody=nobody, link_state=state)
    if _OWN_PAGE.fullmatch(next):
        # In a cookie, since the sign-in link is likely to be opened in another tab.
        response.set_cookie(_NEXT_COOKIE, quote(next, safe=""), 900, path="/sign-in", httponly=True)
    return response


@router.post("/sign-in")
async def sign_in(request: Request, ws: Ws, now: Now) -> Response:
    # Anyone may post here, so the form is held to two fields and no file.
    form = await request.form(max_files=0, max_fields=2)
    secret = str(form.get("token", "")).rpartition("#")[2].strip()
    token = await asyncio.to_thread(recognise, ws, secret)
    if token is None or token.role == Role.INGEST:
        error = "That token is for sending logs." if token else _NO_SUCH_LINK
        return page(request, "sign_in.html", status=403, error=error, nobody=False, link_state=None)
    cookie = request.cookies.get(TOKEN_COOKIE, "")
    session = await asyncio.to_thread(begin_session, ws, secret, cookie, "opened" in form, now)
    wanted = unquote(request.cookies.get(_NEXT_COOKIE, ""))
    allowed = _OWN_PAGE.fullmatch(wanted) and may_reach(token.role, "GET", wanted.partition("?")[0])
    response = RedirectResponse(wanted if allowed else "/", 303)
    response.delete_cookie(_NEXT_COOKIE, path="/sign-in")
    # Lax, so that a link in Slack opens signed in.
    secure = request.headers.get("origin", request.scope["scheme"]).startswith("https")
    response.set_cookie(
        TOKEN_COOKIE, session, _SIGNED_IN_SECONDS, secure=secure, httponly=True, samesite="lax"
    )
    return response


@router.post("/sign-out")
def sign_out(request: Request, ws: Ws) -> Response:
    try:
        state = end_session(ws, request.cookies.get(TOKEN_COOKIE, ""))
    except StoreUnavailable:
        # A full disk must not keep anyone signed in.
        state = "working"
    response = RedirectResponse(url("/sign-in", link=state), 303)
    response.delete_cookie(TOKEN_COOKIE)
    return response
