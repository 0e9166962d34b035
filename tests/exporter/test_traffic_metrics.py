import math
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from monitor.exporter import traffic
from monitor.exporter.metric import Collector
from monitor.exporter.registry import Exporter, render
from tests.support.daemon import eventually
from tests.support.workspace import record, store

NOW = datetime(2026, 12, 7, 12, tzinfo=UTC)
JUST_NOW = NOW - timedelta(minutes=1)


def scraped(ws, collector=None, now=NOW):
    text = render((collector or traffic.collector()).collect(ws, now)).decode()
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]

    def values(name, **labels):
        return [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]

    return values


def scored(top, **fields):
    return record(**{"timestamp": JUST_NOW, "retrieval_scores": [top, 0.01], **fields})


def test_the_gauges_equal_the_figures_of_the_recent_requests(ws):
    latencies = [10, 20, 30, 400]
    tops = [0.9, 0.5, 0.4, math.nan]
    requests = [scored(t, retrieval_latency_ms=ms) for t, ms in zip(tops, latencies, strict=True)]
    store(ws, [*requests, record(timestamp=JUST_NOW, retrieved_doc_ids=[], feedback="down")])
    store(ws, [scored(0.1, embedding_model="other"), scored(0.1, pipeline="other")])
    values = scraped(ws)
    mine = {"pipeline": "default", "embedding_model": ""}
    assert values("ragmon_top1_similarity_mean", **mine) == [pytest.approx(0.6)]
    assert values("ragmon_low_similarity_ratio", **mine) == [pytest.approx(1 / 3)]
    assert values("ragmon_empty_results_ratio", **mine) == [0.2]
    assert values("ragmon_thumbs_down_ratio", **mine) == [1]
    percentiles = values("ragmon_recent_latency_seconds", stage="retrieval", **mine)
    assert percentiles == pytest.approx(np.quantile(latencies, [0.5, 0.95, 0.99]) / 1000)
    assert values("ragmon_recent_latency_seconds", stage="total") == []
    assert values("ragmon_top1_similarity_bucket", le="0.5", **mine) == [2]
    assert values("ragmon_latency_seconds_bucket", le="0.025", stage="retrieval", **mine) == [2]
    assert values("ragmon_latency_seconds_sum", stage="retrieval", **mine) == [0.46]


def test_old_and_future_records_move_nothing(ws):
    collector = traffic.collector()
    store(ws, [scored(0.8)])
    assert scraped(ws, collector)("ragmon_top1_similarity_count") == [1]
    store(ws, [scored(0.1, timestamp=NOW + timedelta(days=days)) for days in (-3, 3, 9000)])
    values = scraped(ws, collector)
    assert values("ragmon_top1_similarity_mean") == [0.8]
    assert values("ragmon_top1_similarity_count") == [1]


def test_without_recent_traffic_the_gauges_are_absent_and_not_zero(ws):
    store(ws, [scored(0.8, total_latency_ms=5)])
    values = scraped(ws, now=NOW + timedelta(hours=1))
    assert values("ragmon_recent_requests") == [0]
    for name in ("top1_similarity_mean", "empty_results_ratio", "recent_latency_seconds"):
        assert values(f"ragmon_{name}") == []


@pytest.mark.parametrize(
    ("scores", "kind"), [([0.2, 0.6], "distance"), ([14, 9], "bm25"), ([0.016, 0.015], "rrf")]
)
def test_other_kinds_of_score_are_never_exported_as_similarity(ws, scores, kind):
    store(ws, [record(timestamp=JUST_NOW, retrieval_scores=scores)])
    values = scraped(ws)
    assert values("ragmon_top1_score_mean", kind=kind) == [scores[0]]
    for name in ("top1_similarity_mean", "low_similarity_ratio", "top1_similarity_count"):
        assert values(f"ragmon_{name}") == []


def test_label_values_are_bounded_and_junk_cannot_push_out_the_real_model(ws):
    real = [scored(0.5, embedding_model="real", timestamp=JUST_NOW - timedelta(seconds=1))] * 5
    store(ws, real + [scored(0.5, embedding_model=f"junk-{n}") for n in range(500)])
    values = scraped(ws)
    assert len(values("ragmon_recent_requests")) == traffic.MAX_PIPELINE_MODELS
    assert values("ragmon_recent_requests", embedding_model="real") == [5]


def test_one_failing_collector_does_not_fail_the_scrape(ws):
    store(ws, [record()])
    broken = Collector([traffic.EMPTY], lambda ws, now: 1 / 0)
    assert b"ragmon_recent_requests{" in Exporter(ws, [broken, traffic.collector()]).scrape()


def test_a_posted_record_reaches_a_scrape_that_promtool_finds_clean(start_daemon):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    daemon = start_daemon()
    odd = {"pipeline": 'a"b\\c\n\0', "embedding_model": "ü" * 300, "total_latency_ms": 1e308}
    requests = [record(retrieval_scores=[-0.2, -0.4], **odd), record(retrieval_scores=[0.7, 0.1])]
    daemon.http.post("/v1/logs", json=[*requests, *requests, {}])
    eventually(lambda: daemon.metric("ragmon_top1_similarity_mean", pipeline="default") == 0.7)
    eventually(lambda: daemon.metric("ragmon_rejects_total", source="http") == 1)
    scrape = daemon.http.get("/metrics").content
    checked = subprocess.run(["promtool", "check", "metrics"], input=scrape, capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")
    assert all(line.startswith((b"#", b"ragmon_")) for line in scrape.splitlines())
    assert b"reset my password" not in scrape
