"""Every job that the daemon runs."""

from monitor import visibility
from monitor.alerts import jobs as alerts
from monitor.config.settings import Settings
from monitor.drift import jobs as drift
from monitor.erasure import jobs as erasure
from monitor.ingest import jobs as ingest
from monitor.judge import jobs as judge
from monitor.operate import jobs as operate
from monitor.replay import jobs as replay
from monitor.review import jobs as review
from monitor.scheduling import Job

# What it finds is a metric of the replica's own.
_LAKE = Job(
    "lake_check",
    lambda ws, now: ws.db.cluster and ws.db.cluster.try_lake(),
    every_seconds=10,
    on_every_replica=True,
)


def all_jobs(settings: Settings) -> list[Job]:
    features = (ingest, visibility, review, drift, replay, judge, alerts, operate, erasure)
    return [
        *(job for feature in features for job in feature.jobs(settings)),
        Job("store", lambda ws, now: ws.db.upkeep(), every_seconds=2, on_every_replica=True),
        *([_LAKE] if settings.store.is_shared else []),
    ]
