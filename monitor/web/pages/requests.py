"""The request search, and one request in full."""

import json
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from monitor.operate.request_detail import read_request
from monitor.operate.request_search import RequestSearch, find_requests
from monitor.pipelines import pipeline_names, reading_for
from monitor.search import excerpt
from monitor.store.traffic.browsing import SEARCH_SECONDS
from monitor.web.pages.frame import Now, Ws, chosen_pipeline, page
from monitor.web.rendering import url

router = APIRouter()

MOST_RESULTS_SHOWN = 200
_LISTED_LENGTH = 200
# Seconds. A ranking links here, and its few requests may be spread over a whole busy week.
_FOR_A_DOCUMENT = 1.5


@router.get("/requests")
def search_requests(
    request: Request, ws: Ws, now: Now, form: Annotated[RequestSearch, Query()]
) -> Response:
    names = pipeline_names(ws)
    name = chosen_pipeline(form.pipeline, names)
    found = find_requests(ws, form, now, _FOR_A_DOCUMENT if form.document else SEARCH_SECONDS)
    further = form.model_dump(exclude_defaults=True) | {"before": found.next}
    return page(
        request,
        "requests.html",
        pipeline=name,
        pipelines=names,
        form=form,
        requests=[
            vars(row) | {"excerpt": excerpt(row.query, form.q, _LISTED_LENGTH)}
            for row in found.requests
        ],
        searched_to=found.searched_to,
        further=found.next and url("/requests", **further),
    )


@router.get("/requests/{seq}")
def show_request(request: Request, ws: Ws, seq: int) -> Response:
    row = read_request(ws, seq, MOST_RESULTS_SHOWN)
    return page(
        request,
        "request.html",
        pipeline=row.pipeline,
        row=row,
        most_shown=MOST_RESULTS_SHOWN,
        reading=reading_for(ws, row.pipeline, row.embedding_model),
        extra=row.extra and json.dumps(row.extra, indent=2, ensure_ascii=False),
    )
