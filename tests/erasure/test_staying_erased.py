"""Erased data that is sent again is left out, and what comes later is stored."""

from datetime import timedelta

from monitor.erasure.forgetting import finish
from monitor.ingest import loading
from monitor.ingest.replay import replay, replay_step
from monitor.store.traffic import rollups
from tests.erasure.conftest import LATER
from tests.support.daemon import eventually
from tests.support.leftovers import files_holding, tables_holding
from tests.support.review import NOW
from tests.support.spans import START, llm, retriever, send, span
from tests.support.workspace import configured, encoded, record, store, write_records

SECRET = {"user_id": "ann", "query": "qx-question", "retrieved_texts": ["qx-text", None]}
AFTER = LATER + timedelta(days=1)


def test_a_file_that_is_loaded_again_brings_nothing_back(ragmon, tmp_path, data_dir, monkeypatch):
    # So that batches are cut between a request and its passages.
    monkeypatch.setattr(loading, "BATCH_ROWS", 3)
    monkeypatch.setattr(loading, "_ENOUGH_BYTES", 0)
    records = [
        record(query="another's"),
        record(**SECRET),
        record(request_id="qx-1", **SECRET),
        record(request_id="qx-2", timestamp="2020-01-01T00:00:00Z", **SECRET),
        record(request_id="qx-3", timestamp="2090-01-01T00:00:00Z", **SECRET),
        {"request_id": "qx-2", "feedback": "down"},
        b'{"user_id": "ann", "query": "qx-cut',
    ]
    path = write_records(tmp_path / "logs.jsonl", records)
    ragmon("ingest", path)
    assert files_holding("qx-", data_dir)
    assert ragmon("forget", "--user", "ann", "--yes", "--json").json["requests"] == 4

    assert ragmon("ingest", path, "--json").json == {"stored": 0, "duplicates": 6, "rejected": 1}
    # In another order no record has its old place, and one with no id or time would be new.
    write_records(path, records[:1:-1])
    assert ragmon("ingest", path, "--json").json["stored"] == 0
    assert not files_holding("qx-", data_dir)
    for table in ("requests", "passage_texts", "rejects", "late_feedback"):
        assert "qx-" not in ragmon("sql", f"FROM {table}", "--json").out


def test_files_that_share_a_batch_lose_only_what_was_erased(ragmon, tmp_path):
    theirs = write_records(tmp_path / "theirs.jsonl", [record(**SECRET)])
    others = write_records(tmp_path / "others.jsonl", [record(query="another's")])
    ragmon("ingest", theirs)
    ragmon("forget", "--user", "ann", "--yes")
    ragmon("ingest", theirs, others)
    assert ragmon("sql", "SELECT query FROM requests", "--json").json == [{"query": "another's"}]


def test_what_was_on_its_way_is_left_out_and_later_requests_are_stored(ws, erase):
    erase(ws, user="ann")
    delayed, later = (record(timestamp=at, **SECRET) for at in (NOW, AFTER))
    assert store(ws, [delayed, record(timestamp=NOW)], AFTER).stored == 1
    assert tables_holding(ws, "qx-") == set()
    assert (
        store(ws, [later, record(**SECRET), record(request_id="new", **SECRET)], AFTER).stored == 3
    )
    finish(ws, AFTER)
    assert ws.db.value("SELECT count(*) FROM requests") == 4


def test_a_reject_cannot_be_replayed_or_posted_back(ws, erase):
    reject = {"login": "ann", "question": "qx-question", "retrieved_doc_ids": []}
    store(ws, [reject], NOW)
    erase(ws, user="ann")
    assert store(ws, [reject], AFTER).rejected == 1
    mapped = configured(ws, mapping={"query": "question"})
    assert replay(lambda after: replay_step(mapped, after, AFTER)).counts.stored == 0
    assert tables_holding(ws, "qx-") == set()


def test_live_traffic_runs_no_more_statements_than_before_an_erasure(ws, erase, monkeypatch):
    def statements(at):
        store(ws, [record(timestamp=at)], at)
        with monkeypatch.context() as patch:
            run, original = [], ws.db._statement
            patch.setattr(ws.db, "_statement", lambda tables: run.append(1) or original(tables))
            store(ws, [record(request_id="r", timestamp=at, user_id="ann")], at)
        return len(run)

    before = statements(NOW)
    store(ws, [record(timestamp="2090-01-01T00:00:00Z", user_id="ann")], NOW)
    erase(ws, user="ann")
    assert statements(AFTER) == before


ROOT = span(1, ms=(0, 30), attributes={"user.id": "ann", "session.id": "s1"})
RETRIEVER = span(2, 1, attributes=retriever("qx-question"))
ANSWER = span(3, 1, ms=(10, 20), attributes=llm("qx-answer"))
ANOTHERS = span(1, attributes=retriever("another's"), trace=2)


def test_a_trace_that_is_sent_again_in_any_order_brings_nothing_back(ws, erase):
    send(ws, [ROOT, RETRIEVER, ANSWER, ANOTHERS])
    assert erase(ws, session="s1").requests == 1
    for one in (ANSWER, RETRIEVER, ROOT):
        send(ws, [one], now=AFTER)
        assert tables_holding(ws, "qx-") == tables_holding(ws, "'ann'") == set()
    assert ws.db.value("SELECT count(*) FROM spans") == 1


def test_a_trace_whose_user_is_named_only_after_the_erasure_is_erased_then(ws, erase):
    send(ws, [RETRIEVER, ANSWER, ANOTHERS])
    assert erase(ws, user="ann", now=START + timedelta(seconds=1)).requests == 0
    send(ws, [ROOT], now=START + timedelta(seconds=2))
    assert finish(ws, AFTER).requests == 1
    assert not files_holding("qx-", ws)
    assert ws.db.column("SELECT query FROM requests") == ["another's"]


def test_a_late_span_of_another_trace_leaves_the_counts(ws, erase):
    send(ws, [ROOT, RETRIEVER, ANOTHERS])
    erase(ws, user="ann")
    send(ws, [span(3, 1, ms=(10, 20), attributes=llm("An answer"), trace=2)])
    assert rollups.pipelines(ws.db)[0].requests == 2


def test_a_kafka_replay_brings_nothing_back(broker, start_daemon, ragmon, data_dir):
    records = [record(**SECRET), b"ann qx-rubbish", record(query="another's")]
    first, copy = broker.create_topic(), broker.create_topic()
    for topic in (first, copy):
        broker.send(topic, list(map(encoded, records)))

    def read(topic, requests):
        daemon = start_daemon(kafka__bootstrap_servers=broker.servers, kafka__topic=topic)
        eventually(lambda: len(ragmon("sql", "FROM requests", "--json").json) == requests)
        return daemon

    daemon = read(first, 2)
    assert files_holding("qx-", data_dir)
    assert ragmon("forget", "--user", "ann", "--yes", "--json").json["rejects"] == 1
    daemon.stop()
    # From a mirror, where no record has the offset or the id that it had.
    read(copy, 2)
    assert ragmon("sql", "SELECT DISTINCT query FROM requests", "--json").json == [
        {"query": "another's"}
    ]
    assert not files_holding("qx-", data_dir)
