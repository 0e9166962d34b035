"""The monitor's own state: what it has stored, and its disk."""

import shutil
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import partial

from monitor.exporter.metric import Collector, Metric, Sample
from monitor.store.traffic import rejects, rollups
from monitor.workspace import Workspace

STORED = Metric("ragmon_requests_total", "counter", "Requests ever stored.", ("pipeline",))
MISSING_SCORES = Metric(
    "ragmon_missing_scores_total",
    "counter",
    "Scores that were logged as null, NaN or Infinity.",
    ("pipeline",),
)
REJECTED = Metric("ragmon_rejects_total", "counter", "Records ever rejected.", ("source",))
WRITABLE = Metric("ragmon_store_writable", "gauge", "0 while writes to the store fail.")
STORE_BYTES = Metric("ragmon_store_size_bytes", "gauge", "Size of the database and its log.")
DISK_FREE = Metric("ragmon_disk_free_bytes", "gauge", "Free space on the data folder's disk.")
DISK_SIZE = Metric("ragmon_disk_size_bytes", "gauge", "Size of the data folder's disk.")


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


def _disk(ws: Workspace, now: datetime) -> Iterator[Sample]:
    """Reads nothing from the store, so that it still reports when the store cannot."""
    disk = shutil.disk_usage(ws.settings.data_dir)
    yield WRITABLE(ws.db.problem is None)
    yield STORE_BYTES(ws.db.size_bytes())
    yield DISK_FREE(disk.free)
    yield DISK_SIZE(disk.total)


def stored_collector() -> Collector:
    metrics = [STORED, MISSING_SCORES, REJECTED]
    return Collector(metrics, partial(_stored, Counter()), every_seconds=0.8)


DISK_COLLECTOR = Collector([WRITABLE, STORE_BYTES, DISK_FREE, DISK_SIZE], _disk, every_seconds=0.8)
