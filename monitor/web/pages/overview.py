"""The overview: of one pipeline, of all of them, or of nothing yet."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby
from statistics import median
from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from monitor.drift import operations as drift
from monitor.drift.marks import list_marks
from monitor.drift.model import Incident
from monitor.insights.answer_scores import score_series
from monitor.pipelines import readings
from monitor.store.traffic import browsing, rejects, rollups
from monitor.store.traffic.browsing import Activity
from monitor.store.traffic.rollups import TrafficPoint
from monitor.uptime import describe_unseen, downtimes
from monitor.visibility import no_retrieval
from monitor.web.charts.over_time import MOST_LINES, Period, traffic_chart
from monitor.web.charts.recall import recall_chart
from monitor.web.pages.frame import Now, Ws, chosen_pipeline, page
from monitor.web.pages.standing import Standing, open_alerts, standings
from monitor.web.pages.tasks import by_urgency
from monitor.workspace import Workspace

router = APIRouter()

Span = Literal["24h", "7d", "30d", "90d"]
# The length of each span, and the step of its charts.
SPANS: dict[Span, tuple[timedelta, timedelta]] = {
    "24h": (timedelta(hours=24), timedelta(minutes=15)),
    "7d": (timedelta(days=7), timedelta(hours=2)),
    "30d": (timedelta(days=30), timedelta(hours=12)),
    "90d": (timedelta(days=90), timedelta(hours=24)),
}
_ENOUGH_FOR_A_STEP = 200
_SCORED_BY = {"logged": "Your evaluator", "local": "Local model"}
_LATENCY_CHARTS = {"Retrieval latency": ["retrieval"], "Answer latency": ["total", "generation"]}


@router.get("/")
def overview(
    request: Request, ws: Ws, now: Now, pipeline: str = "", span: Span | None = None
) -> Response:
    known = {activity.name: activity for activity in browsing.activity(ws.db, now)}
    unseen = no_retrieval(ws, list(known.values()), now)
    if not known:
        rejected = sum(rejects.totals(ws.db).values())
        return page(
            request, "welcome.html", settings=ws.settings, rejected=rejected, no_retrieval=unseen
        )
    name = chosen_pipeline(pipeline, list(known))
    alerts, silences = open_alerts(ws, name, now), drift.silences(ws, now)
    if name is None:
        return page(
            request,
            "pipelines.html",
            pipelines=list(known),
            standings=standings(ws, list(known.values()), alerts, now),
            shared=by_urgency(alerts.get(None, [])),
            silences=silences,
            no_retrieval=unseen,
        )
    # What belongs to no pipeline is shown once: on the list of them, or with the only one.
    owners = [name, None] if len(known) == 1 else [name]
    own = [task for owner in owners for task in alerts.get(owner, [])]
    [standing] = standings(ws, [known[name]], {name: own}, now)
    span = span or _default_span(standing)
    period = _period(known[name], span, now)
    incidents = drift.list_incidents(ws, name, since=period.start)
    return page(
        request,
        "overview.html",
        pipeline=name,
        pipelines=list(known),
        standing=standing,
        silences=[incident for incident in silences if incident.pipeline in owners],
        recall_chart=recall_chart(standing.history.weeks, standing.history.target),
        span=span,
        spans=SPANS,
        no_retrieval=unseen if len(known) == 1 else unseen.of(name),
        **_traffic(ws, name, period, [one for one in incidents if one.pipeline in owners], now),
    )


def _default_span(standing: Standing) -> Span:
    """Long enough to show how things were before an open incident began."""
    began = [task.incident.began_at for task in standing.alerts if task.incident]
    age = standing.now - min(began, default=standing.now)
    return "7d" if age.days < 6 else "30d" if age.days < 27 else "90d"


def _period(activity: Activity, span: Span, now: datetime) -> Period:
    """Ends now, or with the last request where that would show nothing, as after a backfill."""
    length, step = SPANS[span]
    last = activity.last_at if activity.last_at and now - activity.last_at > length else now
    end = last - (last - datetime.fromtimestamp(0, UTC)) % step + step
    return Period(end - length, end, step)


def _thin_last_step(points: Sequence[TrafficPoint]) -> datetime | None:
    """A step that has only just begun is left out: its few requests could look like a recovery."""
    counts: Counter[datetime] = Counter()
    for point in points:
        counts[point.start] += point.requests
    last = max(counts, default=None)
    return (
        last
        if last and counts[last] < min(_ENOUGH_FOR_A_STEP, median(counts.values()) / 2)
        else None
    )


def _empty_share(points: Sequence[TrafficPoint]) -> float | None:
    """Of the requests whose results were logged. Hidden ones may or may not be empty."""
    known = sum(point.requests - point.hidden for point in points)
    return sum(point.empty for point in points) / known if known else None


def _percent_empty(points: Sequence[TrafficPoint]) -> dict[datetime, float]:
    shares = {at: _empty_share(list(step)) for at, step in groupby(points, lambda p: p.start)}
    return {at: 100 * share for at, share in shares.items() if share is not None}


def _traffic(
    ws: Workspace, pipeline: str, period: Period, incidents: Sequence[Incident], now: datetime
) -> dict[str, Any]:
    zone, bounds = ws.settings.schedule.timezone, (period.start, period.end, period.step)
    points = rollups.series(ws.db, pipeline, *bounds)
    marks = list_marks(ws, pipeline, period.start)
    down = downtimes(ws, pipeline, period.start, period.end, now)
    by_model = {model: read for (_, model), read in readings(ws, now, pipeline).items()}
    used = {point.embedding_model for point in points}
    in_force = [(model, read) for model, read in by_model.items() if model in used][-MOST_LINES:]
    nouns = {reading.noun for _, reading in in_force}
    top_measure = f"Top-1 {nouns.pop() if len(nouns) == 1 else 'score'}"
    thin = _thin_last_step(points)
    tops: defaultdict[str, dict[datetime, float]] = defaultdict(dict)
    charted = [point for point in points if point.start != thin]
    for point in charted:
        if point.mean_top is not None:
            tops[point.embedding_model or "Mean"][point.start] = point.mean_top
    latency = rollups.latency_series(
        ws.db, pipeline, period.start, thin or period.end, period.step, 0.95
    )
    # Retrieval has a chart of its own: beside generation it would lie flat along the axis.
    timings = {
        title: {stage.capitalize(): latency.get(stage, {}) for stage in stages}
        for title, stages in _LATENCY_CHARTS.items()
    }
    scores: defaultdict[str, dict[str, dict[datetime, float]]] = defaultdict(dict)
    for each in score_series(ws, pipeline, period.start, period.end, period.step):
        steps = {one.start: one.mean for one in each.steps if one.start != thin}
        scores[each.name][_SCORED_BY[each.source]] = steps
    empties = {"Percent empty": _percent_empty(charted)}
    return {
        "period": period,
        "unseen": describe_unseen(down),
        "requests": sum(point.requests for point in points),
        "hidden": sum(point.hidden for point in points),
        "empty_share": _empty_share(points),
        "incidents": incidents[::-1],
        "readings": in_force,
        "top_measure": top_measure,
        "top_chart": traffic_chart(
            top_measure, tops, period, zone, incidents, marks, down, from_zero=False
        ),
        "empty_chart": traffic_chart(
            "Empty results", empties, period, zone, incidents, marks, down, from_zero=True
        ),
        # Each has its own, since their scales differ.
        "score_charts": {
            name: traffic_chart(name, series, period, zone, incidents, marks, down, from_zero=False)
            for name, series in scores.items()
            if any(series.values())
        },
        "latency_charts": {
            title: chart
            for title, series in timings.items()
            if (
                chart := traffic_chart(
                    title, series, period, zone, incidents, marks, down, from_zero=True
                )
            )
        },
    }
