"""Real daemons on one Postgres and one lake."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import httpx
import pytest

from monitor.alerts.message import Message
from monitor.alerts.transitions import announce
from monitor.control import Session
from monitor.demo.traffic import PIPELINE
from monitor.errors import StoreUnavailable
from monitor.review.cards import queue_entries
from monitor.shared_settings import in_force, replicas_alive
from tests.deploy.test_monitoring import RULES, dashboard_queries
from tests.support.daemon import eventually, local_client
from tests.support.postgres import running_postgres
from tests.support.replicas import leader_of
from tests.support.review import WEEK, queue, week_of_requests
from tests.support.servers import free_port
from tests.support.spans import as_json, llm, retriever, span
from tests.support.workspace import record, store, write_records


def bearer(ragmon, name, role):
    token = ragmon("token", "create", name, "--role", role, "--json").json["token"]
    return {"Authorization": f"Bearer {token}"}


def post(replica, headers=None, **fields):
    return replica.http.post("/v1/logs", json=record(**fields), headers=headers)


def test_any_replica_takes_any_sender_or_reviewer(start_replica, open_replica, ragmon, data_dir):
    one, other = (start_replica(data_dir, http__require_tokens=True) for _ in range(2))
    ws, sender = open_replica(), bearer(ragmon, "sender", "ingest")

    receipts = [post(replica, sender, request_id="sent twice").json() for replica in (one, other)]
    assert [(r["stored"], r["duplicates"]) for r in receipts] == [(1, 0), (0, 1)]
    spans = [span(2, 1, (0, 5), retriever("split")), span(3, 1, (6, 9), llm("whole")), span(1)]
    for replica, sent in zip((one, other, one, other), [*spans, spans[0]], strict=True):
        headers = sender | {"content-type": "application/json"}
        assert replica.http.post("/v1/traces", content=as_json([sent]), headers=headers).is_success
    assert ws.db.column("SELECT answer FROM request_log WHERE query = 'split'") == ["whole"]

    assert ragmon("token", "revoke", "sender").status == 0
    for replica in (one, other):
        eventually(lambda replica=replica: post(replica, sender).status_code == 401)

    queue(ws, week_of_requests(count=2))
    where, shown = {"pipeline": "default", "week": str(WEEK)}, {}
    for name, (first, then) in {"ada": (one, other), "bob": (other, one)}.items():
        secret = bearer(ragmon, name, "reviewer")["Authorization"].split()[1]
        session = first.http.post("/sign-in", data={"token": secret}).cookies["ragmon_token"]
        cookie = {"Cookie": f"ragmon_token={session}"}
        page = then.http.get("/review", params=where, headers=cookie)
        shown[name] = first, cookie, int(re.search(r'data-request="(\d+)"', page.text)[1])

    def mark(replica, cookie, seq):
        change = {"kind": "none", "seq": seq}
        return replica.http.post("/review/change", params=where, json=change, headers=cookie)

    with ThreadPoolExecutor(2) as pool:
        assert all(reply.is_success for reply in pool.map(mark, *zip(*shown.values(), strict=True)))
    reviewed = {e.seq: e.reviewers for e in queue_entries(ws, "default", WEEK) if e.reviewers}
    assert reviewed == {seq: (name,) for name, (_, _, seq) in shown.items()}
    assert len(reviewed) == 2


def test_alerts_and_figures_pass_from_leader_to_leader_once(
    start_replica, open_replica, slack, start_prometheus
):
    replicas = [start_replica(slack__webhook_url=slack.webhook_url) for _ in range(3)]
    prometheus = start_prometheus([one.port for one in replicas], rule_files=[str(RULES)])
    ws, said = open_replica(), []
    store(ws, [record(total_latency_ms=5) for _ in range(7)])

    def works(up):
        said.append(f"Notice {len(said)}")
        announce(ws, said[-1], Message(said[-1]), pipeline=None, now=datetime.now(UTC))
        eventually(lambda: any(said[-1] in text for text in slack.texts()))
        # Otherwise it may rightly be sent again.
        eventually(lambda: not ws.db.value("SELECT count(*) FROM outbox"))
        figures = f"sum(ragmon_replica_up) == {up} and sum(ragmon_leader) == 1"
        assert prometheus.value(f"sum(ragmon_requests_total) == 7 and {figures}") == 7

    works(up=3)
    for query in dashboard_queries(of_replicas=True):
        eventually(lambda query=query: prometheus.query(query), what=query)

    frozen = leader_of(replicas)
    frozen.process.send_signal(signal.SIGSTOP)
    works(up=2)
    killed = leader_of([one for one in replicas if one is not frozen])
    frozen.process.send_signal(signal.SIGCONT)
    assert frozen.metric("ragmon_requests_total") is None
    works(up=3)
    killed.kill()
    works(up=2)

    assert [sum(title in text for text in slack.texts()) for title in said] == [1] * 4
    assert set(prometheus.over_time("sum(ragmon_requests_total)", seconds=600)) == {7}
    [rate] = [query for query in dashboard_queries() if "ragmon_requests_total" in query]
    assert set(prometheus.over_time(rate.replace(PIPELINE, "default"), seconds=600)) == {0}
    down = f'ALERTS{{alertname="RagmonReplicaDown", instance="127.0.0.1:{killed.port}"}}'
    assert prometheus.value(f'{down} unless on () ALERTS{{severity="critical"}}') == 1


def test_a_replica_waits_for_its_store_and_outlasts_an_outage(
    start_replica, postgres, ragmon, monkeypatch, tmp_path
):
    port, lake = free_port(), tmp_path / "lake"

    def status(path):
        with suppress(httpx.TransportError), local_client(f"http://127.0.0.1:{port}") as http:
            return http.get(path).status_code

    def has_logged(text):
        return any(text in log.read_text() for log in tmp_path.glob("daemon-*.log"))

    with running_postgres() as server, ThreadPoolExecutor(1) as pool:
        monkeypatch.setenv("RAGMON_STORE__POSTGRES_URL", server.url().replace("@", ":hunter2@"))
        server.stop()
        try:
            lake.write_text("A file, so that no table can be made here")
            starting = pool.submit(start_replica, http__port=port, http__require_tokens=True)
            eventually(lambda: has_logged("Cannot use Postgres"))
            assert [status(path) for path in ("/healthz", "/readyz", "/")] == [200, 503, 503]
            down = ragmon("status", "--json")
            assert "Cannot use Postgres" in down.json["problems"][0]
        finally:
            server.start()
        eventually(lambda: has_logged("Cannot use the lake"))
        lake.unlink()
        replica, sender = starting.result(), bearer(ragmon, "sender", "ingest")
        assert post(replica, sender).status_code == 200

        server.stop()
        try:
            eventually(lambda: status("/readyz") == 503)
            eventually(lambda: "Tokens cannot be checked" in post(replica, sender).text)
            refused = post(replica, sender)
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
            assert (status("/healthz"), replica.metric("ragmon_store_writable")) == (200, 0)
        finally:
            server.start()
        with monkeypatch.context() as given:
            given.setenv("RAGMON_REVIEW__SAMPLE_SIZE", "7")
            assert "7 is ignored" in ragmon("settings").err
        eventually(lambda: post(replica, sender).status_code == 200)
        eventually(lambda: status("/readyz") == 200 and replica.metric("ragmon_leader"))

        monkeypatch.setenv("RAGMON_HTTP__PORT", str(port))
        shown = [down, *map(ragmon, ("status", "check", "settings"))]
        assert [outcome.status for outcome in shown[1:]] == [0, 0, 0], shown
        assert "1 running" in shown[1].out
        assert replica.stop() == 0
        assert "Traceback" not in replica.log
        assert "hunter2" not in f"{shown}{replica.log}{server.rows('TABLE shared_settings')}"


def test_the_replica_that_started_last_decides_and_no_command_does(
    start_replica, open_replica, ragmon, monkeypatch, tmp_path
):
    old, ws = start_replica(review__sample_size=40), open_replica()
    with monkeypatch.context() as given:
        given.setenv("RAGMON_REVIEW__SAMPLE_SIZE", "7")
        assert "review.sample_size = 40, which holds" in ragmon("status").err
    assert in_force(ws)["review.sample_size"].value == 40

    loading = Session(ws.settings)
    new = start_replica(privacy__patterns=["hunter\\d"])
    with pytest.raises(StoreUnavailable, match="privacy rules changed"):
        loading.call(store, [record(query="hunter2")])
    loading.close()
    refused = post(old, query="hunter2")
    assert (refused.status_code, "privacy.patterns" in refused.text) == (503, True)
    eventually(lambda: new.metric("ragmon_leader"))
    assert old.http.get("/readyz").status_code == 503
    assert "1 of the 2 replicas take no part" in ragmon("status").out

    path = write_records(tmp_path / "logs.jsonl", [record(query="hunter3")])
    assert "Give them with --config" in ragmon("ingest", path).err
    monkeypatch.setenv("RAGMON_PRIVACY__PATTERNS", '["hunter\\\\d"]')
    assert ragmon("ingest", path).status == 0
    assert post(new, query="hunter2").status_code == 200
    queries = ws.db.column("SELECT query FROM request_log")
    assert len(queries) == 2 and "hunter" not in str(queries)

    assert (old.stop(), new.stop()) == (0, 0)
    eventually(lambda: not replicas_alive(ws))
    monkeypatch.setenv("RAGMON_REVIEW__SAMPLE_SIZE", "7")
    assert "No replica is running" in ragmon("status").out
    assert in_force(ws)["review.sample_size"].value == 7


def test_the_two_kinds_of_store_in_one_folder_never_meet(
    start_daemon, shared_store, ragmon, monkeypatch
):
    shared = {f"store__{name}": value for name, value in shared_store.items()}
    embedded, replica = start_daemon(), start_daemon(**shared)
    assert post(embedded, pipeline="embedded").is_success
    assert post(replica, pipeline="shared").is_success

    def pipelines():
        return [one["name"] for one in ragmon("status", "--json").json["pipelines"]]

    assert pipelines() == ["embedded"]
    for name, value in shared.items():
        monkeypatch.setenv(f"RAGMON_{name.upper()}", value)
    assert pipelines() == ["shared"]
