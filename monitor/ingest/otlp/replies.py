"""Answers to an OTLP export, in the encoding that it came in."""

from typing import NamedTuple

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import Status


class Reply(NamedTuple):
    body: bytes
    media_type: str


def success(rejections: list[str], as_json: bool) -> Reply:
    """`rejections` has the reason for each span that was turned down."""
    response = ExportTraceServiceResponse()
    if rejections:
        response.partial_success.rejected_spans = len(rejections)
        response.partial_success.error_message = rejections[0]
    return _encoded(response, as_json)


def failure(message: str, as_json: bool) -> Reply:
    # OTLP asks for google.rpc.Status. A span's Status has `message` under the same field number.
    return _encoded(Status(message=message), as_json)


def _encoded(message: Message, as_json: bool) -> Reply:
    if as_json:
        return Reply(MessageToJson(message, indent=None).encode(), "application/json")
    return Reply(message.SerializeToString(), "application/x-protobuf")
