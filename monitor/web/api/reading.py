"""The read API. Each route calls what its command calls, and gives what `--json` prints."""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, ConfigDict

from monitor.comparison.operations import compare
from monitor.comparison.results import Comparison, Question
from monitor.comparison.scope import parse_day
from monitor.drift.operations import get_incident, list_incidents
from monitor.insights.default_week import choose_week
from monitor.insights.documents.model import WeekDocuments
from monitor.insights.documents.operations import weekly_documents
from monitor.insights.gaps.operations import weekly_gaps
from monitor.insights.gaps.results import GapGroup
from monitor.json_values import to_json
from monitor.operate import replies
from monitor.operate.request_detail import RequestDetail, read_request
from monitor.operate.request_search import FoundRequests, RequestSearch, find_requests
from monitor.operate.status import read_status
from monitor.pipelines import choose_pipeline
from monitor.review.history import histories
from monitor.review.queues import choose_queue
from monitor.review.report import weekly_report
from monitor.web.pages.frame import PRIVATE, Now, Ws
from monitor.weeks import Week

router = APIRouter()

_Read = TypeVar("_Read", bound=Callable[..., object])


class _Parameters(BaseModel):
    # A mistyped name must not read as "no filter".
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class _OfPipelines(_Parameters):
    pipeline: str | None = None
    """Left out, every pipeline."""


class _OfIncidents(_OfPipelines):
    open: bool = False
    """Only those not yet ended."""


class _OfPipeline(_Parameters):
    pipeline: str | None = None
    """May be left out where there is only one."""


class _OfWeek(_OfPipeline):
    week: str | None = None
    """Such as 2026-W50. By default, last week."""


class _OfComparison(_OfPipeline):
    tag: str
    """The tag that names the variant, or `embedding_model` or `llm_model`."""
    value: list[str] = []
    """A value to compare; repeat it for each. By default, the busiest."""
    baseline: str | None = None
    """The value to hold the others against."""
    since: str | None = None
    """The first day, such as 2026-12-07."""
    until: str | None = None
    """The last day. By default, that of the newest request."""
    week: str | None = None
    """One week, such as 2026-W50."""


class _OfRequests(RequestSearch):
    model_config = ConfigDict(extra="forbid")


def _get(path: str) -> Callable[[_Read], _Read]:
    """The return type is left to `openapi`, so that starting builds no schema."""

    def add(read: _Read) -> _Read:
        @wraps(read)
        def respond(**arguments: Any) -> Response:
            return json_reply(read(**arguments))

        router.add_api_route(path, respond, response_model=None, operation_id=read.__name__)
        return read

    return add


def json_reply(value: object) -> Response:
    return Response(to_json(value), headers=PRIVATE, media_type="application/json")


@_get("/v1/status")
def status(ws: Ws, now: Now) -> replies.StatusReply:
    """Whether ragmon is working, and how each pipeline is doing. As `ragmon status`."""
    return replies.status_reply(read_status(ws, True, now), ws.settings)


@_get("/v1/incidents")
def incidents(
    ws: Ws, now: Now, asked: Annotated[_OfIncidents, Query()]
) -> list[replies.ListedIncident]:
    """The incidents found so far, the oldest first. As `ragmon drift`."""
    name = choose_pipeline(ws, asked.pipeline) if asked.pipeline else None
    found = list_incidents(ws, name, open_only=asked.open)
    return [replies.listed_incident(each, now) for each in found]


@_get("/v1/incidents/{incident_id}")
def incident(ws: Ws, now: Now, incident_id: int) -> replies.IncidentReply:
    """An incident with its evidence. As `ragmon drift show`."""
    return replies.incident_reply(get_incident(ws, incident_id), now)


@_get("/v1/reports")
def reports(ws: Ws, asked: Annotated[_OfPipelines, Query()]) -> list[replies.WeekSummary]:
    """Each sampled week's recall and verdict. As `history` in `ragmon report`."""
    found = histories(ws, choose_pipeline(ws, asked.pipeline) if asked.pipeline else None)
    return [replies.week_summary(week) for history in found.values() for week in history.weeks]


@_get("/v1/reports/{week}")
def report(
    ws: Ws,
    now: Now,
    week: Annotated[str, Path(description="Such as 2026-W50, or `latest` for the newest sampled.")],
    asked: Annotated[_OfPipeline, Query()],
) -> replies.ReportReply:
    """A week's recall, its verdict, and where retrieval failed. As `ragmon report`."""
    chosen = choose_queue(ws, asked.pipeline, None if week == "latest" else Week.parse(week), now)
    return replies.report_reply(weekly_report(ws, *chosen))


@_get("/v1/gaps")
def gaps(ws: Ws, now: Now, asked: Annotated[_OfWeek, Query()]) -> list[GapGroup]:
    """The subjects that go unanswered, the most costly first. As `ragmon gaps`."""
    return weekly_gaps(ws, *choose_week(ws, asked.pipeline, _week(asked.week), now)).gaps


@_get("/v1/documents")
def documents(ws: Ws, now: Now, asked: Annotated[_OfWeek, Query()]) -> WeekDocuments:
    """The source documents that need attention. As `ragmon documents`."""
    return weekly_documents(ws, *choose_week(ws, asked.pipeline, _week(asked.week), now))


@_get("/v1/comparisons")
def comparison(ws: Ws, now: Now, asked: Annotated[_OfComparison, Query()]) -> Comparison:
    """The values of a tag side by side, on live traffic. As `ragmon compare`."""
    span = parse_day(asked.since), parse_day(asked.until), _week(asked.week)
    return compare(
        ws, Question(asked.tag, asked.pipeline, tuple(asked.value), asked.baseline, *span), now
    )


@_get("/v1/requests")
def requests(ws: Ws, now: Now, search: Annotated[_OfRequests, Query()]) -> FoundRequests:
    """A page of stored requests, the newest first. As `ragmon requests`."""
    return find_requests(ws, search, now)


@_get("/v1/requests/{seq}")
def request(ws: Ws, seq: int) -> RequestDetail:
    """A request with its passages and labels. As `ragmon requests show`."""
    return read_request(ws, seq)


def _week(text: str | None) -> Week | None:
    return None if text is None else Week.parse(text)
