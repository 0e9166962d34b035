"""Signing in with a link or a pasted token, and signing out."""

import re
from datetime import timedelta
from urllib.parse import quote, unquote

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from monitor.store.state import tokens
from monitor.web.access.check import TOKEN_COOKIE
from monitor.web.access.roles import Role, may_reach
from monitor.web.access.tokens import recognise
from monitor.web.pages.frame import Ws, page

router = APIRouter()

_NEXT_COOKIE = "ragmon_next"
_SIGNED_IN_SECONDS = int(timedelta(days=90).total_seconds())
# Browsers read "//host" and "/\host" as other sites.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]{0,2000}")


@router.get("/sign-in")
async def show_form(request: Request, ws: Ws, next: str = "") -> Response:
    if not ws.settings.http.tokens_required:
        return RedirectResponse("/#", 303)
    nobody = all(token.role == Role.INGEST for token in tokens.active(ws.db).values())
    response = page(request, "sign_in.html", error=None, nobody=nobody)
    if _OWN_PAGE.fullmatch(next):
        # In a cookie, since the sign-in link is likely to be opened in another tab.
        response.set_cookie(_NEXT_COOKIE, quote(next, safe=""), 900, path="/sign-in", httponly=True)
    return response


@router.post("/sign-in")
async def sign_in(request: Request, ws: Ws) -> Response:
    # Anyone may post here, so the form is held to one short field.
    form = await request.form(max_files=0, max_fields=1, max_part_size=4096)
    secret = str(form.get("token", "")).rpartition("#")[2].strip()
    token = recognise(ws, secret)
    if token is None or token.role == Role.INGEST:
        error = "That token is for sending logs." if token else "That link is wrong or revoked."
        return page(request, "sign_in.html", status=403, error=error, nobody=False)
    wanted = unquote(request.cookies.get(_NEXT_COOKIE, ""))
    allowed = _OWN_PAGE.fullmatch(wanted) and may_reach(token.role, wanted.partition("?")[0])
    response = RedirectResponse(wanted if allowed else "/", 303)
    response.delete_cookie(_NEXT_COOKIE, path="/sign-in")
    # Lax, so that a link in Slack opens signed in.
    secure = request.headers.get("origin", request.scope["scheme"]).startswith("https")
    response.set_cookie(
        TOKEN_COOKIE, secret, _SIGNED_IN_SECONDS, secure=secure, httponly=True, samesite="lax"
    )
    return response


@router.post("/sign-out")
async def sign_out() -> Response:
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(TOKEN_COOKIE)
    return response
