"""Decodes a protobuf export one span at a time, since the library can only decode it whole."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from monitor.errors import TooLarge
from monitor.ingest import mapped_body
from monitor.ingest.mapped_body import Body
from monitor.ingest.otlp import wire_span
from monitor.ingest.otlp.wire_span import WHOLE_BYTES, Attributes, Extent, Fitted, WireSpan
from monitor.limits import MAX_BODY_RECORDS, MAX_NAME_LENGTH

# A tag is a field's number and its wire type, which is 2 for text and for a nested message.
_FIRST, _SECOND = 1 << 3 | 2, 2 << 3 | 2
_SPAN_ATTRIBUTES, _SPAN_STATUS, _STATUS_CODE = 9 << 3 | 2, 15 << 3 | 2, 3 << 3
_SPAN_SCALARS = {1, 2, 4, 7, 8, 10, 16}
# For each kind of message in an attribute, the kinds inside it by their tags.
_NESTED = {
    "pair": {_SECOND: "value"},
    "value": {5 << 3 | 2: "array", 6 << 3 | 2: "pairs"},
    "array": {_FIRST: "value"},
    "pairs": {_FIRST: "pair"},
}
_FIXED_SIZES = {1: 8, 5: 4}
# The tag of a nested message and a length under 8.
_TINY_MESSAGE = re.compile(rb"[\x0a\x12\x1a\x22\x2a\x32\x4a\x5a\x6a][\x00-\x07]")


def spans(body: Body) -> Iterator[WireSpan]:
    """Raises DecodeError or TooLarge."""
    _refuse_too_many(body)
    for group in _messages(body, _FIRST, 0, len(body)):
        resource: Attributes = {}
        for start, end in _messages(body, _FIRST, *group):
            resource |= _resource(body, start, end)
        for start, end in _spans_of(body, *group):
            yield _span(body, start, end, resource)


def _span(body: Body, start: int, end: int, resource: Attributes) -> WireSpan:
    if end - start <= WHOLE_BYTES:
        span = Span.FromString(body[start:end])
        attributes, size, left_out = Fitted(_attributes(span.attributes), end - start, [])
    else:
        span = _without_attributes(body, start, end)
        attributes, size, left_out = _fitted(body, _SPAN_ATTRIBUTES, start, end)
    mapped_body.discard_before(body, end)
    return WireSpan(
        span.trace_id,
        span.span_id,
        span.parent_span_id,
        bool(span.flags & wire_span.PARENT_IS_REMOTE),
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        span.status.code == wire_span.STATUS_ERROR,
        span.dropped_attributes_count,
        attributes,
        resource,
        size,
        left_out,
    )


def _refuse_too_many(body: Body) -> None:
    """Before any span is stored."""
    most = wire_span.MOST_OBJECTS
    if len(body) > 2 * most and any(islice(_TINY_MESSAGE.finditer(body), most, None)):
        raise TooLarge(wire_span.TOO_MANY_OBJECTS)
    if len(body) > 2 * MAX_BODY_RECORDS:
        groups = _messages(body, _FIRST, 0, len(body))
        found = (span for group in groups for span in _spans_of(body, *group))
        wire_span.require_few_spans(sum(1 for _ in islice(found, MAX_BODY_RECORDS + 1)))


def _spans_of(body: Body, start: int, end: int) -> Iterator[tuple[int, int]]:
    for scope in _messages(body, _SECOND, start, end):
        yield from _messages(body, _SECOND, *scope)


def _resource(body: Body, start: int, end: int) -> Attributes:
    if end - start <= WHOLE_BYTES:
        return _attributes(Resource.FromString(body[start:end]).attributes)
    return wire_span.of_resource(_fitted(body, _FIRST, start, end))


def _without_attributes(body: Body, start: int, end: int) -> Span:
    scalars, code = {}, b"\0"
    for tag, first, last in _fields(body, start, end):
        if tag >> 3 in _SPAN_SCALARS and last - first <= WHOLE_BYTES:
            scalars[tag] = body[start:last]
        elif tag == _SPAN_STATUS:
            codes = _messages(body, _STATUS_CODE, first, last)
            code = next((body[at:to] for at, to in codes), code)
        start = last
    span = Span.FromString(b"".join(scalars.values()))
    span.status.MergeFromString(bytes([_STATUS_CODE]) + code)
    return span


def _fitted(body: Body, tag: int, start: int, end: int) -> Fitted:
    def decode(extent: Extent) -> Attributes:
        return _attributes([KeyValue.FromString(body[extent.start : extent.end])])

    extents = (
        Extent(*pair, _count_values(body, "pair", *pair))
        for pair in _messages(body, tag, start, end)
    )
    return wire_span.fit(extents, decode, partial(_key, body))


def _key(body: Body, pair: Extent) -> str:
    start, end = next(_messages(body, _FIRST, pair.start, pair.end), (0, 0))
    return body[start : min(end, start + MAX_NAME_LENGTH)].decode(errors="replace")


def _count_values(body: Body, kind: str, start: int, end: int) -> int:
    count = 0
    for tag, first, last in _fields(body, start, end):
        inner = _NESTED[kind].get(tag)
        count += 1 + (_count_values(body, inner, first, last) if inner else 0)
        if count > wire_span.MOST_VALUES:
            break
    return count


def _messages(body: Body, wanted: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    return ((first, last) for tag, first, last in _fields(body, start, end) if tag == wanted)


def _fields(body: Body, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Each field's tag, and where its value starts and ends."""
    while at < end:
        tag, start = _varint(body, at)
        if tag & 7 == 2:
            length, start = _varint(body, start)
            at = start + length
        elif tag & 7 == 0:
            at = _varint(body, start)[1]
        else:
            at = start + _FIXED_SIZES.get(tag & 7, end)
        if at > end or tag < 8:
            raise DecodeError
        yield tag, start, at


def _varint(body: Body, at: int) -> tuple[int, int]:
    value = shift = 0
    for byte in body[at : at + 10]:
        value |= (byte & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return value, at
        shift += 7
    raise DecodeError


def _attributes(pairs: Iterable[KeyValue]) -> Attributes:
    # Nearly every value is text or a score, and asking for those first halves the time.
    return {
        pair.key: (value := pair.value).string_value or value.double_value or _value(value)
        for pair in pairs
    }


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return list(map(_value, value.array_value.values))
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind and kind != "bytes_value" else None
