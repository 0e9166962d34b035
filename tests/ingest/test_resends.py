from datetime import UTC, datetime, timedelta
from uuid import uuid4

from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.store.traffic.append import Counts
from tests.support.workspace import record, store

NOON = datetime(2026, 12, 7, 12, tzinfo=UTC)


def feedback_of(ws):
    return ws.db.column("SELECT feedback FROM requests ORDER BY seq")


def test_the_same_id_and_time_is_stored_once_however_they_are_spelled(ws):
    first = record(request_id=42, timestamp=NOON)
    again = record(request_id="42", timestamp=NOON.timestamp() * 1000)
    assert store(ws, [first, again]) == Counts(stored=1, duplicates=1)
    assert store(ws, [again]) == Counts(duplicates=1)


def test_an_id_that_is_reused_at_another_time_or_in_another_pipeline_is_a_new_request(ws):
    first = record(request_id="1", timestamp=NOON)
    store(ws, [first])
    others = [first | {"timestamp": NOON + timedelta(seconds=1)}, first | {"pipeline": "search"}]
    assert store(ws, others) == Counts(stored=2)


def test_without_a_timestamp_the_same_id_counts_once_within_an_hour(ws):
    untimed = record(request_id="1")
    assert store(ws, [untimed, untimed], now=NOON) == Counts(stored=1, duplicates=1)
    assert store(ws, [untimed], now=NOON + timedelta(minutes=59)) == Counts(duplicates=1)
    assert store(ws, [untimed], now=NOON + timedelta(minutes=61)) == Counts(stored=1)


def test_equal_questions_without_ids_are_all_kept(ws):
    assert store(ws, [record(), record()]) + store(ws, [record()]) == Counts(stored=3)


@settings(max_examples=25)
@given(st.lists(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), max_size=8), max_size=4))
def test_any_resending_in_any_batches_leaves_each_request_once(ws, batches):
    pipeline = uuid4().hex
    for batch in batches:
        times = [(number, NOON + timedelta(days=day)) for number, day in batch]
        store(ws, [record(request_id=n, timestamp=at, pipeline=pipeline) for n, at in times])
    stored = ws.db.rows("SELECT request_id, timestamp FROM requests WHERE pipeline = ?", [pipeline])
    found = sorted((int(row["request_id"]), (row["timestamp"] - NOON).days) for row in stored)
    assert found == sorted({pair for batch in batches for pair in batch})


def test_feedback_finds_its_request_before_or_after_and_the_latest_wins(ws):
    store(ws, [{"request_id": 2, "feedback": "up"}])
    store(ws, [record(request_id=1, feedback="up"), record(request_id=2), record(request_id=3)])
    down = {"request_id": "1", "feedback": "Thumbs_Down"}
    assert store(ws, [down, down]) == Counts(stored=1, duplicates=1)
    assert feedback_of(ws) == ["down", "up", None]
    store(ws, [{"request_id": "1", "feedback": "up"}])
    assert feedback_of(ws) == ["up", "up", None]


def test_feedback_that_names_a_pipeline_stays_in_it(ws):
    store(ws, [record(request_id=1, pipeline="a"), record(request_id=1, pipeline="b")])
    store(ws, [{"request_id": 1, "feedback": "down", "pipeline": "b"}])
    assert feedback_of(ws) == [None, "down"]
