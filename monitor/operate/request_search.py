"""Searches stored requests, the newest first, a page at a time."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from monitor.errors import InputError
from monitor.pipelines import choose_pipeline
from monitor.store.traffic import browsing
from monitor.store.traffic.browsing import Place, Search
from monitor.workspace import Workspace

# A script would rather wait than be sent an empty page.
PATIENT_SECONDS = 5.0

_EPOCH = datetime.fromtimestamp(0, UTC)
_LAST_DAY = date(2200, 1, 1)
_MICROSECOND = timedelta(microseconds=1)

_Day = Annotated[date, Field(ge=_EPOCH.date(), le=_LAST_DAY)]
_TimeOfDay = time


class RequestSearch(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, use_attribute_docstrings=True)

    pipeline: str = ""
    """Left out, every pipeline."""
    q: str = ""
    """Words or a "phrase" of the question. A request with this id comes first."""
    passage: str = ""
    """The id of a passage that was retrieved."""
    document: str = ""
    """A source, or a passage without one, in the final top five."""
    tag: str = ""
    """As in `tenant=acme`."""
    user: str = ""
    session: str = ""
    only: Literal["", "down", "empty"] = ""
    """Those that were thumbed down, or that found nothing."""
    since: _Day | None = None
    """The first day, in `schedule.timezone`."""
    until: _Day | None = None
    """The last day."""
    time: _TimeOfDay | None = None
    """The last minute of that day."""
    before: str = Field(default="", pattern=r"^(\d{1,17}-\d{1,18})?$")
    """The `next` of the page before."""
    limit: int = Field(default=50, ge=1, le=1_000)

    @field_validator("since", "until", "time", mode="before")
    @classmethod
    def _blank_is_not_given(cls, value: object) -> object:
        return value or None


@dataclass(frozen=True)
class ListedRequest:
    seq: int
    request_id: str
    timestamp: datetime
    pipeline: str
    query: str
    """Up to 20,000 characters of it."""
    top_score: float | None
    results: int | None
    """None where they were hidden."""
    latency: float | None
    """In ms: of the whole request, or else of retrieval."""


@dataclass(frozen=True)
class FoundRequests:
    requests: list[ListedRequest]
    next: str | None
    """Give it as `before` to go on. A page may be short or empty and still have one."""
    searched_to: datetime | None


def find_requests(
    ws: Workspace, search: RequestSearch, now: datetime, seconds: float = PATIENT_SECONDS
) -> FoundRequests:
    wanted, limit = _wanted(ws, search), search.limit
    named = browsing.with_id(ws.db, search.q, limit) if search.q and not search.before else []
    named = [row for row in named if wanted.pipeline in (None, row["pipeline"])]
    found = browsing.search(ws.db, wanted, _start(ws, search, now), limit, seconds)
    stop, rows = found.stopped_at, {row["seq"]: row for row in (*named, *found.requests)}
    return FoundRequests(
        [ListedRequest(**row) for row in rows.values()],
        f"{stop.micros}-{stop.seq}" if stop else None,
        _EPOCH + stop.micros * _MICROSECOND if stop else None,
    )


def _wanted(ws: Workspace, search: RequestSearch) -> Search:
    key, equals, value = search.tag.partition("=")
    if search.tag and not equals:
        raise InputError("Write the tag as key=value, such as tenant=acme.")
    zone = ws.settings.schedule.timezone
    return Search(
        pipeline=choose_pipeline(ws, search.pipeline) if search.pipeline else None,
        text=search.q,
        doc_id=search.passage,
        document=search.document,
        tag=(key.strip(), value.strip()) if equals else None,
        thumbs_down=search.only == "down",
        empty=search.only == "empty",
        user_id=search.user,
        session_id=search.session,
        since=_place(datetime.combine(search.since, time(), zone)) if search.since else None,
    )


def _start(ws: Workspace, search: RequestSearch, now: datetime) -> Place:
    """Just after the day or the minute that is asked for. A time alone means the latest such."""
    if search.before:
        return Place(*map(int, search.before.split("-")))
    day, clock = search.until, search.time
    zone = (clock and clock.tzinfo) or ws.settings.schedule.timezone
    if clock and not day:
        local = now.astimezone(zone)
        day = local.date() - timedelta(days=clock.replace(tzinfo=None) > local.time())
    last = (clock or time.max).replace(second=59, microsecond=999_999)
    # Of an hour that the clocks repeat, the second.
    end = datetime.combine(day or _LAST_DAY, last, zone).replace(fold=1)
    return Place(_place(end).micros + 1)


def _place(at: datetime) -> Place:
    return Place((at - _EPOCH) // _MICROSECOND)
