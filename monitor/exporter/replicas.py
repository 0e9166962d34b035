"""The replicas of a shared store, and its lake. An embedded store has none of these."""

from collections.abc import Iterator
from datetime import datetime

from monitor.exporter.metric import Collector, Metric, Sample
from monitor.workspace import Workspace

UP = Metric("ragmon_replica_up", "gauge", "1 while this replica takes part in the work.")
LEADER = Metric(
    "ragmon_leader", "gauge", "1 on the replica that runs the jobs and exports the store's figures."
)
LAKE_UP = Metric("ragmon_lake_up", "gauge", "1 while this replica can read the lake.")
UNMOVED = Metric(
    "ragmon_lake_unmoved_commits",
    "gauge",
    "Commits of requests that are in Postgres, and not yet in the lake.",
)
UNMOVED_BYTES = Metric("ragmon_lake_unmoved_bytes", "gauge", "Their size, uncompressed.")
UNMOVED_AGE = Metric(
    "ragmon_lake_unmoved_age_seconds", "gauge", "Age of the oldest of them; 0 when there is none."
)


def _own(ws: Workspace, now: datetime) -> Iterator[Sample]:
    if cluster := ws.db.cluster:
        is_up = bool(ws.membership.replicas) and not ws.db.problem
        yield UP(is_up)
        yield LEADER(ws.membership.leads)
        yield LAKE_UP(cluster.lake_is_up if is_up else None)


def _unmoved(ws: Workspace, now: datetime) -> Iterator[Sample]:
    if ws.db.cluster:
        unmoved = ws.db.cluster.unmoved()
        yield UNMOVED(unmoved.changes)
        yield UNMOVED_BYTES(unmoved.nbytes)
        yield UNMOVED_AGE(max((now - (unmoved.since or now)).total_seconds(), 0))


COLLECTORS = (
    Collector([UP, LEADER, LAKE_UP], _own, every_seconds=0, per_replica=True),
    Collector([UNMOVED, UNMOVED_BYTES, UNMOVED_AGE], _unmoved),
)
