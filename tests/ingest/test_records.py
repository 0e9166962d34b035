import json
import math
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.limits import MAX_RECORD_BYTES, MAX_RESULTS
from monitor.records import LogRecord
from monitor.store.traffic import rollups
from monitor.store.traffic.append import Counts
from tests.support.workspace import record, store

INSTANT = datetime(2026, 12, 7, 9, 30, 15, 250_000, tzinfo=UTC)


def only_request(ws):
    (row,) = ws.db.rows("FROM requests")
    return row


def test_every_field_of_the_record_has_a_column(ws):
    stored = set(ws.db.arrow("FROM requests").column_names)
    assert set(LogRecord.model_fields) - stored == {"retrieved_texts"}


def test_a_minimal_record_gets_an_id_a_time_and_the_default_pipeline_and_nothing_else(ws):
    store(ws, [record()], now=INSTANT)
    row = only_request(ws)
    known = {name for name, value in row.items() if value is not None}
    given_by_ragmon = {"seq", "request_id", "timestamp", "received_at", "pipeline"}
    assert known == given_by_ragmon | {"query", "retrieved_doc_ids"}
    assert (row["timestamp"], row["pipeline"]) == (INSTANT, "default")


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-12-07T09:30:15.25Z",
        "2026-12-07t09:30:15.250z",
        "2026-12-07 09:30:15.250",
        "2026-12-07 09:30:15,250",
        "2026-12-07 09:30:15.25 UTC",
        " 2026-12-07T09:30:15.25Z ",
        "2026-12-07T15:00:15.25+05:30",
        "2026-12-07 04:30:15.25-05",
        "2026-12-07 04:30:15.25 -0500",
        "2026-12-07T09:30:15.250000000Z",
        "20261207T093015.25Z",
        1796635815.25,
        "1796635815.25",
        1796635815250,
        "1796635815250",
        1796635815250000,
        1796635815250000000,
        "1796635815250000000",
    ],
)
def test_each_spelling_of_a_time_gives_the_same_instant(ws, spelling):
    store(ws, [record(timestamp=spelling)])
    assert only_request(ws)["timestamp"] == INSTANT


@given(
    st.datetimes(datetime(2000, 1, 2), datetime(2099, 12, 30), timezones=st.just(UTC)),  # noqa: DTZ001
    st.integers(-14 * 60, 14 * 60),
)
def test_any_instant_survives_every_unit_and_offset(instant, offset_minutes):
    instant = instant.replace(microsecond=instant.microsecond // 1000 * 1000)
    millis = (instant - datetime.fromtimestamp(0, UTC)) // timedelta(milliseconds=1)
    local = instant.astimezone(timezone(timedelta(minutes=offset_minutes))).isoformat()
    for spelling in (millis / 1000, millis, millis * 10**3, millis * 10**6, local):
        read = LogRecord.model_validate_json(json.dumps(record(timestamp=spelling)))
        assert read.timestamp == instant, spelling


def test_ids_are_strings_and_keep_every_digit(ws):
    ids = [42, "42", "007", 123456789012345678, 42.0, None]
    store(ws, [record(request_id=9007199254740993, retrieved_doc_ids=ids, reranked_doc_ids=[7])])
    row = only_request(ws)
    assert row["retrieved_doc_ids"] == ["42", "42", "007", "123456789012345678", "42", None]
    assert (row["request_id"], row["reranked_doc_ids"]) == ("9007199254740993", ["7"])


def test_faiss_padding_is_not_a_passage(ws):
    padded = record(retrieved_doc_ids=[3, -1, -1], retrieval_scores=[0.2, 3.4e38, 3.4e38])
    store(ws, [padded | {"reranked_doc_ids": [3, "-1"]}, record(retrieved_doc_ids=[-1, -1])])
    first, second = ws.db.rows("FROM requests ORDER BY seq")
    assert (first["retrieved_doc_ids"], first["retrieval_scores"]) == (["3"], [0.2])
    assert first["reranked_doc_ids"] == ["3"]
    assert second["retrieved_doc_ids"] == []


def test_scores_that_are_not_numbers_are_missing_and_counted_and_others_are_not_clamped(ws):
    scores = [math.nan, math.inf, None, -math.inf, "NaN", 23.5, -2]
    store(ws, [record(retrieved_doc_ids=list("abcdefg"), retrieval_scores=scores)])
    row = only_request(ws)
    assert row["retrieval_scores"] == [None, None, None, None, None, 23.5, -2]
    assert row["top_score"] is None
    assert rollups.pipelines(ws.db)[0].missing_scores == 5


def test_a_latency_that_was_not_measured_is_missing(ws):
    latencies = {"retrieval_latency_ms": -1, "generation_latency_ms": "", "total_latency_ms": "12"}
    store(ws, [record(**latencies)])
    assert [only_request(ws)[name] for name in latencies] == [None, None, 12]


def test_tags_become_strings_and_unknown_fields_are_kept(ws):
    tags = {"tenant": 7, "beta": True, "gone": None, "roles": ["a"]}
    store(ws, [record(tags=tags, user={"plan": "pro", "odd": math.nan}, position="mine")])
    row = only_request(ws)
    assert row["tags"] == {"tenant": "7", "beta": "true", "roles": '["a"]'}
    assert json.loads(row["extra"]) == {"user": {"plan": "pro", "odd": None}, "position": "mine"}


def test_a_nul_or_a_byte_order_mark_costs_nothing(ws):
    counts = store(ws, [record(query="a\0b"), b"\xef\xbb\xbf" + json.dumps(record()).encode()])
    assert counts == Counts(stored=2)
    assert ws.db.value("SELECT query FROM requests ORDER BY seq") == "a\0b"


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"query": "cut off', "Invalid JSON"),
        (b"\xff\xfe\x00", "Invalid JSON"),
        (b'{"query": "caf\xe9", "retrieved_doc_ids": []}', "Invalid JSON"),
        (b"[1, 2]", "object"),
        (b"null", "object"),
        ({"retrieved_doc_ids": []}, "query"),
        (record(query=None), "query"),
        (record(retrieved_doc_ids="a,b"), "retrieved_doc_ids"),
        (record(retrieved_doc_ids=[True]), "retrieved_doc_ids"),
        (record(retrieved_doc_ids=[1.2345678901234568e17]), "retrieved_doc_ids"),
        (record(retrieved_doc_ids=["a"] * (MAX_RESULTS + 1)), "10,000"),
        (record(retrieval_scores=[0.5]), "1 values for 2"),
        (record(retrieval_scores=["high", "low"]), "retrieval_scores"),
        (record(retrieved_texts=["a", "b", "c"]), "3 values for 2"),
        (record(timestamp="9999-12-31T00:00:00Z"), "timestamp"),
        (record(timestamp=253402300799), "timestamp"),
        (record(timestamp=0), "timestamp"),
        (record(timestamp=10**40), "timestamp"),
        (record(timestamp=math.nan), "timestamp"),
        (record(timestamp="01/02/2026"), "timestamp"),
        (record(feedback="meh"), "feedback"),
        ({"request_id": "a", "feedback": "meh"}, '"up" or "down"'),
        (b'{"query": "a", "retrieved_doc_ids": [], "x": ' + b"[" * 5000 + b"]" * 5000, "recursion"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_kept_with_its_reason_and_costs_no_other(ws, bad, cause):
    assert store(ws, [record(), bad, record()]) == Counts(stored=2, rejected=1)
    (reject,) = ws.db.rows("FROM rejects")
    assert cause in reject["reason"]
    assert reject["origin"] == "record 2"
    assert reject["payload"] == (bad if isinstance(bad, bytes) else json.dumps(bad).encode())


def test_an_oversized_record_is_refused_and_only_its_start_is_kept(ws):
    assert store(ws, [record(answer="x" * MAX_RECORD_BYTES), record()]) == Counts(1, 0, 1)
    reject = ws.db.row("FROM rejects")
    assert "8 MiB" in reject["reason"]
    assert len(reject["payload"]) == 64 * 1024


any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)
any_fields = st.dictionaries(st.sampled_from([*LogRecord.model_fields, "x"]), any_json, max_size=2)


@settings(max_examples=40)
@given(st.lists(any_fields.map(lambda fields: record(**fields)) | st.binary(), max_size=40))
def test_whatever_arrives_is_accounted_for_and_can_be_rolled_up(ws, records):
    counts = store(ws, records)
    rollups.roll_up(ws.db)
    assert counts.stored + counts.duplicates + counts.rejected == len(records)
    rolled_up = sum(pipeline.requests for pipeline in rollups.pipelines(ws.db))
    assert rolled_up == ws.db.value("SELECT count(*) FROM requests")
