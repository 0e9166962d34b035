"""What surrounds the spans: compression, a malformed neighbour, and OTLP's other signals."""

import gzip
import json
import random
import re
import tracemalloc
import zlib
from functools import partial
from pathlib import Path

import cramjam
import lz4.frame
import pytest
import yaml
import zstandard
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from monitor.errors import InputError
from monitor.ingest.compression import OverLimit, decompressed
from monitor.ingest.otlp.reading import read_in_parts
from monitor.ingest.otlp.signals import signal_of
from monitor.ingest.otlp.storing import store_spans
from monitor.ingest.otlp.wire import decode
from monitor.ingest.otlp.wire_span import WHOLE_BYTES, Malformed
from tests.support.otlp_logs import otlp_logs
from tests.support.spans import PROTOBUF, START, as_json, as_protobuf, retriever, span
from tests.support.workspace import encoded, record

JSON = {"content-type": "application/json"}
COMPRESSIONS = [
    ("gzip", gzip.compress),
    ("zlib", zlib.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("zstd", zstandard.ZstdCompressor(write_content_size=False).compress),
    ("lz4", lz4.frame.compress),
    ("snappy", lambda data: bytes(cramjam.snappy.compress_raw(data))),
    ("snappy", lambda data: bytes(cramjam.snappy.compress(data))),
    ("x-snappy-framed", lambda data: bytes(cramjam.snappy.compress(data))),
]


@pytest.mark.parametrize(("encoding", "compress"), COMPRESSIONS)
def test_decompression_is_exact_bounded_and_notices_damage(encoding, compress):
    data = random.Random(1).randbytes(700_000)
    packed = compress(data)
    assert decompressed(packed, encoding, len(data)) == data
    with pytest.raises(OverLimit):
        decompressed(packed, encoding, len(data) - 1)
    for damaged in (packed[:-9], b"\x05not compressed"):
        with pytest.raises(InputError, match=f"damaged {encoding}"):
            decompressed(damaged, encoding, len(data))
    expands = compress(bytes(32 * 2**20))
    tracemalloc.start()
    try:
        with pytest.raises(OverLimit):
            decompressed(expands, encoding, 2**20)
        assert tracemalloc.get_traced_memory()[1] < 8 * 2**20
    finally:
        tracemalloc.stop()


def test_the_daemon_takes_compressed_traces_and_turns_logs_away(start_daemon, ragmon):
    daemon = start_daemon()

    def post(path, body, headers):
        return daemon.http.post(path, content=body, headers=headers)

    logs = otlp_logs()
    for trace, (encoding, compress) in enumerate(COMPRESSIONS, 1):
        headers = PROTOBUF | {"content-encoding": encoding}
        body = as_protobuf([span(1, attributes=retriever(), trace=trace)])
        assert post("/v1/traces", compress(body), headers).status_code == 200
        reply = post("/v1/logs", compress(logs.SerializeToString()), headers)
        assert reply.status_code == 400
        assert "These are OTLP logs" in Status.FromString(reply.content).message
    for path in ("/v1/logs", "/v1/traces"):
        for indent in (None, 2):
            reply = post(path, MessageToJson(logs, indent=indent), JSON)
            assert (reply.status_code, reply.json()["message"][:19]) == (400, "These are OTLP logs")
        assert post(path, logs.SerializeToString(), {}).status_code == 400
        assert post(path, logs.SerializeToString()[:-5], PROTOBUF).status_code == 400
    assert "/v1/traces" in post("/v1/logs", as_json([span(1)]), JSON).json()["message"]
    assert "zstd" in post("/v1/traces", b"x", JSON | {"content-encoding": "br"}).json()["message"]

    two = [span(1, attributes=retriever(q), trace=n) for n, q in enumerate(["good", "é"], 50)]
    reply = post("/v1/traces", as_protobuf(two).replace("é".encode(), b"\xc3("), PROTOBUF)
    assert ExportTraceServiceResponse.FromString(reply.content).partial_success.rejected_spans == 1
    counts = "SELECT count(*) AS n, (SELECT count(*) FROM rejects) AS rejects FROM requests"
    assert ragmon("sql", counts, "--json").json == [{"n": len(COMPRESSIONS) + 1, "rejects": 0}]


def test_signals_are_told_from_each_other_and_from_log_records():
    assert signal_of(otlp_logs(timed=False).SerializeToString()) == "logs"
    assert signal_of(as_protobuf([span(1)])) == signal_of(as_json([span(1)])) == "traces"
    for length in range(200):
        line = encoded(record(query="q" * length)) + b"\n"
        assert {signal_of(b"\n" * blanks + line * 3) for blanks in range(14)} == {None}


def _with_value(value):
    return {"attributes": [{"key": "k", "value": value}]}


@pytest.mark.parametrize("padding", [0, WHOLE_BYTES], ids=["small", "large"])
@pytest.mark.parametrize(
    "fault",
    [
        {"startTimeUnixNano": "2026-12-30T10:00:00Z"},
        {"traceId": 7},
        {"status": "ERROR"},
        {"attributes": {"k": "v"}},
        {"attributes": [None, 3]},
        _with_value("text"),
        _with_value({"intValue": "many"}),
        _with_value({"stringValue": 5}),
        _with_value({"arrayValue": [1]}),
        _with_value("DEEP"),
        _with_value("UNQUOTED"),
    ],
)
def test_a_malformed_span_in_json_costs_only_itself(fault, padding):
    spans = [span(1), span(2, traceState="x" * padding) | fault, "no span", span(3)]
    deep = b'{"arrayValue":{"values":[' * 2000 + b"]}}" * 2000
    body = as_json(spans).replace(b'"DEEP"', deep).replace(b'"UNQUOTED"', b"{stringValue: a}")
    found = [one if isinstance(one, Malformed) else one.span_id[-1] for one in decode(body)]
    assert found == [1, Malformed.SPAN, Malformed.SPAN, 3]


@pytest.mark.parametrize("padding", [0, WHOLE_BYTES], ids=["small", "large"])
def test_a_malformed_span_in_protobuf_costs_only_itself(padding):
    bad = span(2, attributes={"k": "é", "padding": "x" * padding}, name="bad")
    body = as_protobuf([span(1), bad, span(3)])
    assert [one.name for one in decode(body)] == ["step", "bad", "step"]
    first, second, third = decode(body.replace("é".encode(), b"\xc3("))
    assert (first.span_id[-1], second, third.span_id[-1]) == (1, Malformed.SPAN, 3)


def test_a_malformed_resource_costs_only_its_spans():
    groups = [json.loads(as_json([span(n)]))["resourceSpans"][0] for n in (1, 2)]
    groups[0]["resource"] = _with_value({"intValue": "many"})
    joined = as_protobuf([span(1)], {"k": "é"}) + as_protobuf([span(2)])
    for body in (encoded({"resourceSpans": groups}), joined.replace("é".encode(), b"\xc3(")):
        first, second = decode(body)
        assert (first, second.span_id[-1]) == (Malformed.RESOURCE, 2)


def test_whatever_is_put_into_one_span_its_neighbour_is_stored(ws):
    odd = [None, -1, 10**30, 1e308, "", "x", True, [], [[]], {}, {"intValue": 10**30}]
    odd += [{"doubleValue": "NaN"}, {"kvlistValue": {}}, {"arrayValue": {"values": [{}]}}]
    spans = [span(1, attributes=retriever("good"))]
    attributes = retriever(metadata="{}", **{"user.id": "u", "ragmon.tags.a": "b"})
    for value in odd:
        for key in [*span(1), "flags", "status", "droppedAttributesCount"]:
            spans.append(span(1, attributes=attributes, trace=len(spans) + 1) | {key: value})
        for position in range(len(attributes)):
            spans.append(span(1, attributes=attributes, trace=len(spans) + 1))
            spans[-1]["attributes"][position]["value"] = value
    store_spans(ws, list(read_in_parts(as_json(spans), "a test", ws.settings)), START)
    assert ws.db.value("SELECT count(*) FROM requests WHERE query = 'good'") == 1


@pytest.mark.parametrize("padding", [0, WHOLE_BYTES], ids=["small", "large"])
def test_text_cut_inside_an_emoji_keeps_its_span(padding):
    spans = [span(1, attributes={"k": ["nine .."], "padding": "x" * padding})]
    (in_protobuf,) = decode(as_protobuf(spans).replace(b"e ..", "e 🙂".encode()[:-2]))
    (in_json,) = decode(as_json(spans).replace(b"e ..", rb"e \ud83d"))
    assert (in_protobuf.attributes["k"], in_json.attributes["k"]) == (["nine ??"], ["nine ?"])


@pytest.mark.parametrize("encode", [as_json, as_protobuf])
@pytest.mark.parametrize(
    ("padding", "read"),
    [(0, [{"id": "a"}, {"id": "b"}]), (WHOLE_BYTES, [{"id": "a"}, {"id": "b"}]), (2**22, None)],
)
def test_a_vector_stores_result_events_are_read_whole_or_not_at_all(encode, padding, read):
    def event(name, doc_id):
        attributes = {"id": doc_id, "db.query.result.vector": "x" * padding}
        return {"name": name, "attributes": span(1, attributes=attributes)["attributes"]}

    events = [event("db.query.result", "a"), event("other", "c"), event("db.search.result", "b")]
    spans = [span(1, attributes={"db.system": "chroma"}, events=events), span(2, events=events[:1])]
    assert [one.events for one in decode(encode(spans))] == [read, ()]


def test_the_collectors_example_gets_in_with_its_token(start_daemon, ragmon):
    example = (Path(__file__).parents[2] / "deploy/otel-collector.yaml").read_text()
    command = re.search(r"`ragmon (token create .*)`", example)[1].split()
    token = ragmon(*command, "--json").json["token"]
    collector = yaml.safe_load(example.replace("${env:RAGMON_TOKEN}", token))
    (name,) = collector["service"]["pipelines"]["traces"]["exporters"]
    exporter = collector["exporters"][name]
    encoding = exporter["compression"]
    headers = PROTOBUF | {"content-encoding": encoding, "host": exporter["endpoint"].split("/")[2]}
    body = dict(COMPRESSIONS)[encoding](as_protobuf([span(1, attributes=retriever())]))
    post = partial(start_daemon(http__require_tokens=True).http.post, "/v1/traces", content=body)
    assert post(headers=headers).status_code == 401
    assert post(headers=headers | exporter["headers"]).status_code == 200
    assert len(ragmon("sql", "FROM requests", "--json").json) == 1


@pytest.mark.parametrize("encode", [as_json, as_protobuf])
def test_an_embedding_is_not_decoded(encode):
    (found,) = decode(encode([span(1, attributes={"embedding.vector": [0.5], "scores": [0.5]})]))
    assert found.attributes == {"embedding.vector": None, "scores": [0.5]}
