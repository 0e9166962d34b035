"""Incidents, and how far drift detection has got."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

from monitor.drift.model import Incident
from monitor.exporter.metric import Collector, Metric, Sample
from monitor.store.state import drift_state, incidents, marks
from monitor.workspace import Workspace

OPEN = Metric(
    "ragmon_incidents_open",
    "gauge",
    "Incidents that have not ended. The pipeline is empty for a surge of rejected records.",
    ("pipeline", "severity"),
)
ACTIVE = Metric(
    "ragmon_incident_active",
    "gauge",
    "1 while an incident is open, by its leading signal. Status is open, acknowledged or silenced.",
    ("pipeline", "signal", "severity", "status"),
)
ANALYSED = Metric(
    "ragmon_drift_analysed_timestamp_seconds",
    "gauge",
    "The time of the newest request that drift detection has analysed.",
    ("pipeline",),
)
MARKED = Metric(
    "ragmon_mark_timestamp_seconds",
    "gauge",
    "The time of each of a pipeline's last 20 marks: deploys, re-indexes and other changes.",
    ("pipeline", "text"),
)
_MOST_MARKS = 20


def _collect(ws: Workspace, now: datetime) -> Iterator[Sample]:
    still_open = [Incident.from_row(row) for row in incidents.search(ws.db, None, None, True)]
    counts = Counter((incident.pipeline, incident.severity) for incident in still_open)
    marked = marks.search(ws.db, None, now - timedelta(days=90))
    for pipeline, progress in drift_state.progress(ws.db).items():
        own = [row for row in marked if row["pipeline"] in (None, pipeline)][-_MOST_MARKS:]
        for text, at in {row["text"]: row["at"] for row in own}.items():
            yield MARKED(at.timestamp(), pipeline=pipeline, text=text)
        if progress.analysed_through:
            yield ANALYSED(progress.analysed_through.timestamp(), pipeline=pipeline)
            counts.update({(pipeline, "alert"): 0, (pipeline, "notice"): 0})
    for (name, severity), count in counts.items():
        yield OPEN(count, pipeline=name, severity=severity)
    for one in still_open:
        yield ACTIVE(
            1,
            pipeline=one.pipeline,
            signal=one.signal,
            severity=one.severity,
            status=one.response(now),
        )


COLLECTOR = Collector([OPEN, ACTIVE, ANALYSED, MARKED], _collect)
