"""The subjects that go unanswered."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import Field

from monitor.errors import InputError
from monitor.insights.default_week import choose_week
from monitor.insights.extra_review import newest_queue
from monitor.insights.gaps import golden, wording
from monitor.insights.gaps.operations import weekly_gaps
from monitor.pipelines import choose_pipeline, pipeline_names
from monitor.web.pages.frame import Now, Ws, chosen_pipeline, page
from monitor.web.rendering import url
from monitor.weeks import Week

router = APIRouter()


@router.get("/gaps")
def show_gaps(request: Request, ws: Ws, now: Now, pipeline: str = "", week: str = "") -> Response:
    names, asked = pipeline_names(ws), Week.parse(week) if week else None
    name = chosen_pipeline(pipeline, names)
    if name is None:
        return page(request, "gaps.html", pipelines=names, week=asked, found=None)
    found = weekly_gaps(ws, *choose_week(ws, name, asked, now), roughly=True)
    return page(
        request,
        "gaps.html",
        pipeline=name,
        pipelines=names,
        week=found.week,
        found=found,
        wording=wording,
        distinct_questions=golden.distinct_questions,
        sent=golden.sent_questions(ws, name),
        queue=newest_queue(ws, name),
    )


@router.post("/gaps/golden")
def send_to_golden(
    ws: Ws,
    now: Now,
    pipeline: Annotated[str, Form()],
    week: Annotated[str, Form()],
    rank: Annotated[int, Form()],
    seq: Annotated[list[Annotated[int, Field(ge=0, lt=2**63)]], Form()],
) -> Response:
    """The form names the requests that were shown, since groups change as traffic comes."""
    back = url("/gaps", pipeline=pipeline, week=Week.parse(week))
    sent = golden.send_to_golden(ws, choose_pipeline(ws, pipeline), seq, now)
    if not sent.added + sent.already:
        raise InputError("None of these can be labelled: they are gone, or their results unknown.")
    return RedirectResponse(f"{back}#gap-{rank}", 303)
