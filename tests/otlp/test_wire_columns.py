"""Spans that are decoded together come out as the library decodes each one."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.otlp_memory import Protobuf
from monitor.ingest.otlp import wire_columns, wire_protobuf
from monitor.ingest.otlp.wire import decode
from tests.otlp.test_large_exports import TEXT, VALUES
from tests.support.spans import as_protobuf, retriever, span

FORM = Protobuf()
LONG = st.sampled_from([126, 128, 16_380, 16_384]).map("x".__mul__)
SPANS = st.builds(
    lambda attributes, more: span(1, 9, attributes=attributes, **more),
    st.dictionaries(TEXT | LONG, VALUES | LONG, max_size=4),
    st.sampled_from([{}, {"flags": 0x300, "status": {"code": 2}, "droppedAttributesCount": 2**30}]),
)


def written(one):
    export = ExportTraceServiceRequest.FromString(as_protobuf([one]))
    return export.resource_spans[0].scope_spans[0].spans[0].SerializeToString()


def decoded(spans, fewest):
    with pytest.MonkeyPatch.context() as patch:
        for module in (wire_columns, wire_protobuf):
            patch.setattr(module, "FEWEST_SPANS", fewest)
        return repr(list(decode(FORM.export([FORM.field(2, one) for one in spans], []))))


@settings(max_examples=150)
@given(st.lists(SPANS, min_size=2, max_size=4), st.integers(1, 2), st.data())
def test_spans_are_the_same_together_and_alone_even_if_damaged(each, fewest, data):
    spans = list(map(written, each))
    assert decoded(spans, fewest) == decoded(spans, 99)
    # Two messages in a row are one, with other fields between its attributes.
    damaged = bytearray(spans[-1] + spans[0] * data.draw(st.booleans()))
    for _ in range(data.draw(st.integers(0, 2))):
        place = data.draw(st.integers(0, min(len(damaged) - 1, 120)))
        damaged[place] = data.draw(
            st.sampled_from(b"\x00\x0a\x12\x21\x4a\x85") | st.integers(0, 255)
        )
    spans.append(bytes(damaged))
    assert decoded(spans, fewest) == decoded(spans, 99)


def test_the_library_decodes_no_attribute_of_a_batch_of_usual_spans(monkeypatch):
    sent = [retriever(f"é{n}", top_k=n) for n in range(wire_columns.FEWEST_SPANS)]
    body = as_protobuf([span(1, attributes=one, flags=0x100) for one in sent])
    monkeypatch.setattr(wire_protobuf, "_attributes", lambda pairs: {})
    assert [one.attributes for one in decode(body)] == sent
