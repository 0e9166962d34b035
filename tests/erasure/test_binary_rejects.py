"""Rejects that were kept as Avro or Protobuf name no field."""

from io import BytesIO
from uuid import UUID

import fastavro
import pytest
from google.protobuf import type_pb2, wrappers_pb2
from hypothesis import given
from hypothesis import strategies as st

from monitor.ingest.batching import build_batch
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.store.traffic.append import append
from monitor.store.traffic.rejects import replayable
from monitor.subjects import Mentions, Term
from tests.support.leftovers import files_holding
from tests.support.review import NOW
from tests.support.workspace import record, store

FRAME = b"\0\0\0\0\x03"


def avro(kind, user, query="reset my password"):
    fields = [("query", "string"), ("user", ["null", kind]), ("answer", "string")]
    schema = {
        "type": "record",
        "name": "Log",
        "fields": [{"name": n, "type": t} for n, t in fields],
    }
    fastavro.schemaless_writer(
        out := BytesIO(), schema, {"query": query, "user": user, "answer": "x"}
    )
    return out.getvalue()


def is_found(user, payload, field="user"):
    return Mentions([[Term.of(field, str(user))]]).in_payload(payload)


@pytest.mark.parametrize("frame", [FRAME, b""], ids=["framed", "bare"])
@given(
    text=st.text(min_size=1, max_size=60), number=st.integers(-(2**63), 2**63 - 1), uuid=st.uuids()
)
def test_an_id_of_any_length_and_type_is_found(frame, text, number, uuid):
    fixed = {"type": "fixed", "name": "Id", "size": 16}
    proto = type_pb2.Field(kind=1, name=text).SerializeToString()
    for user, payload in [
        (text, avro("string", text)),
        (number, avro("long", number)),
        (uuid, avro(fixed, uuid.bytes)),
        (text, proto),
        (number or 1, wrappers_pb2.Int64Value(value=number or 1).SerializeToString()),
        (abs(number), proto + b"\x11" + abs(number).to_bytes(8, "little")),
    ]:
        assert is_found(user, frame + payload)
    assert is_found(text, frame + avro("string", text, query="my plan"), "tag:plan")


@pytest.mark.parametrize("user", ["ab", "4217"])
def test_a_short_id_inside_another_value_is_no_mention(user):
    assert not is_found(user, FRAME + avro("string", f"x{user}", query=f"about {user}"))


def test_forget_takes_the_subjects_and_those_of_their_requests(ws, erase):
    rejected = [("ab", "qx-theirs"), ("req-1", "qx-a-comment"), ("cd", "another's")]
    store(ws, [record(request_id="req-1", user_id="ab")], NOW)
    store(ws, [FRAME + avro("string", *values) for values in rejected], NOW)
    assert erase(ws, user="ab", confirmed=False).rejects == erase(ws, user="ab").rejects == 2
    assert ws.db.column("SELECT payload FROM rejects") == [FRAME + avro("string", *rejected[2])]
    assert not files_holding("qx-", ws)


def test_one_from_kafka_loses_its_bytes_and_can_still_be_replayed(ws, erase):
    values = [FRAME + avro("long", 70, "qx-theirs"), b'{"user_id": 70, "query": "qx-cut']
    payloads = Payloads("kafka", values, str, lambda n: n + 1)
    append(ws.db, build_batch(payloads, RecordParser(ws.settings), NOW))
    assert (erase(ws, user="70").rejects, erase(ws, user="70").rejects) == (2, 0)
    assert [one["place"] for one in replayable(ws.db, UUID(int=0), in_kafka=True)] == [1]
    assert not files_holding("qx-", ws)
