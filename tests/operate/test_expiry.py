"""What is left of expired requests: their counts, once, and none of their text."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from monitor.config.settings import Settings
from monitor.operate.retention import prune
from monitor.review.documents import import_documents
from monitor.store.traffic import expired, rollups
from monitor.workspace import open_workspace
from tests.support.leftovers import files_holding
from tests.support.spans import START, llm, retriever, send, span
from tests.support.workspace import configured, record, store, write_records

NOW = datetime(2026, 6, 17, 15, 30, tzinfo=UTC)
LONG_AGO = NOW - timedelta(days=60)


def keeping(ws):
    return configured(ws, retention={"days": 30})


def counted(ws):
    return sum(pipeline.requests for pipeline in rollups.pipelines(ws.db))


def test_expired_requests_are_counted_once_and_others_of_their_time_still_count(ws):
    old = [record(request_id=n, timestamp=LONG_AGO + timedelta(minutes=n)) for n in range(3)]
    store(ws, old, NOW)
    prune(keeping(ws), NOW)
    assert store(ws, old, NOW).duplicates == 3
    others = [old[0] | {"request_id": "unseen"}, old[0] | {"pipeline": "another"}]
    assert store(ws, others, NOW).stored == 2
    assert counted(ws) == 5


def test_a_file_without_times_and_the_archive_are_known_again(ragmon, tmp_path, data_dir):
    path = write_records(tmp_path / "logs.jsonl", [record(), record(request_id="named")])
    ragmon("ingest", path)
    retention = {"days": 30, "archive_dir": tmp_path / "archive"}
    with open_workspace(Settings(data_dir=data_dir, retention=retention)) as own:
        send(own, [span(1, attributes=retriever())])
        assert prune(own, datetime.now(UTC) + timedelta(days=60)).requests == 3
    loaded = ragmon("ingest", path, *(tmp_path / "archive").iterdir(), "--json").json
    assert (loaded["stored"], loaded["duplicates"]) == (0, 5)


def test_past_the_limit_the_oldest_times_are_known_as_a_whole(ws, monkeypatch):
    monkeypatch.setattr(expired, "MOST_KEYS", 2)
    times = [LONG_AGO + timedelta(days=n // 2) for n in range(4)]
    old = [record(request_id=n, timestamp=at) for n, at in enumerate(times)]
    store(ws, old, NOW)
    prune(keeping(ws), NOW)
    assert ws.db.value("SELECT count(*) FROM expired_requests") == 3
    assert store(ws, old, NOW).stored == 0
    assert store(ws, [old[-1] | {"request_id": "unseen"}], NOW).stored == 1


def test_no_byte_of_an_expired_request_or_of_its_passages_is_left(ws):
    def nightly(at, text):
        return record(timestamp=at, retrieved_doc_ids=[f"{text}-id"], retrieved_texts=[text])

    corpus = [{"id": "idle", "text": "imported"}]
    import_documents(ws, json.dumps(corpus).encode(), "corpus.json", LONG_AGO, pipeline="default")
    by_id_only = record(timestamp=NOW, retrieved_doc_ids=["logged once-id"])
    gone = nightly(LONG_AGO, "qx-text") | {"query": "qx-question"}
    store(ws, [gone, nightly(LONG_AGO, "logged once"), nightly(NOW, "current"), by_id_only], NOW)
    store(ws, [b"qx-reject"], LONG_AGO)
    send(ws, [span(1, attributes=llm("qx-span"))], now=START)
    secrets = ("qx-text", "qx-question", "qx-reject", "qx-span")
    assert all(files_holding(secret, ws) for secret in secrets)

    prune(keeping(ws), NOW)

    assert not files_holding("qx-", ws)
    kept = ws.db.column("SELECT text FROM passages JOIN passage_texts USING (text_hash)")
    assert sorted(kept) == ["current", "imported", "logged once"]
    assert ws.db.value("SELECT count(*) FROM passages") == 3


@pytest.mark.embedded_only
def test_a_store_that_was_set_aside_expires_as_a_whole(ws):
    (aside := ws.settings.data_dir / "replaced-1.duckdb").touch()
    for days, left in ((29, [aside]), (32, [])):
        prune(keeping(ws), datetime.now(UTC) + timedelta(days=days))
        assert ws.db.set_aside() == left


def test_what_the_released_version_pruned_and_imported(released, ragmon, tmp_path, data_dir):
    old = record(
        request_id="old", timestamp="2020-01-01T00:00:00Z", retrieved_texts=["qx-a", "qx-b"]
    )
    path = write_records(
        tmp_path / "logs.jsonl", [old, record(retrieved_doc_ids=[], timestamp=datetime.now(UTC))]
    )
    corpus = write_records(tmp_path / "corpus.jsonl", [{"id": "idle", "text": "imported"}])
    released("ingest", path)
    released("docs", "import", corpus, "--pipeline", "default")
    released("prune", retention__days=30)
    assert files_holding("qx-", data_dir)

    assert ragmon("ingest", path, "--json").json["stored"] == 0
    (config := tmp_path / "ragmon.toml").write_text("[retention]\ndays = 30")
    assert ragmon("--config", config, "prune", "--json").json["texts"] == 2
    assert not files_holding("qx-", data_dir)
    assert ragmon("sql", "SELECT text FROM passage_texts", "--json").json == [{"text": "imported"}]
