"""The monitor's own state: what it has stored, and its disk."""

import shutil
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import partial

from monitor.disk.backups import newest_backup_at
from monitor.disk.forecast import forecast
from monitor.exporter.metric import Collector, Metric, Sample
from monitor.store.traffic import rejects, rollups
from monitor.workspace import Workspace

_DAY_SECONDS = 86_400
_MOST_DAYS = 3650

STORED = Metric("ragmon_requests_total", "counter", "Requests ever stored.", ("pipeline",))
MISSING_SCORES = Metric(
    "ragmon_missing_scores_total",
    "counter",
    "Scores that were logged as null, NaN or Infinity.",
    ("pipeline",),
)
REJECTED = Metric("ragmon_rejects_total", "counter", "Records ever rejected.", ("source",))
WRITABLE = Metric("ragmon_store_writable", "gauge", "0 while writes to the store fail.")
DAMAGED = Metric("ragmon_store_damaged", "gauge", "1 once part of the store could not be read.")
STORE_BYTES = Metric("ragmon_store_size_bytes", "gauge", "Size of the database and its log.")
DISK_FREE = Metric("ragmon_disk_free_bytes", "gauge", "Free space on the data folder's disk.")
DISK_SIZE = Metric("ragmon_disk_size_bytes", "gauge", "Size of the data folder's disk.")
TIME_LEFT = Metric(
    "ragmon_disk_full_in_seconds", "gauge", f"Until that disk is full, up to {_MOST_DAYS} days."
)
FITTING_RETENTION = Metric(
    "ragmon_disk_suggested_retention_seconds",
    "gauge",
    "A time of retention with which the store fits on that disk.",
)
BACKUP_AGE = Metric("ragmon_backup_age_seconds", "gauge", "Age of the newest backup, if any.")


def _stored(highest: Counter[tuple[str, str]], ws: Workspace, now: datetime) -> Iterator[Sample]:
    for pipeline in sorted(rollups.pipelines(ws.db), key=lambda p: -p.requests):
        counts = (STORED, pipeline.requests), (MISSING_SCORES, pipeline.missing_scores)
        for metric, count in counts:
            # Merging nested retrievers removes requests, and Prometheus takes any dip for a reset.
            series = metric.name, pipeline.name
            highest[series] = max(highest[series], count)
            yield metric(highest[series], pipeline=pipeline.name)
    for source, count in (dict.fromkeys(rejects.SOURCES, 0) | rejects.totals(ws.db)).items():
        yield REJECTED(count, source=source)


def _condition(ws: Workspace, now: datetime) -> Iterator[Sample]:
    """Reads nothing from the store, so that it still reports when the store cannot."""
    yield WRITABLE(ws.db.problem is None)
    yield DAMAGED(ws.db.damage is not None)


def _disk(ws: Workspace, now: datetime) -> Iterator[Sample]:
    disk = shutil.disk_usage(ws.settings.data_dir)
    yield DISK_FREE(disk.free)
    yield DISK_SIZE(disk.total)


def _outlook(ws: Workspace, now: datetime) -> Iterator[Sample]:
    if outlook := forecast(ws, now):
        yield TIME_LEFT(min(outlook.days_left, _MOST_DAYS) * _DAY_SECONDS)
        yield FITTING_RETENTION(outlook.retention_days and outlook.retention_days * _DAY_SECONDS)


def _backups(ws: Workspace, now: datetime) -> Iterator[Sample]:
    if newest := newest_backup_at(ws.settings):
        yield BACKUP_AGE(max((now - newest).total_seconds(), 0))


def stored_collector() -> Collector:
    metrics = [STORED, MISSING_SCORES, REJECTED]
    return Collector(metrics, partial(_stored, Counter()), every_seconds=0.8)


DISK_COLLECTORS = (
    Collector([WRITABLE, DAMAGED], _condition, every_seconds=0, per_replica=True),
    Collector([STORE_BYTES], lambda ws, now: [STORE_BYTES(ws.db.size_bytes())]),
    Collector([DISK_FREE, DISK_SIZE], _disk, every_seconds=0.8, per_replica=True),
    Collector([TIME_LEFT, FITTING_RETENTION], _outlook),
    Collector([BACKUP_AGE], _backups),
)
