"""Simulated traffic for the drift tests, and ways to break it."""

from datetime import UTC, datetime
from functools import cache

import numpy as np

from benchmarks.drift_corpus import SimulatedCollection
from benchmarks.traffic import Traffic
from monitor.alerts.events import history
from monitor.drift import operations
from tests.support.workspace import store

LATER = datetime(2026, 9, 1, tzinfo=UTC)
"""Long after any simulated traffic, which makes all of it history."""


@cache
def corpus():
    return SimulatedCollection(passages=1_200, questions=700)


def traffic(**options):
    return Traffic(corpus(), **{"per_day": 1_000} | options)


def when(record):
    return datetime.fromisoformat(record["timestamp"])


def changed(records, change, share=1.0, seed=5):
    """`change(record, random)` gives the fields to replace, in that share of the records."""
    random = np.random.default_rng(seed)
    return [r | change(r, random) if random.random() < share else r for r in records]


def broken(records, change, tenant=None):
    """Changed in one tenant, or in all."""
    tags = {"tenant": f"tenant-{tenant}"}
    return changed(
        records, lambda r, _: change(r, _) if tenant is None or r["tags"] == tags else {}
    )


def timed_and_rated(record, random):
    return {
        "retrieval_latency_ms": random.lognormal(3.5, 0.4),
        "feedback": random.choice(["up", "down", None], p=[0.27, 0.03, 0.7]),
        "reranked_doc_ids": sorted(record["retrieved_doc_ids"][:5]),
    }


def rescored(records, convert):
    return changed(records, lambda r, _: {"retrieval_scores": convert(r["retrieval_scores"])})


def backfill(ws, *parts):
    """Stores the parts, and returns the incidents."""
    store(ws, [record for part in parts for record in part], LATER)
    operations.catch_up(ws, LATER)
    return operations.list_incidents(ws)


def live(ws, records):
    """The records arrive as they are made, and the daemon does a round. Returns the time."""
    records = list(records)
    now = when(records[-1])
    store(ws, records, now)
    operations.watch(ws, now)
    return now


def sent(ws):
    return [event.kind for event in reversed(history(ws))]


def alerts(incidents):
    return [incident for incident in incidents if incident.severity == "alert"]


def only_alert(incidents):
    assert len(alerts(incidents)) == 1, [incident.summary for incident in incidents]
    return alerts(incidents)[0]


def assert_no_alert(incidents):
    assert [incident.summary for incident in alerts(incidents)] == []
