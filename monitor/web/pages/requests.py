"""The request search, and one request in full."""

import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, field_validator

from monitor.errors import InputError
from monitor.passages.matching import final_list
from monitor.passages.passage import Passage
from monitor.pipelines import pipeline_names, reading_for
from monitor.quality.labels import settle
from monitor.search import excerpt
from monitor.store.database import Row
from monitor.store.state import review_labels
from monitor.store.traffic import browsing, passages
from monitor.store.traffic.browsing import Place, Search
from monitor.web.pages.frame import Now, Ws, chosen_pipeline, page
from monitor.web.rendering import url
from monitor.workspace import Workspace

router = APIRouter()

PAGE_SIZE = 50
MOST_RESULTS_SHOWN = 200
_EPOCH = datetime.fromtimestamp(0, UTC)
_LISTS = (
    "retrieved_doc_ids",
    "retrieval_scores",
    "text_hashes",
    "retrieved_sources",
    "reranked_doc_ids",
)
_LAST_DAY = date(2200, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_LISTED_LENGTH = 200

TimeOfDay = time


class SearchForm(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    pipeline: str = ""
    q: str = ""
    passage: str = ""
    document: str = ""
    tag: str = ""
    user: str = ""
    session: str = ""
    only: Literal["", "down", "empty"] = ""
    until: Annotated[date, Field(le=_LAST_DAY)] | None = None
    time: TimeOfDay | None = None
    before: str = Field(default="", pattern=r"^(\d{1,17}-\d{1,18})?$")

    @field_validator("until", "time", mode="before")
    @classmethod
    def _blank_is_not_given(cls, value: object) -> object:
        return value or None


@dataclass(frozen=True)
class ResultRow:
    doc_id: str | None
    rank: int | None
    """As retrieved. None for a passage that only the reranker's list holds."""
    score: float | None
    text: str | None
    text_is_logged: bool
    source: str | None


@router.get("/requests")
def search_requests(
    request: Request, ws: Ws, now: Now, form: Annotated[SearchForm, Query()]
) -> Response:
    names = pipeline_names(ws)
    name = chosen_pipeline(form.pipeline, names)
    named = browsing.with_id(ws.db, form.q, PAGE_SIZE) if form.q and not form.before else []
    found = browsing.search(ws.db, _search(form, name), _start(ws, form, now), PAGE_SIZE)
    stop, listed = found.stopped_at, {row["seq"] for row in named}
    further = stop and form.model_dump() | {"before": f"{stop.micros}-{stop.seq}"}
    rows = named + [row for row in found.requests if row["seq"] not in listed]
    return page(
        request,
        "requests.html",
        pipeline=name,
        pipelines=names,
        form=form,
        requests=[row | {"excerpt": excerpt(row["query"], form.q, _LISTED_LENGTH)} for row in rows],
        searched_to=stop and _EPOCH + stop.micros * _MICROSECOND,
        further=further and url("/requests", **further),
    )


@router.get("/requests/{seq}")
def show_request(request: Request, ws: Ws, seq: int) -> Response:
    row = browsing.request(ws.db, seq)
    if row is None:
        raise HTTPException(404, f"There is no request {seq}. Retention may have removed it.")
    labels = review_labels.labels_of(ws.db, [seq]).get(seq, [])
    final, dropped = _results(ws, row)
    return page(
        request,
        "request.html",
        pipeline=row["pipeline"],
        row=row,
        final=final,
        dropped=dropped,
        most_shown=MOST_RESULTS_SHOWN,
        reading=reading_for(ws, row["pipeline"], row["embedding_model"]),
        labels=labels,
        settled=settle(labels),
        extra=row["extra"] and json.dumps(json.loads(row["extra"]), indent=2, ensure_ascii=False),
    )


def _search(form: SearchForm, pipeline: str | None) -> Search:
    key, equals, value = form.tag.partition("=")
    if form.tag and not equals:
        raise InputError("Write the tag as key=value, such as tenant=acme.")
    tag = (key.strip(), value.strip()) if equals else None
    down, empty = form.only == "down", form.only == "empty"
    return Search(
        pipeline, form.q, form.passage, tag, down, empty, form.user, form.session, form.document
    )


def _start(ws: Workspace, form: SearchForm, now: datetime) -> Place:
    """Just after the day or the minute that is asked for. A time alone means the latest such."""
    if form.before:
        return Place(*map(int, form.before.split("-")))
    day, clock = form.until, form.time
    zone = (clock and clock.tzinfo) or ws.settings.schedule.timezone
    if clock and not day:
        local = now.astimezone(zone)
        day = local.date() - timedelta(days=clock.replace(tzinfo=None) > local.time())
    last = (clock or time.max).replace(second=59, microsecond=999_999)
    # Of an hour that the clocks repeat, the second.
    end = datetime.combine(day or _LAST_DAY, last, zone).replace(fold=1)
    return Place((end - _EPOCH) // _MICROSECOND + 1)


def _results(ws: Workspace, row: Row) -> tuple[list[ResultRow], list[ResultRow]]:
    """The final list, and what the reranker left out of it."""
    ids, scores, hashes, sources, reranked = (
        (row[name] or [])[:MOST_RESULTS_SHOWN] for name in _LISTS
    )
    logged = passages.texts_by_hash(ws.db, hashes)
    known = passages.current(ws.db, [*ids, *reranked], row["pipeline"])
    retrieved = passages.logged_passages(ids, hashes, sources)
    ranks = {id(passage): rank for rank, passage in enumerate(retrieved, 1)}

    def shown(passage: Passage) -> ResultRow:
        rank, newest = ranks.get(id(passage)), known.get(passage.id, passage)
        text = logged.get(passage.text_hash or 0)
        score = scores[rank - 1] if rank and scores else None
        source = passage.source or newest.source
        return ResultRow(passage.id or None, rank, score, text or newest.text, bool(text), source)

    final = [passage for _, passage in final_list(retrieved, reranked)]
    kept = {passage.id for passage in final}
    return list(map(shown, final)), [shown(one) for one in retrieved if one.id not in kept]
