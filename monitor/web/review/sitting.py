"""Who is reviewing which queue."""

from dataclasses import dataclass
from secrets import token_hex
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import Depends, HTTPException, Query, Request, Response

from monitor.text import shorten
from monitor.web.access.tokens import LONGEST_NAME, checked_name
from monitor.web.pages.frame import signed_in
from monitor.web.rendering import url
from monitor.weeks import Week

_NAME_COOKIE = "ragmon_reviewer"
_YEAR_SECONDS = 365 * 24 * 3600
_UNNAMED = "reviewer"


@dataclass(frozen=True)
class Sitting:
    """One reviewer at one queue."""

    reviewer: str
    pipeline: str
    week: Week
    second_opinion: bool

    def link(self, path: str = "/review", **more: object) -> str:
        """All but the page's own address, which may be passed on, say whose page it is from."""
        queue = {"pipeline": self.pipeline, "week": self.week}
        again, name = (
            1 if self.second_opinion else None,
            None if path == "/review" else self.reviewer,
        )
        return url(path, **queue | {"again": again, "as": name} | more)


def reviewer_of(request: Request) -> str | None:
    """None for a browser that has neither signed in nor been given a name."""
    user = signed_in(request)
    return user.name if user else unquote(request.cookies.get(_NAME_COOKIE, "")) or None


def new_name() -> str:
    """Tells browsers apart where there are no tokens to name them."""
    return f"{_UNNAMED}-{token_hex(3)}"


def remember_name(response: Response, name: str) -> None:
    response.set_cookie(_NAME_COOKIE, quote(name, safe=""), _YEAR_SECONDS, httponly=True)


async def _sitting(
    request: Request,
    pipeline: str,
    week: str,
    again: bool = False,
    shown_as: Annotated[str, Query(alias="as")] = "",
) -> Sitting:
    """A page acts as the person that it shows, whatever has happened in other tabs since."""
    user = signed_in(request)
    if user and shown_as not in ("", user.name):
        raise HTTPException(
            409,
            f"This page is {shorten(shown_as, LONGEST_NAME)}'s, but the browser is now signed in "
            f"as {user.name}. Open the earlier sign-in link again in another tab, or reload to go "
            f"on as {user.name}.",
        )
    reviewer = checked_name(shown_as) if shown_as else reviewer_of(request) or _UNNAMED
    return Sitting(reviewer, pipeline, Week.parse(week), again)


At = Annotated[Sitting, Depends(_sitting)]
