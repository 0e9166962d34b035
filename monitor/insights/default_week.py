"""The week that is meant when none is named."""

from datetime import datetime

from monitor.pipelines import choose_pipeline
from monitor.store.traffic import rollups
from monitor.weeks import Week
from monitor.workspace import Workspace


def choose_week(
    ws: Workspace, pipeline: str | None, week: Week | None, now: datetime
) -> tuple[str, Week]:
    """Without a week, last week, or the nearest to it within the pipeline's traffic."""
    name, zone = choose_pipeline(ws, pipeline), ws.settings.schedule.timezone
    if week is None:
        week = Week.containing(now, zone).shift(-1)
        for traffic in rollups.pipelines(ws.db):
            if traffic.name == name:
                first, last = (min(at, now) for at in (traffic.first_at, traffic.last_at))
                week = min(max(week, Week.containing(first, zone)), Week.containing(last, zone))
    return name, week
