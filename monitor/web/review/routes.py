"""The review page. Its script posts each change and is sent the page's parts afresh."""

import asyncio
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import ValidationError

from monitor.config.cron import next_run
from monitor.errors import InputError, describe_invalid
from monitor.judge.audit import audit_question
from monitor.pipelines import pipeline_names
from monitor.review.cards import queue_entries, review_card
from monitor.review.history import WeekResult, weekly_history
from monitor.review.posting import draw_top_ups
from monitor.review.queues import list_queues
from monitor.search import excerpt
from monitor.store.state import review_page
from monitor.store.traffic import passages
from monitor.web.access.tokens import checked_name
from monitor.web.context import services
from monitor.web.pages.frame import Now, Ws, page, signed_in
from monitor.web.review import uploads
from monitor.web.review.changes import Change, Sent, Undo
from monitor.web.review.sitting import At, Sitting, new_name, remember_name, reviewer_of
from monitor.web.review.steps import Move, Shown, Steps
from monitor.weeks import Week
from monitor.workspace import Workspace

router = APIRouter(routes=uploads.router.routes)

# A request shows at most twenty passages.
PASSAGE_KEYS = "1234567890abcdefghij"
MOST_QUEUES_LISTED = 200
_HIT_LENGTH = 300

Asked = Annotated[Shown, Query(alias="request")]


@router.get("/review")
def review(
    request: Request,
    ws: Ws,
    now: Now,
    pipeline: str = "",
    week: str = "",
    again: bool = False,
    shown: Asked = "first",
) -> Response:
    """Opens the queue that is asked for or the only one waiting, and otherwise lists them."""
    queues = list_queues(ws, pipeline or None)
    wanted = [q for q in queues if (q.week == Week.parse(week) if week else q.is_waiting)]
    if week and not wanted:
        raise HTTPException(404, f"{Week.parse(week)} has no review queue.")
    if len(wanted) != 1:
        return queue_list(request, ws, now, pipeline)
    at = Sitting(reviewer_of(request) or new_name(), wanted[0].pipeline, wanted[0].week, again)
    response = page(request, "review.html", **_view(ws, at, shown, now))
    if not signed_in(request):
        remember_name(response, at.reviewer)
    return response


@router.get("/review/queues")
def queue_list(request: Request, ws: Ws, now: Now, pipeline: str = "") -> Response:
    queues = sorted(list_queues(ws, pipeline or None), key=lambda queue: not queue.is_waiting)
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
    shown: Asked = "first",
    move: Move | None = None,
) -> Response:
    return page(request, "review_card.html", **_view(ws, at, shown, now, move))


@router.post("/review/change")
async def save_change(request: Request, ws: Ws, now: Now, at: At) -> Response:
    return await _apply(Change, request, ws, now, at)


@router.post("/review/undo")
async def undo(request: Request, ws: Ws, now: Now, at: At) -> Response:
    return await _apply(Undo, request, ws, now, at)


@router.get("/review/passages")
def search_passages(request: Request, ws: Ws, pipeline: str, q: str = "") -> Response:
    found = passages.search(ws.db, q, pipeline)
    excerpts = [excerpt(passage.text or "", q, _HIT_LENGTH) for passage in found]
    return page(request, "review_passages.html", q=q.strip(), found=found, excerpts=excerpts)


@router.post("/review/name")
def set_name(ws: Ws, now: Now, at: At, name: Annotated[str, Form()]) -> Response:
    response = RedirectResponse(at.link(), 303)
    remember_name(response, checked_name(name))
    review_page.set_open(ws.db, at.reviewer, None, now)
    return response


async def _apply(
    kind: type[Sent], request: Request, ws: Workspace, now: datetime, at: Sitting
) -> Response:
    async with services(request).bodies.read(request) as body:
        try:
            sent = kind.model_validate_json(body or b"{}")
        except ValidationError as error:
            raise InputError(
                "That change could not be read.",
                in_terminal=describe_invalid(error),
                in_browser="Reload the page and try again.",
            ) from None
    seq = await asyncio.to_thread(sent.apply, ws, at, now)
    if seq is None:
        return Response(status_code=204)
    return await asyncio.to_thread(show_card, request, ws, now, at, seq)


def _view(
    ws: Workspace, at: Sitting, shown: Shown, now: datetime, move: Move | None = None
) -> dict[str, Any]:
    entries = queue_entries(ws, at.pipeline, at.week)
    # In one transaction, so that two who ask at the same moment are given different requests.
    with ws.db.transaction():
        taken = review_page.open_to_others(ws.db, at.reviewer, now)
        steps = Steps(entries, at.reviewer, at.second_opinion, taken)
        entry = steps.reached(shown, move)
        review_page.set_open(ws.db, at.reviewer, entry.seq if entry else None, now)
    values = {"pipeline": at.pipeline, "at": at, "steps": steps, "entry": entry}
    if entry is None:
        return values | _summary(ws, at, steps, now)
    return values | {
        "card": review_card(ws, entry.seq, at.reviewer),
        "audit": audit_question(ws, entry.seq, at.reviewer),
        "keys": PASSAGE_KEYS,
    }


def _summary(ws: Workspace, at: Sitting, steps: Steps, now: datetime) -> dict[str, Any]:
    def result() -> WeekResult | None:
        """None for a queue of extra requests only."""
        return next((r for r in weekly_history(ws, at.pipeline) if r.week == at.week), None)

    found = result()
    weekly = [entry for entry in steps.entries if entry.part != "extra"]
    finished = all(entry.reviewed and entry.part == "sample" for entry in weekly)
    if finished and found and found.verdict == "possible_drop":
        # The daemon's job would draw the top-up only after the reviewer has left.
        draw_top_ups(ws, at.pipeline, now)
        found, steps = result(), replace(steps, entries=queue_entries(ws, at.pipeline, at.week))
    return {"result": found, "steps": steps}
