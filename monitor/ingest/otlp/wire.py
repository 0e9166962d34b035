"""Decodes an OTLP trace export, protobuf or JSON, into plain spans."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from monitor.errors import InputError, TooLarge
from monitor.limits import MAX_BODY_RECORDS

Attributes = dict[str, Any]

_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*["}]')
_PARENT_IS_REMOTE = 0x200
_STATUS_ERROR = 2
_TOO_MANY = f"The export has over {MAX_BODY_RECORDS:,} spans. Send fewer at a time."
# Real spans spend over 25 bytes on each object, so this is more than fits in the largest body.
_MOST_OBJECTS = 3_000_000
_TOO_MANY_OBJECTS = "The export has too many objects. Send fewer spans at a time."
# The tag of a nested message and a length under 8. Decoded, one takes up to 90 times its bytes.
_TINY_MESSAGE = re.compile(rb"[\x0a\x12\x1a\x22\x2a\x32\x4a\x5a\x6a][\x00-\x07]")


class WireSpan(NamedTuple):
    trace_id: bytes
    span_id: bytes
    parent_id: bytes
    parent_is_remote: bool
    start_ns: int
    end_ns: int
    failed: bool
    dropped_attributes: int
    attributes: Attributes
    resource: Attributes


def is_json(body: bytes) -> bool:
    """Protobuf that starts with a newline and a brace has a length or a tag next, not a key."""
    return bool(_JSON_START.match(body)) and (body[:2] != b"\n{" or body.rstrip()[-1:] == b"}")


def decode(body: bytes) -> Iterator[WireSpan]:
    """Raises InputError, possibly after some spans."""
    try:
        yield from _json_spans(body) if is_json(body) else _protobuf_spans(body)
    except DecodeError:
        raise InputError("Not an OTLP trace export in protobuf or JSON.") from None
    except json.JSONDecodeError as error:
        raise InputError(f"Invalid JSON: {error}.") from None
    except (ValueError, TypeError, AttributeError, KeyError, OverflowError, RecursionError):
        raise InputError("The JSON does not have the shape of an OTLP trace export.") from None


def _protobuf_spans(body: bytes) -> Iterator[WireSpan]:
    if len(body) > 2 * _MOST_OBJECTS and any(
        islice(_TINY_MESSAGE.finditer(body), _MOST_OBJECTS, None)
    ):
        raise TooLarge(_TOO_MANY_OBJECTS)
    count = 0
    for group in ExportTraceServiceRequest.FromString(body).resource_spans:
        resource = _protobuf_attributes(group.resource.attributes)
        for scope in group.scope_spans:
            if (count := count + len(scope.spans)) > MAX_BODY_RECORDS:
                raise TooLarge(_TOO_MANY)
            for span in scope.spans:
                yield WireSpan(
                    span.trace_id,
                    span.span_id,
                    span.parent_span_id,
                    bool(span.flags & _PARENT_IS_REMOTE),
                    span.start_time_unix_nano,
                    span.end_time_unix_nano,
                    span.status.code == _STATUS_ERROR,
                    span.dropped_attributes_count,
                    _protobuf_attributes(span.attributes),
                    resource,
                )


def _protobuf_attributes(pairs: Iterable[KeyValue]) -> Attributes:
    # Nearly every value is text or a score, and asking for those first halves the time.
    return {
        pair.key: (value := pair.value).string_value or value.double_value or _protobuf_value(value)
        for pair in pairs
    }


def _protobuf_value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return list(map(_protobuf_value, value.array_value.values))
    if kind == "kvlist_value":
        return _protobuf_attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind and kind != "bytes_value" else None


def _json_spans(body: bytes) -> Iterator[WireSpan]:
    if body.count(b"{") + body.count(b"[") > _MOST_OBJECTS:
        raise TooLarge(_TOO_MANY_OBJECTS)
    export = json.loads(body.decode("utf-8-sig", errors="replace"))
    if export and "resourceSpans" not in export:
        raise InputError("The JSON has no resourceSpans, so it is not an OTLP trace export.")
    count = 0
    for group in export.get("resourceSpans") or ():
        resource = _json_attributes((group.get("resource") or {}).get("attributes"))
        for scope in group.get("scopeSpans") or ():
            spans = scope.get("spans") or ()
            if (count := count + len(spans)) > MAX_BODY_RECORDS:
                raise TooLarge(_TOO_MANY)
            for span in spans:
                yield WireSpan(
                    _json_id(span.get("traceId")),
                    _json_id(span.get("spanId")),
                    _json_id(span.get("parentSpanId")),
                    bool(int(span.get("flags") or 0) & _PARENT_IS_REMOTE),
                    int(span.get("startTimeUnixNano") or 0),
                    int(span.get("endTimeUnixNano") or 0),
                    (span.get("status") or {}).get("code") in (_STATUS_ERROR, "STATUS_CODE_ERROR"),
                    int(span.get("droppedAttributesCount") or 0),
                    _json_attributes(span.get("attributes")),
                    resource,
                )


def _json_id(text: str | None) -> bytes:
    """Hex by the specification. A stock protobuf printer writes base64, which ends in `=`."""
    try:
        return base64.b64decode(text) if text and text[-1] == "=" else bytes.fromhex(text or "")
    except ValueError:
        return b""


def _json_attributes(pairs: list[dict[str, Any]] | None) -> Attributes:
    return {
        _whole(pair.get("key", "")): _json_value(pair.get("value") or {}) for pair in pairs or ()
    }


def _json_value(value: dict[str, Any]) -> Any:
    for kind, inner in value.items():
        if inner is None:
            continue
        if kind == "stringValue":
            return _whole(inner)
        if kind == "arrayValue":
            return list(map(_json_value, inner.get("values") or ()))
        if kind == "kvlistValue":
            return _json_attributes(inner.get("values"))
        if scalar := {"doubleValue": float, "intValue": int, "boolValue": bool}.get(kind):
            return scalar(inner)
    return None


def _whole(text: str) -> str:
    """An SDK that shortens a value may cut a surrogate pair in two."""
    return text if text.isascii() else text.encode(errors="replace").decode()
