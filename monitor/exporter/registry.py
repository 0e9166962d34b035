"""Keeps the latest value of every metric, and writes the scrape."""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import Metric as Family

from monitor.errors import StoreUnavailable
from monitor.exporter.metric import Buckets, Collector, Metric, Sample
from monitor.text import printable
from monitor.workspace import Workspace

log = logging.getLogger(__name__)

MAX_SERIES = 2_000
"""For each metric. Collectors give the most important series first."""
MAX_LABEL_LENGTH = 128

# A collector rests this many times as long as it worked, so that none can crowd out ingest.
_REST, _LONG_REST, _LONG_REST_SECONDS = 9, 99, 30
# Nobody reads values that no scrape asks for, so they are kept fresh only while scrapes come.
_WATCHED_SECONDS = 300


@dataclass
class _Cached:
    collector: Collector
    text: bytes = b""
    commits: int = -1
    at: float = -math.inf
    cost: float = 0
    failed: bool = False
    was_anothers: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


class Exporter:
    def __init__(self, ws: Workspace, collectors: Sequence[Collector]) -> None:
        self._ws = ws
        self._cached = [_Cached(collector) for collector in collectors]
        self._process = ProcessCollector(namespace="ragmon", registry=None)
        self._scraped_at = -math.inf
        self._led_at_last_scrape = True
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_fresh, name="metrics")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def scrape(self) -> bytes:
        if not self._watched:
            self._refresh()
        self._scraped_at = time.monotonic()
        # One scrape after taking over, Prometheus has dropped the series of the leader before.
        led, self._led_at_last_scrape = self._led_at_last_scrape, self._ws.membership.leads
        leads = led and self._led_at_last_scrape
        shown = [cached for cached in self._cached if leads or cached.collector.per_replica]
        for cached in shown:
            if not cached.collector.every_seconds:
                self._collect(cached)
        return b"".join(cached.text for cached in shown) + generate_latest(self._process)

    @property
    def _watched(self) -> bool:
        return time.monotonic() - self._scraped_at < _WATCHED_SECONDS

    def _keep_fresh(self) -> None:
        while not self._stopping.wait(0.1):
            if self._watched:
                self._refresh()

    def _refresh(self) -> None:
        for cached in self._cached:
            if not cached.collector.every_seconds:
                continue
            with cached.lock:
                if not (cached.collector.per_replica or self._ws.membership.leads):
                    cached.text, cached.at, cached.was_anothers = b"", -math.inf, True
                    continue
                changed = cached.commits != self._ws.db.commits
                wait = cached.collector.every_seconds * (1 if changed else 2.5)
                if not cached.collector.is_urgent:
                    wait = max(wait, min(cached.cost * _LONG_REST, _LONG_REST_SECONDS))
                if time.monotonic() - cached.at >= max(wait, cached.cost * _REST):
                    self._collect(cached)

    def _collect(self, cached: _Cached) -> None:
        started, cached.commits = time.monotonic(), self._ws.db.commits
        try:
            if cached.was_anothers:
                cached.collector.take_over(self._ws, datetime.now(UTC))
                cached.was_anothers = False
            cached.text = render(cached.collector.collect(self._ws, datetime.now(UTC)))
            cached.failed = False
        except Exception as error:
            # Old values would pass for current ones, and one fault must not fail the whole scrape.
            cached.text = b""
            if not cached.failed and not isinstance(error, StoreUnavailable):
                log.exception("Cannot collect %s", cached.collector.metrics[0].name)
            cached.failed = True
        cached.at = time.monotonic()
        cached.cost = cached.at - started


def render(samples: Iterable[Sample]) -> bytes:
    series: defaultdict[Metric, dict[tuple[str, ...], float | Buckets]] = defaultdict(dict)
    for sample in samples:
        value = sample.value
        known = isinstance(value, Buckets) or (value is not None and math.isfinite(value))
        if known and value is not None and len(series[sample.metric]) < MAX_SERIES:
            series[sample.metric].setdefault(tuple(map(_label, sample.labels)), value)
    return generate_latest(_Families([_family(*entry) for entry in series.items()]))


@dataclass
class _Families:
    families: list[Family]

    def collect(self) -> Iterator[Family]:
        return iter(self.families)


def _family(metric: Metric, series: dict[tuple[str, ...], float | Buckets]) -> Family:
    name = metric.name.removesuffix("_total") if metric.kind == "counter" else metric.name
    family = Family(name, metric.help, metric.kind)
    for values, value in series.items():
        labels = dict(zip(metric.labels, values, strict=True))
        if isinstance(value, Buckets):
            for bound, count in value.at_most:
                at_most = "+Inf" if bound == math.inf else repr(float(bound))
                family.add_sample(f"{name}_bucket", labels | {"le": at_most}, count)
            family.add_sample(f"{name}_count", labels, value.at_most[-1][1])
            family.add_sample(f"{name}_sum", labels, value.total)
        else:
            family.add_sample(metric.name, labels, value)
    return family


def _label(value: str) -> str:
    return printable(value[:MAX_LABEL_LENGTH])
