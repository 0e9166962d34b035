"""The review page. Its script posts each change and is sent the page's parts afresh."""

import asyncio
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import ValidationError

from monitor.config.cron import next_run
from monitor.errors import InputError, describe_invalid
from monitor.judge.audit import audit_question
from monitor.pipelines import pipeline_names
from monitor.review import marking
from monitor.review.cards import Entry, queue_entries, review_card
from monitor.review.history import weekly_history
from monitor.review.queues import list_queues
from monitor.store.traffic import passages
from monitor.web.access.tokens import checked_name
from monitor.web.context import services
from monitor.web.pages.frame import Now, Ws, page
from monitor.web.review import uploads
from monitor.web.review.changes import Change
from monitor.web.review.sitting import NAME_COOKIE, At, Sitting, reviewer_of
from monitor.web.review.steps import OpenRequests, Steps
from monitor.weeks import Week
from monitor.workspace import Workspace

router = APIRouter(routes=uploads.router.routes)

_YEAR_SECONDS = 365 * 24 * 3600
# A request shows at most twenty passages.
PASSAGE_KEYS = "1234567890abcdefghij"
MOST_QUEUES_LISTED = 200


Shown = Annotated[int | Literal["first", "summary"], Query(alias="request")]


@router.get("/review")
def review(
    request: Request,
    ws: Ws,
    now: Now,
    pipeline: str = "",
    week: str = "",
    again: bool = False,
    shown: Shown = "first",
) -> Response:
    """Opens the queue that is asked for or the only one waiting, and otherwise lists them."""
    queues = list_queues(ws, pipeline or None)
    wanted = [q for q in queues if (q.week == Week.parse(week) if week else q.needs_review)]
    if week and not wanted:
        raise HTTPException(404, f"{Week.parse(week)} has no review queue.")
    if len(wanted) != 1:
        return queue_list(request, ws, now, pipeline)
    at = Sitting(reviewer_of(request), wanted[0].pipeline, wanted[0].week, again)
    return page(request, "review.html", **_view(request, ws, at, shown, now))


@router.get("/review/queues")
def queue_list(request: Request, ws: Ws, now: Now, pipeline: str = "") -> Response:
    queues = sorted(list_queues(ws, pipeline or None), key=lambda queue: not queue.needs_review)
    schedule = ws.settings.review.schedule, ws.settings.schedule.timezone
    return page(
        request,
        "queues.html",
        pipeline=pipeline or None,
        pipelines=pipeline_names(ws),
        queues=queues[:MOST_QUEUES_LISTED],
        next_draw=next_run(*schedule, now),
    )


@router.get("/review/card")
def show_card(
    request: Request,
    ws: Ws,
    now: Now,
    at: At,
    shown: Shown = "first",
    move: Literal["next", "forward", "back"] | None = None,
) -> Response:
    return page(request, "review_card.html", **_view(request, ws, at, shown, now, move))


@router.post("/review/change")
async def save_change(request: Request, ws: Ws, now: Now, at: At) -> Response:
    async with services(request).bodies.read(request) as body:
        try:
            change = Change.model_validate_json(body)
        except ValidationError as error:
            raise InputError(describe_invalid(error)) from None
    await asyncio.to_thread(change.save, ws, at.reviewer, now)
    return await asyncio.to_thread(show_card, request, ws, now, at, change.seq)


@router.post("/review/undo")
def undo(request: Request, ws: Ws, now: Now, at: At) -> Response:
    card = marking.undo(ws, at.reviewer, at.pipeline, at.week, now)
    return show_card(request, ws, now, at, card.request.seq) if card else Response(status_code=204)


@router.get("/review/passages")
def search_passages(request: Request, ws: Ws, pipeline: str, q: str = "") -> Response:
    found = passages.search(ws.db, q, pipeline)
    return page(request, "review_passages.html", q=q.strip(), found=found)


@router.post("/review/name")
async def set_name(at: At, name: Annotated[str, Form()]) -> Response:
    """Tells reviewers apart where there are no tokens to name them."""
    response = RedirectResponse(at.link(), 303)
    value = quote(checked_name(name), safe="")
    response.set_cookie(NAME_COOKIE, value, _YEAR_SECONDS, httponly=True)
    return response


def _view(
    request: Request,
    ws: Workspace,
    at: Sitting,
    shown: int | str,
    now: datetime,
    move: str | None = None,
) -> dict[str, Any]:
    open_requests: OpenRequests = request.app.state.open_requests
    entries = queue_entries(ws, at.pipeline, at.week)
    steps = Steps(
        entries, at.reviewer, at.second_opinion, open_requests.of_others(at.reviewer, now)
    )
    entry = _step(steps, shown, move)
    values = {"pipeline": at.pipeline, "at": at, "steps": steps, "entry": entry}
    if entry is None:
        result = next(each for each in weekly_history(ws, at.pipeline) if each.week == at.week)
        return values | {"result": result}
    open_requests.note(at.reviewer, entry.seq, now)
    return values | {
        "card": review_card(ws, entry.seq, at.reviewer),
        "audit": audit_question(ws, entry.seq, at.reviewer),
        "keys": PASSAGE_KEYS,
    }


def _step(steps: Steps, shown: int | str, move: str | None) -> Entry | None:
    if shown == "first":
        return steps.first(top_up=False)
    entry = next((each for each in steps.entries if each.seq == shown), None)
    if entry is None:
        mine = [each for each in steps.entries if steps.reviewer in each.reviewers]
        return (mine or steps.entries)[-1] if move == "back" and steps.entries else None
    if move == "next":
        return steps.next_to_do(entry)
    return steps.beside(entry, -1 if move == "back" else 1) if move else entry
