"""Incidents, their evidence, and what the person on call can do about them."""

from datetime import timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from monitor.drift import operations as drift
from monitor.drift.marks import list_marks
from monitor.pipelines import pipeline_names
from monitor.store.traffic import browsing
from monitor.store.traffic.drift_requests import before_and_after
from monitor.uptime import downtimes
from monitor.web.charts.over_time import evidence_chart
from monitor.web.pages.frame import Now, Ws, chosen_pipeline, page, signed_in

router = APIRouter()

MOST_LISTED = 200
SILENCES = {1: "1 hour", 4: "4 hours", 24: "1 day", 168: "1 week"}


@router.get("/incidents")
def list_incidents(request: Request, ws: Ws, pipeline: str = "") -> Response:
    names = pipeline_names(ws)
    name = chosen_pipeline(pipeline, names)
    newest_first = drift.list_incidents(ws, name)[::-1]
    open_first = sorted(newest_first, key=lambda incident: incident.ended_at is not None)
    return page(
        request,
        "incidents.html",
        pipeline=name,
        pipelines=names,
        incidents=open_first[:MOST_LISTED],
        total=len(open_first),
    )


@router.get("/incidents/{incident_id}")
def show_incident(request: Request, ws: Ws, now: Now, incident_id: int) -> Response:
    incident = drift.get_incident(ws, incident_id)
    zone = ws.settings.schedule.timezone
    since = incident.began_at - timedelta(weeks=3)
    marks = list_marks(ws, incident.pipeline, since)
    down = downtimes(ws, incident.pipeline, since, now, now)
    examples = browsing.listed(ws.db, [example.seq for example in incident.examples])
    return page(
        request,
        "incident.html",
        pipeline=incident.pipeline,
        incident=incident,
        findings=[
            (finding, evidence_chart(finding, zone, marks, down)) for finding in incident.findings
        ],
        questions={row["seq"]: row["query"] for row in examples},
        pair=before_and_after(ws.db, [example.seq for example in incident.pair]),
        silences=SILENCES,
    )


@router.post("/incidents/{incident_id}/{action}")
def act(
    request: Request,
    ws: Ws,
    now: Now,
    incident_id: int,
    action: Literal["acknowledge", "silence", "accept"],
    hours: Annotated[int, Form(ge=0, le=max(SILENCES))] = 24,
) -> Response:
    """Silencing for 0 hours lifts a silence."""
    user = signed_in(request)
    by = user.name if user else "a local user"
    if action == "acknowledge":
        drift.acknowledge(ws, incident_id, by=by, now=now)
    elif action == "silence":
        drift.silence(ws, incident_id, by=by, until=now + timedelta(hours=hours), now=now)
    else:
        drift.accept(ws, incident_id, by=by, now=now)
    return RedirectResponse(f"/incidents/{incident_id}", 303)
