"""Answers to an OTLP export, in the encoding that it came in."""

from collections import Counter
from typing import NamedTuple

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import Status


class Reply(NamedTuple):
    body: bytes
    media_type: str


def success(rejections: Counter[str], as_json: bool) -> Reply:
    """`rejections` counts the spans that were turned down, by reason."""
    response = ExportTraceServiceResponse()
    if rejections:
        response.partial_success.rejected_spans = rejections.total()
        response.partial_success.error_message = next(iter(rejections))
    return _encoded(response, as_json)


def failure(message: str, as_json: bool) -> Reply:
    # OTLP asks for google.rpc.Status. A span's Status has `message` under the same field number.
    return _encoded(Status(message=message), as_json)


def _encoded(message: Message, as_json: bool) -> Reply:
    if as_json:
        return Reply(MessageToJson(message, indent=None).encode(), "application/json")
    return Reply(message.SerializeToString(), "application/x-protobuf")
