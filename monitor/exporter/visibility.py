"""Where ragmon is sent something, and yet cannot see retrieval."""

from collections.abc import Iterator
from datetime import datetime

from monitor.exporter.metric import Collector, Metric, Sample
from monitor.store.traffic import browsing
from monitor.store.traffic.senders import MOST_NAMES, MOST_SERVICES
from monitor.visibility import no_retrieval, visibilities
from monitor.workspace import Workspace

_COUNTED_A_SCRAPE = 3

BLIND = Metric(
    "ragmon_pipeline_blind",
    "gauge",
    "1 while a pipeline's requests have no scores, no texts and no ids that last.",
    ("pipeline",),
)
WITHOUT_RETRIEVAL = Metric(
    "ragmon_spans_without_retrieval",
    "gauge",
    f"Recent spans of up to {MOST_SERVICES} services that sent no retrieval, by their "
    f"{MOST_NAMES} commonest names. The rest have an empty name.",
    ("service", "span_name"),
)


def _collect(ws: Workspace, now: datetime) -> Iterator[Sample]:
    pipelines = browsing.activity(ws.db, now)
    for name, seen in visibilities(ws, pipelines, now, _COUNTED_A_SCRAPE).items():
        yield BLIND(seen.blind, pipeline=name)
    for one in no_retrieval(ws, pipelines, now).services:
        named = {name: spans for name, spans in one.names.items() if name}
        for name, spans in (named | {"": one.spans - sum(named.values())}).items():
            yield WITHOUT_RETRIEVAL(spans or None, service=one.service, span_name=name)


COLLECTOR = Collector([BLIND, WITHOUT_RETRIEVAL], _collect, is_urgent=False)
