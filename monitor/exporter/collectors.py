"""Everything that the daemon exports."""

from collections.abc import Sequence

from monitor.exporter import (
    alerts,
    answer_scores,
    drift,
    health,
    jobs,
    judge,
    kafka,
    replay,
    replicas,
    review,
    traffic,
    visibility,
)
from monitor.exporter.metric import Collector
from monitor.scheduling import Job


def all_collectors(scheduled: Sequence[Job]) -> list[Collector]:
    return [
        traffic.collector(),
        review.COLLECTOR,
        drift.COLLECTOR,
        replay.COLLECTOR,
        judge.COLLECTOR,
        answer_scores.COLLECTOR,
        alerts.COLLECTOR,
        kafka.OWN_COLLECTOR,
        kafka.COLLECTOR,
        jobs.collector(scheduled),
        visibility.COLLECTOR,
        health.stored_collector(),
        *health.DISK_COLLECTORS,
        *replicas.COLLECTORS,
    ]
