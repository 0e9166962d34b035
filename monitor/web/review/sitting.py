"""Who is reviewing which queue."""

from dataclasses import dataclass
from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Request

from monitor.web.pages.frame import signed_in
from monitor.web.rendering import url
from monitor.weeks import Week

NAME_COOKIE = "ragmon_reviewer"


@dataclass(frozen=True)
class Sitting:
    """One reviewer at one queue."""

    reviewer: str
    pipeline: str
    week: Week
    second_opinion: bool

    def link(self, path: str = "/review", **more: object) -> str:
        again = 1 if self.second_opinion else None
        return url(path, **{"pipeline": self.pipeline, "week": self.week, "again": again} | more)


def reviewer_of(request: Request) -> str:
    user = signed_in(request)
    return user.name if user else unquote(request.cookies.get(NAME_COOKIE, "")) or "reviewer"


async def _sitting(request: Request, pipeline: str, week: str, again: bool = False) -> Sitting:
    return Sitting(reviewer_of(request), pipeline, Week.parse(week), again)


At = Annotated[Sitting, Depends(_sitting)]
