"""Everything that the daemon exports."""

from monitor.exporter import alerts, drift, evaluate, health, judge, kafka, review, traffic
from monitor.exporter.metric import Collector


def all_collectors() -> list[Collector]:
    return [
        traffic.collector(),
        review.COLLECTOR,
        drift.COLLECTOR,
        evaluate.COLLECTOR,
        judge.COLLECTOR,
        alerts.COLLECTOR,
        kafka.COLLECTOR,
        health.STORED_COLLECTOR,
        health.DISK_COLLECTOR,
    ]
