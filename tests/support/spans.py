"""Builds OTLP exports by hand, for the orders and faults that no SDK gives on request."""

import base64
import json
from datetime import UTC, datetime

START = datetime(2026, 3, 2, 12, tzinfo=UTC)
PROTOBUF = {"content-type": "application/x-protobuf"}


def span(number, parent=None, ms=(0, 10), attributes=None, trace=1, **more):
    """A span in OTLP's JSON form, lasting from and to these milliseconds after START."""
    start, end = (int(START.timestamp()) * 10**9 + round(at * 10**6) for at in ms)
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": "step",
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(end),
        "attributes": pairs(attributes or {}),
    } | more


def retriever(query="reset my password", ids=("a", "b"), **more):
    attributes = {"openinference.span.kind": "RETRIEVER", "input.value": query}
    for rank, doc_id in enumerate(ids):
        attributes[f"retrieval.documents.{rank}.document.id"] = doc_id
        attributes[f"retrieval.documents.{rank}.document.score"] = 1 / (rank + 2)
    return attributes | more


def reranker(ids, query="reset my password"):
    ranked = {f"reranker.output_documents.{n}.document.id": one for n, one in enumerate(ids)}
    return {"openinference.span.kind": "RERANKER", "reranker.query": query} | ranked


def llm(answer, model="writer-1"):
    return {
        "openinference.span.kind": "LLM",
        "llm.model_name": model,
        "llm.output_messages.0.message.content": answer,
    }


def as_json(spans, resource=None):
    return json.dumps(_export(spans, resource)).encode()


def as_protobuf(spans, resource=None):
    from google.protobuf.json_format import ParseDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    ids = ("traceId", "spanId", "parentSpanId")
    in_base64 = [
        one | {key: base64.b64encode(bytes.fromhex(one[key])).decode() for key in ids}
        for one in spans
    ]
    return ParseDict(_export(in_base64, resource), ExportTraceServiceRequest()).SerializeToString()


def send(ws, spans, resource=None, encode=as_protobuf, now=START):
    """Through the product's own path. Returns why retrievals were rejected."""
    from monitor.ingest.otlp.reading import read_in_parts
    from monitor.ingest.otlp.storing import store_spans

    parts = read_in_parts(encode(spans, resource), "a test", ws.settings)
    return [why for part in parts for why in [*store_spans(ws, [part], now)[0], *part.refused]]


def as_records(*spans, **settings):
    """The log records that these spans make, with no store."""
    from monitor.config.settings import Settings
    from monitor.ingest.otlp.reading import read_in_parts
    from monitor.ingest.otlp.storing import as_log_records

    (part,) = read_in_parts(as_json(spans), "a test", Settings(**settings))
    return list(map(json.loads, as_log_records(part.arrivals).data))


def _export(spans, resource):
    group = {"resource": {"attributes": pairs(resource or {})}, "scopeSpans": [{"spans": spans}]}
    return {"resourceSpans": [group]}


def pairs(attributes):
    return [{"key": key, "value": _value(value)} for key, value in attributes.items()]


def _value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_value, value))}}
    if type(value) is int:
        return {"intValue": str(value)}
    return {{str: "stringValue", float: "doubleValue", bool: "boolValue"}[type(value)]: value}
