"""Firing alerts, and messages that wait for a channel."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from monitor.alerts.events import firing
from monitor.exporter.metric import Collector, Metric, Sample
from monitor.pipelines import pipeline_names
from monitor.store.state import outbox
from monitor.workspace import Workspace

FIRING = Metric(
    "ragmon_alerts_firing", "gauge", "Alerts and notices that are open.", ("pipeline", "severity")
)
WAITING = Metric(
    "ragmon_outbox_waiting", "gauge", "Messages that a channel has not taken yet.", ("channel",)
)
OLDEST = Metric(
    "ragmon_outbox_oldest_age_seconds",
    "gauge",
    "How long a channel's oldest message has waited; 0 when none waits.",
    ("channel",),
)


def _collect(ws: Workspace, now: datetime) -> Iterator[Sample]:
    counts = Counter((alert.pipeline, alert.severity) for alert in firing(ws))
    for pipeline in dict.fromkeys([*(name for name, _ in counts), *pipeline_names(ws)]):
        for severity in ("alert", "notice"):
            yield FIRING(counts[pipeline, severity], pipeline=pipeline, severity=severity)
    for backlog in outbox.backlog(ws.db):
        age = max(0, (now - (backlog.oldest or now)).total_seconds())
        yield WAITING(backlog.waiting, channel=backlog.channel)
        yield OLDEST(age, channel=backlog.channel)


COLLECTOR = Collector([FIRING, WAITING, OLDEST], _collect)
