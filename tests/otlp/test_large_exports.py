"""An export is decoded and stored in bounded parts. benchmarks.otlp_memory has the full sizes."""

import gzip
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from benchmarks.measuring import memory_mib
from benchmarks.otlp_memory import Protobuf
from monitor.config.settings import Settings
from monitor.errors import InputError, TooLarge
from monitor.ingest import mapped_body
from monitor.ingest.otlp import assembly, reading, storing, wire_json, wire_protobuf, wire_span
from monitor.ingest.otlp.reading import read_in_parts
from monitor.ingest.otlp.wire import decode
from monitor.limits import MIB
from monitor.store.traffic import spans as stored_spans
from tests.support.spans import as_json, as_protobuf, llm, retriever, send, span

both = pytest.mark.parametrize("encode", [as_protobuf, as_json])
TEXT = st.text('a"\\{[,]}\n é😀', max_size=8)
VALUES = st.recursive(
    TEXT | st.integers(-(2**63), 2**63 - 1) | st.floats(-9, 9) | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
ATTRIBUTES = st.dictionaries(TEXT, VALUES, max_size=4)


def decoded(body, whole_bytes):
    with pytest.MonkeyPatch.context() as patch:
        for module in (wire_json, wire_protobuf):
            patch.setattr(module, "WHOLE_BYTES", whole_bytes)
        return [replace(one, size=0) for one in decode(body)]


@settings(max_examples=60)
@given(st.lists(ATTRIBUTES, min_size=1, max_size=4), ATTRIBUTES, st.integers(40, 700))
def test_spans_are_the_same_in_any_encoding_and_however_they_are_cut(each, resource, whole_bytes):
    more = {"status": {"message": "é}", "code": 2}, "flags": 0x300, "droppedAttributesCount": 300}
    spans = [span(n, 9, attributes=one, **more) for n, one in enumerate(each, 1)]
    expected = decoded(as_protobuf(spans, resource), MIB)
    assert [(one.attributes, one.resource) for one in expected] == [(one, resource) for one in each]
    export = json.loads(as_json(spans, resource))
    # With the resource after its spans.
    export["resourceSpans"] = [dict(reversed(export["resourceSpans"][0].items()))]
    reordered = json.dumps(export, indent=1, ensure_ascii=False).encode()
    for body in (as_protobuf(spans, resource), as_json(spans, resource), reordered):
        assert decoded(body, whole_bytes) == expected


@both
def test_an_export_that_is_cut_anywhere_is_refused(encode):
    body = encode([span(n, attributes={"k": ["é", {"a": 1}]}) for n in (1, 2)], {"r": 1})
    for length in range(1, len(body)):
        with pytest.raises(InputError):
            decoded(body[:length], 40 if length % 2 else 4000)


@both
def test_a_huge_value_costs_a_span_only_that_value(ws, encode, monkeypatch):
    monkeypatch.setattr(wire_span, "MAX_RECORD_BYTES", MIB)
    huge = "x" * MIB
    spans = [
        span(2, 1, attributes={"output.value": huge} | retriever()),
        span(3, 1, (10, 20), {"input.value": huge} | llm("A cat.")),
        span(2, attributes=retriever(huge), trace=2),
    ]
    assert send(ws, spans, encode=encode) == ["the span's question and documents are over 8 MiB"]
    assert ws.db.rows("SELECT retrieved_doc_ids AS ids, answer FROM requests") == [
        {"ids": ["a", "b"], "answer": "A cat."}
    ]


@both
def test_a_span_with_too_many_attributes_costs_only_itself(ws, encode, monkeypatch):
    monkeypatch.setattr(wire_span, "MOST_ATTRIBUTES", 300)
    wide = span(1, attributes=retriever() | {str(n): "x" * 1000 for n in range(300)})
    reasons = send(ws, [wide, span(1, attributes=retriever(), trace=2)], encode=encode)
    assert reasons == ["Some spans have over 100,000 attributes."]
    assert ws.db.value("SELECT count(*) FROM requests") == 1


@both
def test_too_many_spans_are_refused_before_the_first_is_read(encode, monkeypatch):
    for module in (wire_span, wire_json, wire_protobuf):
        monkeypatch.setattr(module, "MAX_BODY_RECORDS", 3)
    assert len(list(decode(encode([span(1)] * 3)))) == 3
    with pytest.raises(TooLarge, match="over 3 spans"):
        next(decode(encode([span(1)] * 4)))


def test_parts_and_groups_give_the_requests_that_one_commit_would(ws, monkeypatch):
    def requests_after(first_trace):
        traces = range(first_trace, first_trace + 3)
        steps = [(2, 1, (0, 5), retriever()), (4, 1, (0, 6), retriever("too"))]
        steps += [(3, 1, (10, 20), llm("Yes.")), (1, None, (0, 30), {"ragmon.tags.a": "b"})]
        assert not send(ws, [span(*step, trace=trace) for step in steps for trace in traces])
        columns = "query, answer, tags, total_latency_ms"
        return ws.db.rows(f"SELECT {columns} FROM requests ORDER BY query")

    whole = requests_after(1)
    monkeypatch.setattr(reading, "_PART_WEIGHT", 3000)
    monkeypatch.setattr(storing, "_MOST_WEIGHT", 1)
    monkeypatch.setattr(stored_spans, "_MOST_WEIGHT", 2000)
    assert requests_after(11) == [whole[0]] * 6 + [whole[-1]] * 6
    assert (whole[0]["answer"], whole[0]["tags"]) == ("Yes.", {"a": "b"})


def test_small_spans_that_expand_are_read_in_small_parts_and_not_without_end(monkeypatch):
    monkeypatch.setattr(reading, "_MOST_WEIGHT", 20 * MIB)
    far = retriever() | {"retrieval.documents.9999.document.id": "z"}
    body = as_json([span(1, attributes=far, trace=trace) for trace in range(1, 101)])
    parts = list(read_in_parts(body, "a test", Settings()))
    assert [len(part.arrivals) for part in parts] == [7] * 5 + [0]
    assert parts[-1].refused.total() == 65


def test_one_answer_is_not_copied_to_retrievers_without_end(ws, monkeypatch):
    monkeypatch.setattr(assembly, "_MOST_WEIGHT", 25_000)
    searches = [span(n, 1, attributes=retriever()) for n in range(3, 23)]
    send(ws, [*searches, span(2, 1, (10, 20), llm("x" * 10_000))])
    assert ws.db.row("SELECT count(*) AS n, count(answer) AS answered FROM requests") == {
        "n": 20,
        "answered": 3,
    }


def test_json_inside_a_value_cannot_take_a_multiple_of_its_size():
    body = as_json([span(1, attributes=retriever(metadata="[" + "{}," * 500_000 + "0]"))])
    tracemalloc.start()
    try:
        [part] = read_in_parts(body, "a test", Settings())
        assert tracemalloc.get_traced_memory()[1] < 5 * len(body)
    finally:
        tracemalloc.stop()
    assert part.arrivals[0].retrieval["retrieved_doc_ids"] == ["a", "b"]


@both
def test_a_body_that_is_given_back_as_it_is_read_loses_nothing(encode):
    sizes = [900_000, 10, 200_000, 3_000_000, 10, 100_000] * 2
    body = encode([span(1, attributes={"k": "é" * (size // 2)}) for size in sizes], {"r": 1})
    mapped = mapped_body.mapped(body)
    assert list(decode(mapped)) == list(decode(body))
    assert mapped[:MIB] == bytes(MIB)


def test_the_daemon_takes_64_mib_of_tiny_attributes_in_under_400_mib(start_daemon):
    form, daemon = Protobuf(), start_daemon()
    pair = form.field(9, form.pair("some.key", form.text("12345678")))
    wide = form.field(2, form.span(1, 1, 0, [])[2:] + pair * (63 * MIB // len(pair)))
    reply = daemon.http.post("/v1/traces", content=gzip.compress(form.export([wide], []), 1))
    assert (reply.status_code, b"100,000 attributes" in reply.content) == (200, True)
    assert memory_mib(daemon.process, "VmHWM") < 400
