"""Spans arrive, and ragmon cannot see retrieval in them."""

import json
from datetime import timedelta

from monitor.store.traffic import browsing, spans
from monitor.visibility import no_retrieval
from tests.support.daemon import eventually
from tests.support.spans import START, as_json, llm, retriever, send, span
from tests.support.workspace import configured, store


def seen(ws, now=START):
    found = no_retrieval(ws, browsing.activity(ws.db, now), now)
    return {one.service: one.names for one in found.services}, found.is_all_there_is


def test_status_the_overview_and_a_metric_name_what_arrived(start_daemon, ragmon):
    daemon, name = start_daemon(), "<b>GET</b> /ask\x1b[2J"
    sent = [span(1, name=name), span(2, 1, attributes=llm("Hi."), name="chat")]
    daemon.http.post("/v1/traces", content=as_json(sent, {"service.name": "bot"}))
    status = ragmon("status")
    assert status.out.startswith("ragmon needs attention")
    assert (
        "none is a retrieval. bot sent 2 spans: <b>GET</b> /ask\ufffd[2J (1), chat (1)."
        in status.out
    )
    (service,) = json.loads(ragmon("status", "--json").out)["no_retrieval"]["services"]
    assert service["names"] == {name: 1, "chat": 1}
    assert "bot sent 2 spans: &lt;b&gt;GET&lt;/b&gt; /ask" in daemon.http.get("/").text
    assert daemon.metric("ragmon_spans_without_retrieval", service="bot", span_name="chat") == 1

    daemon.http.post("/v1/logs", json={"query": "Open when?", "retrieved_doc_ids": [None]})
    status = ragmon("status")
    assert status.out.startswith("ragmon is working") and "bot sent 2 spans" in status.out
    assert "bot sent 2 spans" in daemon.http.get("/").text
    eventually(lambda: daemon.metric("ragmon_pipeline_blind", pipeline="default") == 1)

    found = span(3, 1, attributes=retriever())
    daemon.http.post("/v1/traces", content=as_json([found], {"service.name": "search"}))
    assert "none is a retrieval" not in ragmon("status").out + daemon.http.get("/").text
    eventually(lambda: daemon.metric("ragmon_spans_without_retrieval") is None)


def test_the_names_are_bounded_redacted_and_forgotten_with_the_spans(ws):
    private = configured(ws, privacy={"redact": ["email"]})
    names = ["mail jo@example.com"] * 3 + [f"GET /page/{n}" for n in range(200)]
    for number in range(22):
        sent = [span(n, trace=number + 1, name=name) for n, name in enumerate(names, 1)]
        send(private, sent[: 4 if number else None], {"service.name": f"s{number}"})
    services, is_all = seen(ws)
    assert (len(services), len(services["s0"]), is_all) == (20, 5, True)
    assert next(iter(services["s0"].items())) == ("mail [email]", 3)
    spans.forget(ws.db, START + timedelta(hours=2))
    assert seen(ws) == ({}, False)


def test_a_quiet_night_is_no_fault_but_answers_without_retrievals_are_named(ws):
    earlier = (START - timedelta(hours=8)).isoformat()
    store(ws, [{"query": "q", "retrieved_doc_ids": ["a"], "pipeline": "bot", "timestamp": earlier}])
    send(ws, [span(1, name="GET /health")], {"service.name": "bot"})
    assert seen(ws) == ({}, False)
    assert seen(ws, START + timedelta(days=1)) == ({"bot": {"GET /health": 1}}, True)
    send(ws, [span(1, attributes=llm("Hi."), trace=2, name="chat")], {"service.name": "bot"})
    assert seen(ws) == ({"bot": {"GET /health": 1, "chat": 1}}, False)
