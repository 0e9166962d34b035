"""The Kafka source: whether it can read, how far behind it is, and what it missed."""

from collections.abc import Iterator
from datetime import datetime

from monitor.exporter.metric import Collector, Metric, Sample
from monitor.ingest.kafka.status import overall_status, status
from monitor.store.state.kafka import GapTotals, gap_totals
from monitor.workspace import Workspace

UP = Metric(
    "ragmon_kafka_up", "gauge", "1 while every partition can be read. Absent without Kafka."
)
LAG = Metric(
    "ragmon_kafka_lag_records",
    "gauge",
    "Committed offsets that are not stored yet. Absent when the broker cannot be asked.",
    ("topic",),
)
GAPS = Metric(
    "ragmon_kafka_gaps_total",
    "counter",
    "Times that a partition could not be read on from the stored offset.",
    ("topic",),
)
LOST = Metric(
    "ragmon_kafka_lost_records_total",
    "counter",
    "Records that Kafka deleted before they were read, or whose batch could not be read.",
    ("topic",),
)


def _collect_own(ws: Workspace, now: datetime) -> Iterator[Sample]:
    if ws.settings.kafka.bootstrap_servers:
        latest = status(ws)
        yield UP(latest is not None and latest.problem is None)


def _collect(ws: Workspace, now: datetime) -> Iterator[Sample]:
    if not ws.settings.kafka.bootstrap_servers:
        return
    latest, totals = overall_status(ws), gap_totals(ws.db)
    for topic in ws.settings.kafka.topics:
        missed = totals.get(topic, GapTotals())
        yield LAG(latest.lag.get(topic) if latest else None, topic=topic)
        yield GAPS(missed.gaps, topic=topic)
        yield LOST(missed.lost, topic=topic)


OWN_COLLECTOR = Collector([UP], _collect_own, every_seconds=0, per_replica=True)
COLLECTOR = Collector([LAG, GAPS, LOST], _collect, every_seconds=0.8)
