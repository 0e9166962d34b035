"""Similarity and latency of live traffic."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import accumulate

from monitor.exporter.metric import Buckets, Collector, Metric, Sample
from monitor.pipelines import readings
from monitor.quality.score_kinds import ScoreReading
from monitor.store.traffic import recent, rollups
from monitor.store.traffic.cursor import complete_through
from monitor.workspace import Workspace

MAX_PIPELINE_MODELS = 200
"""How many pairs of pipeline and embedding model are exported: the busiest, then the latest."""

_BY_MODEL = ("pipeline", "embedding_model")
_PERCENTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}
_TOP_BOUNDS = [step / 20 for step in range(21)]
_LATENCY_BOUNDS_MS = [5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000]
_REREAD_REST = 50

REQUESTS = Metric("ragmon_recent_requests", "gauge", "Requests in the recent window.", _BY_MODEL)
SIMILARITY = Metric(
    "ragmon_top1_similarity_mean",
    "gauge",
    "Mean top-1 similarity in the recent window. Only where scores are similarities.",
    _BY_MODEL,
)
OTHER_SCORE = Metric(
    "ragmon_top1_score_mean",
    "gauge",
    "Mean top-1 score in the recent window, where scores are of another kind.",
    (*_BY_MODEL, "kind"),
)
LOW = Metric(
    "ragmon_low_similarity_ratio",
    "gauge",
    "Share of recent scored requests with top-1 under 0.5. Only where scores are similarities.",
    _BY_MODEL,
)
EMPTY = Metric(
    "ragmon_empty_results_ratio", "gauge", "Share of recent requests with no results.", _BY_MODEL
)
THUMBS_DOWN = Metric(
    "ragmon_thumbs_down_ratio",
    "gauge",
    "Share of thumbs-down among recent requests that have feedback.",
    _BY_MODEL,
)
LATENCY = Metric(
    "ragmon_recent_latency_seconds",
    "gauge",
    "Latency in the recent window: p50, p95 and p99 of retrieval, generation and total.",
    (*_BY_MODEL, "stage", "percentile"),
)
SIMILARITY_HISTOGRAM = Metric(
    "ragmon_top1_similarity",
    "histogram",
    "Top-1 similarity of live requests. Only where scores are similarities.",
    _BY_MODEL,
)
LATENCY_HISTOGRAM = Metric(
    "ragmon_latency_seconds", "histogram", "Latency of live requests.", (*_BY_MODEL, "stage")
)
METRICS = [
    *(REQUESTS, SIMILARITY, OTHER_SCORE, LOW, EMPTY, THUMBS_DOWN, LATENCY),
    *(SIMILARITY_HISTOGRAM, LATENCY_HISTOGRAM),
]

_Series = tuple[str, str | None]


@dataclass
class _Histogram:
    counts: Counter[float] = field(default_factory=Counter)
    total: float = 0

    def buckets(self, bounds: Sequence[float], unit: float = 1) -> Buckets:
        every = [*bounds, math.inf]
        running = accumulate(self.counts[bound] for bound in every)
        at_most = [(bound / unit, count) for bound, count in zip(every, running, strict=True)]
        return Buckets(at_most, self.total / unit)


class _Traffic:
    """Histograms count from the daemon's start. Replayed history is left out of them too."""

    def __init__(self) -> None:
        self._counted_through = 0
        self._histograms: dict[_Series, defaultdict[str, _Histogram]] = {}
        self._readings: dict[_Series, ScoreReading] = {}
        self._reread_at = -math.inf

    def collect(self, ws: Workspace, now: datetime) -> Iterator[Sample]:
        span = timedelta(seconds=ws.settings.metrics.window_seconds)
        rows = recent.window(ws.db, now, span, list(_PERCENTILES.values()))
        window = {(row["pipeline"], row["embedding_model"]): row for row in rows}
        self._read_scores(ws, now, window)
        shown = list(dict.fromkeys([*window, *reversed(self._readings)]))[:MAX_PIPELINE_MODELS]
        self._count(ws, shown, now, span)
        for series in shown:
            reading = self._readings[series]
            labels = dict(zip(_BY_MODEL, series, strict=True))
            row = window.get(series, {})
            yield REQUESTS(row.get("requests", 0), **labels)
            yield EMPTY(row.get("empty_share"), **labels)
            yield THUMBS_DOWN(row.get("down_share"), **labels)
            histograms = self._histograms[series]
            if reading.is_similarity:
                yield SIMILARITY(row.get("mean_top"), **labels)
                yield LOW(row.get("low_share"), **labels)
                yield SIMILARITY_HISTOGRAM(histograms["top"].buckets(_TOP_BOUNDS), **labels)
            else:
                yield OTHER_SCORE(row.get("mean_top"), kind=reading.kind, **labels)
            for stage in rollups.STAGES:
                for name, millis in zip(_PERCENTILES, row.get(stage) or [], strict=False):
                    yield LATENCY(millis / 1000, stage=stage, percentile=name, **labels)
                buckets = histograms[stage].buckets(_LATENCY_BOUNDS_MS, unit=1000)
                yield LATENCY_HISTOGRAM(buckets, stage=stage, **labels)

    def take_over(self, ws: Workspace, now: datetime) -> None:
        """What has come meanwhile is in another replica's histograms."""
        self._counted_through = complete_through(ws.db, now, self._counted_through)

    def _read_scores(self, ws: Workspace, now: datetime, live: Iterable[_Series]) -> None:
        started = time.monotonic()
        if started > self._reread_at or not self._readings.keys() >= set(live):
            self._readings = readings(ws, now)
            # This reads every rollup, so a large store does it less often.
            self._reread_at = started + (time.monotonic() - started) * _REREAD_REST

    def _count(self, ws: Workspace, shown: list[_Series], now: datetime, span: timedelta) -> None:
        self._histograms = {
            series: self._histograms.get(series, defaultdict(_Histogram)) for series in shown
        }
        # Counted before its trace has ended, a slow request would never show its latency.
        counted = self._counted_through
        new = range(counted + 1, complete_through(ws.db, now, counted) + 1)
        if not new:
            return
        for row in recent.histograms(ws.db, new, now, span, _TOP_BOUNDS, _LATENCY_BOUNDS_MS):
            series = row["pipeline"], row["embedding_model"]
            for name in ("top", *rollups.STAGES):
                histogram = self._histograms.setdefault(series, defaultdict(_Histogram))[name]
                histogram.counts.update(row[f"{name}_bins"])
                histogram.total += row[f"{name}_sum"] or 0
        self._counted_through = new[-1]


def collector() -> Collector:
    traffic = _Traffic()
    return Collector(METRICS, traffic.collect, every_seconds=0.4, take_over=traffic.take_over)
