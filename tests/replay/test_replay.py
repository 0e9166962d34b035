from datetime import UTC, datetime

import pytest

from monitor.alerts.events import history
from monitor.errors import InputError, StoreUnavailable
from monitor.replay.golden_replay import check_replay, replay
from monitor.store.state import replays
from tests.support.daemon import eventually
from tests.support.workspace import configured, record, store, write_records

NOW = datetime(2026, 3, 16, tzinfo=UTC)
GOLDEN = [{"id": n, "question": f"private {n}", "relevant_doc_ids": [f"d{n}"]} for n in range(20)]


def finding(count):
    return lambda body: [f"d{n}" for n in [int(body["query"].split()[1])] if n < count]


@pytest.fixture
def golden(tmp_path):
    return write_records(tmp_path / "golden.jsonl", GOLDEN)


@pytest.fixture
def passes(ws, retriever, golden):
    def run(found, accept=False, **settings):
        retriever.answer = found if callable(found) else finding(found)
        chosen = {"endpoint": retriever.url, "file": golden, **settings}
        return replay(configured(ws, golden=chosen), None, NOW, accept=accept).passed

    return run


def events(ws):
    return [event.kind for event in reversed(history(ws))]


def test_a_regression_from_the_last_passing_replay_alerts_once_and_resolves(ws, passes):
    assert [passes(found) for found in (20, 15, 15, 20)] == [True, False, False, True]
    assert events(ws) == ["firing", "resolved"]
    text = " ".join(history(ws)[1].message.lines)
    assert "fell 25.0%" in text
    assert "Case 15 missed d15" in text
    assert "private" not in text


def test_an_accepted_replay_is_the_new_baseline_but_floors_still_hold(ws, passes):
    assert [passes(20), passes(15), passes(15, accept=True), passes(15)] == [1, 0, 1, 1]
    assert not passes(15, accept=True, floors={"recall@5": 0.8})


def test_an_outage_alerts_and_never_becomes_the_baseline(ws, passes):
    assert not passes(lambda body: 500)
    assert "HTTP 500" in " ".join(history(ws)[0].message.lines)
    assert replays.baseline(ws.db, "default") is None


def test_an_endpoints_own_error_text_stays_out_of_the_alert(ws, passes):
    assert not passes(lambda body: {"error": f"cannot parse {body['query']}"})
    assert "private" not in " ".join(history(ws)[0].message.lines)


def test_new_hard_cases_are_no_regression(ws, passes, golden):
    write_records(golden, GOLDEN[:10])
    assert passes(10)
    write_records(golden, GOLDEN)
    assert [passes(10), passes(8)] == [True, False]


def test_without_a_file_the_reviewed_requests_are_replayed(ws, passes, label):
    with pytest.raises(InputError, match="nothing to replay"):
        passes(20, file=None)
    store(ws, [record(request_id="r", query="private 3", timestamp="2026-03-03")])
    label(ws, "2026-W10", {"r": "d3"})
    assert [passes(20, file=None), passes(0, file=None)] == [True, False]


def test_graded_answers_are_gated_and_may_not_stop_coming(ws, retriever, golden, judge):
    graded = configured(
        ws, golden={"endpoint": retriever.url, "file": golden}, judge=judge.settings()
    )

    def passes(answer):
        passage = {"text": "It is open."}
        retriever.answer = lambda body: {
            "results": [passage | {"id": doc} for doc in finding(20)(body)],
            "answer": answer,
        }
        return replay(graded, None, NOW).passed

    assert [passes("It is open."), passes("It is free."), passes(None)] == [True, False, False]
    assert replays.newest(ws.db, each=3)[-1].figures["metrics"]["faithfulness"] == 1


def test_each_pipeline_has_its_own_endpoint_and_baseline(ws, retriever, golden):
    one = {"endpoint": retriever.url, "file": golden}
    both = configured(ws, golden={"pipelines": {"a": one, "b": one}})
    for pipeline, found in (("a", 20), ("b", 5)):
        retriever.answer = finding(found)
        assert replay(both, pipeline, NOW).passed
    assert "20 cases" in check_replay(both.settings)
    with pytest.raises(InputError, match="has an endpoint: a, b"):
        replay(both, None, NOW)


def test_a_replay_is_given_up_when_the_daemon_stops(ws, retriever, golden):
    stopping = configured(ws, golden={"endpoint": retriever.url, "file": golden})
    stopping.stopping.set()
    with pytest.raises(StoreUnavailable):
        replay(stopping, None, NOW)
    assert replays.newest(ws.db) == []


def test_the_daemon_replays_by_itself_and_on_demand(start_daemon, retriever, golden, slack, ragmon):
    retriever.answer = finding(20)
    daemon = start_daemon(
        golden__endpoint=f"{retriever.url}?key=hush",
        golden__file=golden,
        slack__webhook_url=slack.webhook_url,
    )
    assert eventually(lambda: daemon.metric("ragmon_golden_score", metric="recall@5")) == 1
    assert daemon.http.post("/v1/replay").status_code == 200
    retriever.answer = finding(10)
    reply = daemon.http.post("/v1/replay")
    assert (reply.status_code, reply.json()["metrics"]["recall@5"]) == (409, 0.5)
    eventually(lambda: daemon.metric("ragmon_golden_passed") == 0)
    eventually(lambda: any("The golden set fails" in text for text in slack.texts()))
    assert "fell 50.0%" in ragmon("golden", "status").out
    assert "hush" not in daemon.log
