"""Kafka to DuckDB to Prometheus, and the weekly sample to recall to Slack, on SciFact."""

from collections import defaultdict
from datetime import UTC
from statistics import mean

import openpyxl
import pytest
import pytrec_eval

from benchmarks.collection import Collection
from benchmarks.traffic import Traffic
from monitor.config.settings import Settings
from monitor.review.jobs import draw_due_weeks
from monitor.weeks import Week
from monitor.workspace import open_workspace
from tests.support.daemon import eventually
from tests.support.workspace import encoded

FIRST_WEEK = Week.parse("2026-W02")
RUNS = ["healthy"] * 4 + ["dims64"] * 2
WEEKS = [FIRST_WEEK.shift(n) for n in range(len(RUNS))]
REQUESTS_A_DAY = 200


class SimulatedExpert:
    """Fills in workbooks from the collection's qrels, and imports them with the command."""

    def __init__(self, ragmon, collection, requests):
        self._ragmon = ragmon
        self._qrels = {r["request_id"]: collection.qrels[r["query_id"]] for r in requests}
        self._rankings = {r["request_id"]: r["retrieved_doc_ids"] for r in requests}

    def review(self, week, workbook):
        """Returns the week's report, and pytrec_eval's recall on the requests it reviewed."""
        reviewed = self._label(workbook)
        assert len(reviewed) == 50
        if self._report(week)["verdict"] == "possible_drop":
            top_up = workbook.with_name("top-up.xlsx")
            self._ragmon("review", "export", "--week", week, "--remaining", "-o", top_up)
            reviewed += self._label(top_up)
        return self._report(week), self._reference_recall(reviewed)

    def _report(self, week):
        return self._ragmon("report", "--week", week, "--json").json

    def _label(self, path):
        book = openpyxl.load_workbook(path)
        header, *rows = book.active.iter_rows()
        by_request = defaultdict(list)
        for cells in rows:
            row = {name.value: cell for name, cell in zip(header, cells, strict=True)}
            by_request[row["request_id"].value].append(row)
        for request_id, shown in by_request.items():
            relevant = set(self._qrels[request_id])
            for row in shown:
                assert row["passage"].value
                row["relevant"].value = "yes" if row["doc_id"].value in relevant else "no"
            missing = relevant - {row["doc_id"].value for row in shown}
            shown[0]["missing_doc_ids"].value = ", ".join(sorted(missing))
        book.save(path)
        imported = self._ragmon("review", "import", path)
        assert imported.status == 0, imported.err
        return list(by_request)

    def _reference_recall(self, request_ids):
        run = {
            request_id: {doc: -rank for rank, doc in enumerate(self._rankings[request_id])}
            for request_id in request_ids
        }
        scored = pytrec_eval.RelevanceEvaluator(self._qrels, {"recall.5"}).evaluate(run)
        return mean(scored[request_id]["recall_5"] for request_id in request_ids)


def test_a_broken_embedder_ends_as_one_drop_alert_with_the_right_recall(
    public_data, broker, slack, data_dir, start_daemon, start_prometheus, ragmon
):
    scifact = Collection(public_data / "scifact")
    traffic = Traffic(scifact, start=FIRST_WEEK.start(UTC), per_day=REQUESTS_A_DAY)
    requests = [request for run in RUNS for request in traffic.records(7, run)]
    topic = broker.create_topic(partitions=3)
    broker.send(topic, map(encoded, requests), compression_type="zstd")
    assert ragmon("docs", "import", scifact.folder / "corpus.jsonl").status == 0
    # The job last ran as the traffic began, so the scheduler has every week to catch up on.
    # Fixed weeks draw the same samples on whatever day the test is run.
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        draw_due_weeks(ws, FIRST_WEEK.start(UTC))

    daemon = start_daemon(
        kafka__bootstrap_servers=broker.servers,
        kafka__topic=topic,
        slack__webhook_url=slack.webhook_url,
    )
    prometheus = start_prometheus(daemon.port)

    def said(words):
        return [text for text in slack.texts() if words in text]

    eventually(lambda: len(said("50 requests are ready for review")) == len(WEEKS), seconds=180)
    expert = SimulatedExpert(ragmon, scifact, requests)
    for week, run in zip(WEEKS, RUNS, strict=True):
        [workbook] = (data_dir / "exports").glob(f"*{week}*.xlsx")
        report, recall = expert.review(week, workbook)
        assert report["requests"] == 7 * REQUESTS_A_DAY
        assert report["recall"]["value"] == pytest.approx(recall, abs=1e-9)
        assert run == "dims64" or report["verdict"] != "drop"
    assert report["verdict"] == "drop"

    eventually(lambda: prometheus.value("ragmon_weekly_recall") == pytest.approx(recall, abs=1e-9))
    assert prometheus.value("ragmon_weekly_recall_baseline") == report["baseline"]["value"]
    assert prometheus.value("ragmon_requests_total") == len(requests)
    assert prometheus.value("ragmon_kafka_lag_records") == 0

    eventually(lambda: "everything is delivered" in ragmon("alerts").out)
    [alert] = said("🔴")
    assert "drop in recall" in alert and f"{daemon.url}/reports/" in alert
    assert said(f"recall@5 is {recall:.2f}")
    assert not any(said(question) for question in scifact.queries.values())

    # A restart repeats nothing.
    posted = len(slack.messages)
    assert daemon.stop() == 0
    daemon = start_daemon(slack__webhook_url=slack.webhook_url)
    job_succeeded = "ragmon_job_last_success_timestamp_seconds"
    eventually(lambda: daemon.metric(job_succeeded, task="alerts"))
    assert daemon.stop() == 0
    assert "everything is delivered" in ragmon("alerts").out
    assert len(slack.messages) == posted
