"""The page that compares a tag's values, and its button that queues labels."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from monitor.comparison import operations, wording
from monitor.comparison.results import Question
from monitor.comparison.scope import comparable_tags, parse_day
from monitor.errors import InputError
from monitor.insights.extra_review import MOST_QUEUED
from monitor.pipelines import pipeline_names
from monitor.web.pages.frame import Now, Ws, chosen_pipeline, page
from monitor.weeks import Week

router = APIRouter()

_USUAL_TAG = "variant"


async def _question(
    tag: str = "",
    pipeline: str = "",
    value: Annotated[list[str] | None, Query()] = None,
    baseline: str = "",
    since: str = "",
    until: str = "",
    week: str = "",
) -> Question:
    """A form sends its empty fields too."""
    days = parse_day(since or None), parse_day(until or None)
    chosen = tuple(value or ()), baseline or None
    return Question(tag, pipeline or None, *chosen, *days, Week.parse(week) if week else None)


Asked = Annotated[Question, Depends(_question)]


@router.get("/compare")
def compare(
    request: Request, ws: Ws, now: Now, asked: Asked, queued: int | None = None
) -> Response:
    pipelines = pipeline_names(ws)
    pipeline = chosen_pipeline(asked.pipeline or "", pipelines)
    shown: dict[str, Any] = {"tags": [], "found": None, "problem": None}
    try:
        if pipeline:
            shown["tags"] = tags = comparable_tags(ws, asked, now)
            if not asked.tag and _USUAL_TAG in tags:
                asked = replace(asked, tag=_USUAL_TAG)
        if pipeline and asked.tag:
            shown["found"] = operations.compare(ws, asked, now)
    except InputError as error:
        shown["problem"] = error.for_browser
    return page(
        request,
        "compare.html",
        status=400 if shown["problem"] else 200,
        pipeline=pipeline,
        pipelines=pipelines,
        asked=asked,
        link=partial(_link, asked),
        queued=queued,
        wording=wording,
        **shown,
    )


@router.post("/compare/queue")
def queue_labels(
    ws: Ws, now: Now, asked: Asked, at_most: Annotated[int, Form()] = MOST_QUEUED
) -> Response:
    queued = operations.queue_labels(ws, asked, now, at_most)
    return RedirectResponse(_link(asked, "/compare", queued=queued.added + queued.already), 303)


def _link(asked: Question, path: str, **changes: object) -> str:
    query = vars(asked) | {"values": None, "value": asked.values} | changes
    given = {key: value for key, value in query.items() if value is not None}
    return f"{path}?{urlencode(given, doseq=True)}"
