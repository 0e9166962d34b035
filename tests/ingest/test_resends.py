import random
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.ingest.batching import build_batch
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.store.traffic import stored_hashes
from monitor.store.traffic.append import Counts, append
from monitor.store.traffic.stored_hashes import EVER, Stretch, stretches_with
from tests.support.workspace import encoded, record, store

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


@pytest.fixture
def short_stretches(monkeypatch):
    limits = {"MOST_UNREAD": 2, "BATCH_ROWS": 4, "_READ_AT_ONCE": 16}
    limits |= {"_MOST_IN_MEMORY": 8, "_MOST_MERGED": 32, "_SEARCHES_FIRST": 0}
    for name, value in limits.items():
        monkeypatch.setattr(stored_hashes, name, value)


def from_a_file(ws, ids_by_place, now):
    places, records = list(ids_by_place), [record(request_id=n) for n in ids_by_place.values()]
    payloads = Payloads("file", list(map(encoded, records)), str, places.__getitem__)
    return append(ws.db, build_batch(payloads, RecordParser(ws.settings), now))


def test_resends_without_timestamps_are_found_in_any_stretch_of_the_store(ws, short_stretches):
    chance, now, stored = random.Random(0), NOON, []
    places = [chance.getrandbits(64) for _ in range(300)]
    for _ in range(30):
        now += timedelta(minutes=chance.choice([1, 5, 50, -40]))
        sent = dict(zip(chance.sample(places, 8), chance.sample(range(60), 8), strict=True))
        near = {number for _, number, at in stored if abs(at - now) <= timedelta(hours=1)}
        read = {place for place, _, _ in stored}
        resent = [place in read or number in near for place, number in sent.items()]
        assert from_a_file(ws, sent, now).duplicate_positions == np.flatnonzero(resent).tolist()
        stored += [(*one, now) for one, old in zip(sent.items(), resent, strict=True) if not old]
    assert 100 < len(stored) < 200


def test_only_the_stretch_that_has_a_hash_is_searched(ws, short_stretches):
    from_a_file(ws, {n << 32: n for n in range(1, 97)}, NOON)

    def searched(*numbers):
        return stretches_with(ws.db, "place", np.array(numbers, np.uint64) << 32, EVER, 96)

    assert searched(0, 97, 500) == []
    assert searched(41, 44, 500) == [Stretch(40, 44)]
    assert searched(1, 96) == [Stretch(0, 96)]


@pytest.mark.parametrize("fields", [{}, {"timestamp": NOON}])
def test_requests_that_were_rolled_back_hide_no_resend(ws, short_stretches, fields):
    def send(numbers):
        return store(ws, [record(request_id=n, **fields) for n in numbers], now=NOON)

    with pytest.raises(InterruptedError), ws.db.transaction():
        send(range(10)), send(range(10, 20))
        raise InterruptedError
    assert send(range(5, 35)) == Counts(stored=30)
    assert send(range(10)) == Counts(stored=5, duplicates=5)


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
