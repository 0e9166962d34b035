"""The overview: of one pipeline, of all of them, or of nothing yet."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from monitor.drift import operations as drift
from monitor.pipelines import readings
from monitor.store import browsing, rejects, rollups
from monitor.store.browsing import Activity
from monitor.web.pages import Now, Ws, chosen_pipeline, page
from monitor.web.recall_chart import recall_chart
from monitor.web.standing import standings
from monitor.web.time_charts import MOST_LINES, Period, traffic_chart
from monitor.workspace import Workspace

router = APIRouter()

Span = Literal["24h", "7d", "30d", "90d"]
# The length of each span, and the step of its charts.
SPANS = {
    "24h": (timedelta(hours=24), timedelta(minutes=15)),
    "7d": (timedelta(days=7), timedelta(hours=2)),
    "30d": (timedelta(days=30), timedelta(hours=6)),
    "90d": (timedelta(days=90), timedelta(hours=24)),
}


@router.get("/")
def overview(request: Request, ws: Ws, now: Now, pipeline: str = "", span: Span = "7d") -> Response:
    known = {activity.name: activity for activity in browsing.activity(ws.db, now)}
    if not known:
        rejected = sum(rejects.totals(ws.db).values())
        return page(request, "welcome.html", settings=ws.settings, rejected=rejected)
    name = chosen_pipeline(pipeline, list(known))
    if name is None:
        every = standings(ws, list(known.values()), now)
        return page(request, "pipelines.html", pipelines=list(known), standings=every)
    [standing] = standings(ws, [known[name]], now)
    return page(
        request,
        "overview.html",
        pipeline=name,
        pipelines=list(known),
        standing=standing,
        recall_chart=recall_chart(standing.history.weeks, standing.history.target),
        span=span,
        spans=SPANS,
        **_traffic(ws, name, _period(known[name], span, now), now),
    )


def _period(activity: Activity, span: Span, now: datetime) -> Period:
    """Ends now, or with the last request where that would show nothing, as after a backfill."""
    length, step = SPANS[span]
    last = activity.last_at if activity.last_at and now - activity.last_at > length else now
    end = last - (last - datetime.fromtimestamp(0, UTC)) % step + step
    return Period(end - length, end, step)


def _traffic(ws: Workspace, pipeline: str, period: Period, now: datetime) -> dict[str, Any]:
    zone, bounds = ws.settings.schedule.timezone, (period.start, period.end, period.step)
    points = rollups.series(ws.db, pipeline, *bounds)
    incidents = drift.list_incidents(ws, pipeline, since=period.start)
    by_model = {model: read for (_, model), read in readings(ws, now, pipeline).items()}
    used = {point.embedding_model for point in points}
    in_force = [(model, read) for model, read in by_model.items() if model in used][-MOST_LINES:]
    nouns = {reading.noun for _, reading in in_force}
    top_measure = f"Top-1 {nouns.pop() if len(nouns) == 1 else 'score'}"
    tops: defaultdict[str, dict[datetime, float]] = defaultdict(dict)
    for point in points:
        if point.mean_top is not None and point.embedding_model in dict(in_force):
            tops[point.embedding_model or "Mean"][point.start] = point.mean_top
    latency = rollups.latency_series(ws.db, pipeline, *bounds, 0.95)
    stages = {stage.capitalize(): latency.get(stage, {}) for stage in rollups.STAGES}
    requests = sum(point.requests for point in points)
    return {
        "period": period,
        "requests": requests,
        "empty_share": sum(point.empty for point in points) / requests if requests else None,
        "incidents": incidents[::-1],
        "readings": in_force,
        "top_measure": top_measure,
        "top_chart": traffic_chart(top_measure, tops, period, zone, incidents, from_zero=False),
        "latency_chart": traffic_chart("Latency", stages, period, zone, incidents, from_zero=True),
    }
