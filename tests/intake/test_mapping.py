"""Logs under a team's own names, and replay once the mapping is right."""

import json
import tomllib
from datetime import UTC, datetime

import pytest

from monitor.config.loading import load_settings
from monitor.errors import InputError
from monitor.ingest.replay import replay, replay_step
from monitor.store.traffic import rejects
from monitor.tabular.paths import FieldPath
from tests.support.workspace import configured, record, store

THEIRS = {
    "req": {"id": 42, "question": "opening hours", "user": {"org": "acme", "plan": "pro"}},
    "results": [{"id": "007", "score": 0.9, "text": "Nine to five."}, {"id": 8, "text": "Closed."}],
    "choices": [{"text": "At nine."}],
    "timing.search": 0.0125,
}
MAPPING = {
    "request_id": "req.id",
    "query": ["input", "$.req.question"],
    "answer": "choices[0].text",
    "retrieved_doc_ids": "results[].id",
    "retrieval_scores": "results[*].score",
    "retrieved_texts": "results.text",
    "retrieval_latency_ms": "timing.search",
    "latency_unit": "s",
    "tags": {"tenant": "req.user.org"},
}


def test_mapped_fields_move_and_the_rest_is_kept_once(ws):
    assert store(configured(ws, mapping=MAPPING), [THEIRS]).stored == 1
    expected = {
        "request_id": "42",
        "query": "opening hours",
        "answer": "At nine.",
        "retrieved_doc_ids": ["007", "8"],
        "retrieval_scores": [0.9, None],
        "retrieval_latency_ms": 12.5,
        "tags": {"tenant": "acme"},
        "extra": '{"req":{"user":{"plan":"pro"}}}',
    }
    assert expected.items() <= ws.db.row("FROM requests").items()
    assert ws.db.column("SELECT text FROM passage_texts ORDER BY 1") == ["Closed.", "Nine to five."]


def test_plain_records_misses_and_late_feedback_pass_through_a_mapping(ws):
    sent = [
        record(retrieval_latency_ms=7),
        THEIRS | {"results": []},
        {"req": {"id": 42}, "feedback": "down"},
        THEIRS | {"results": [{"name": "no id"}]},
        b"not json",
        b"[1]",
    ]
    assert store(configured(ws, mapping=MAPPING), sent).stored == 3
    rows = ws.db.rows("SELECT retrieved_doc_ids, retrieval_latency_ms, feedback FROM requests")
    assert {str(tuple(row.values())) for row in rows} == {
        "(['a', 'b'], 7.0, None)",
        "([], 12.5, 'down')",
    }
    reason = "retrieved_doc_ids: nothing at results[].id (mapping.retrieved_doc_ids)"
    assert reason in ws.db.column("SELECT reason FROM rejects")


def test_a_field_that_a_mapped_one_displaces_is_kept(ws):
    mapped = configured(ws, mapping={"query": "asked", "tags": {"tenant": "org"}})
    store(mapped, [record(asked="why?", org="acme", tags=["beta"])])
    extra = json.loads(ws.db.value("SELECT extra FROM requests"))
    assert extra == {"original_query": "reset my password", "original_tags": ["beta"]}


@pytest.mark.parametrize(
    ("path", "value", "found", "left"),
    [
        ("a.b.c", {"a": {"b.c": 1, "d": 0}}, 1, {"a": {"d": 0}}),
        ("a.b", {"a": '{"b": 1, "c": 2}'}, 1, {"a": {"c": 2}}),
        ("a[].id", {"a": "[{'id': 'x'}, {'id': 'y'}]"}, ["x", "y"], {}),
        ("a[].m.id", {"a": [{"m": {"id": 1}, "k": 2}, {}]}, [1, None], {"a": [{"k": 2}, {}]}),
        ("a[][0]", {"a": [["x", 0.5]]}, ["x"], {"a": [[None, 0.5]]}),
        ("a[0]", {"a": [["x", "y"]]}, ["x", "y"], {}),
        ("a[-1].t", {"a": [{"t": 1}, {"t": 2}]}, 2, {"a": [{"t": 1}, {}]}),
        ("a[5]", {"a": [1]}, None, {"a": [1]}),
        ("a.b", {"a": "text"}, None, {"a": "text"}),
    ],
)
def test_paths_find_and_remove(path, value, found, left):
    assert FieldPath.parse(path).find(value) == found
    FieldPath.parse(path).remove(value)
    assert value == left


def test_a_mapping_can_be_given_in_the_environment(monkeypatch):
    monkeypatch.setenv("RAGMON_MAPPING__RETRIEVED_DOC_IDS", "results[].id")
    monkeypatch.setenv("RAGMON_MAPPING__QUERY", '["a", "b"]')
    monkeypatch.setenv("RAGMON_MAPPING__TAGS", '{"tenant": "org"}')
    monkeypatch.setenv("RAGMON_PRIVACY__REDACT", "email, card")
    settings = load_settings()
    assert settings.mapping.retrieved_doc_ids == ("results[].id",)
    assert (settings.mapping.query, settings.mapping.tags) == (("a", "b"), {"tenant": ("org",)})
    assert settings.privacy.redact == ("email", "card")


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("MAPPING__QUERY", "a..b", "not a path"),
        ("MAPPING__TIMESTAMP_FORMAT", "dd/mm/yyyy", "strptime"),
        ("PRIVACY__PATTERNS", "(open", "not a regular expression"),
        ("PRIVACY__PATTERNS", r"\d*", "matches the empty text"),
        ("PRIVACY__DROP", "retrieved_doc_ids", "cannot be dropped"),
    ],
)
def test_a_mistake_in_the_settings_is_named(monkeypatch, name, value, cause):
    monkeypatch.setenv(f"RAGMON_{name}", value)
    with pytest.raises(InputError, match=cause):
        load_settings()


@pytest.mark.parametrize(
    "content",
    [
        '{"input": {"question": "q"}, "hits": [{"id": "007", "score": 0.5}]}\n' * 2 + "{cut\n",
        '{"query": "q", "retrieved_doc_ids": [{"id": "007", "score": 0.5}]}\n' * 2 + "{cut\n",
        "Question,hits\n" + "q,\"[{'id': '007', 'score': 0.5}]\"\n" * 2 + "a,b,c\n",
        "Question,Doc IDs,scores\n" + "q,007,0.5\n" * 2 + "a,b,c,d\n",
    ],
    ids=["json", "objects as ids", "csv of objects", "csv"],
)
def test_the_suggested_mapping_replays_the_rejects_once(load, select, ragmon, tmp_path, content):
    outcome = load(content)
    assert outcome.json["rejected"] == 3
    suggested = outcome.err[outcome.err.index("[mapping]") : outcome.err.index("Rejected")]
    assert "mapping" in tomllib.loads(suggested)
    (config := tmp_path / "fixed.toml").write_text(suggested)
    left = select("reason", "rejects ORDER BY rowid")[2:]
    for stored in (2, 0):
        replayed = ragmon("--config", config, "rejects", "replay", "--json").json
        assert replayed == {"stored": stored, "duplicates": 0, "rejected": 1}
    assert select("query, retrieved_doc_ids, top_score") == [("q", ["007"], 0.5)] * 2
    assert select("reason", "rejects") == left
    assert load(content, config=suggested).json["stored"] == 0


def test_a_replayed_record_keeps_its_time_of_arrival(ws):
    arrived = datetime(2026, 3, 2, tzinfo=UTC)
    store(ws, [THEIRS, {"input": "no results"}], arrived)
    mapped = configured(ws, mapping=MAPPING)
    replay(lambda after: replay_step(mapped, after, datetime.now(UTC)))
    assert ws.db.column("SELECT timestamp FROM requests") == [arrived]
    assert ws.db.value("SELECT reason FROM rejects").startswith("retrieved_doc_ids: nothing at")
    assert rejects.totals(ws.db) == {"http": 2}
