"""The time and the traffic that a pipeline's week covers."""

from datetime import datetime

from monitor.shared_settings import of_weeks
from monitor.store.traffic import rollups
from monitor.weeks import Week
from monitor.workspace import Workspace


def week_span(ws: Workspace, pipeline: str, week: Week) -> tuple[datetime, datetime]:
    """In the zone that the week was drawn in, if it has been."""
    zone = of_weeks(ws, "recall", pipeline)(pipeline, week).schedule.timezone
    return week.start(zone), week.end(zone)


def requests_in_week(ws: Workspace, pipeline: str, week: Week) -> int:
    return rollups.request_count(ws.db, pipeline, *week_span(ws, pipeline, week))
