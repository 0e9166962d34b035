"""Decodes a protobuf export one span at a time, since the library can only decode it whole."""

import re
from collections.abc import Iterable, Iterator, Sequence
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
from monitor.ingest.otlp.wire_span import (
    WHOLE_BYTES,
    Attributes,
    Extent,
    Fitted,
    Malformed,
    WireSpan,
)
from monitor.ingest.protobuf_fields import FIRST, SECOND, BrokenMessage, fields, messages
from monitor.ingest.protobuf_text import parsed
from monitor.limits import MAX_BODY_RECORDS, MAX_NAME_LENGTH

_SPAN_ATTRIBUTES, _SPAN_STATUS, _STATUS_CODE = 9 << 3 | 2, 15 << 3 | 2, 3 << 3
_SPAN_EVENTS = 11 << 3 | 2
_SPAN_SCALARS = {1, 2, 4, 5, 7, 8, 10, 16}
_FAULTS = (DecodeError, BrokenMessage, RecursionError)
# For each kind of message in an attribute, the kinds inside it by their tags.
_NESTED = {
    "event": {3 << 3 | 2: "pair"},
    "pair": {SECOND: "value"},
    "value": {5 << 3 | 2: "array", 6 << 3 | 2: "pairs"},
    "array": {FIRST: "value"},
    "pairs": {FIRST: "pair"},
}
# The tag of a nested message and a length under 8.
_TINY_MESSAGE = re.compile(rb"[\x0a\x12\x1a\x22\x2a\x32\x4a\x5a\x6a][\x00-\x07]")


def spans(body: Body) -> Iterator[WireSpan | Malformed]:
    """Raises BrokenMessage or TooLarge."""
    _refuse_too_many(body)
    for group in messages(body, FIRST, 0, len(body)):
        resource = _resource_of(body, *group)
        for start, end in _spans_of(body, *group):
            try:
                yield Malformed.RESOURCE if resource is None else _span(body, start, end, resource)
            except _FAULTS:
                yield Malformed.SPAN


def _span(body: Body, start: int, end: int, resource: Attributes) -> WireSpan:
    left_out: list[str] | None
    if end - start <= WHOLE_BYTES:
        span = parsed(Span, body[start:end])
        attributes, size, left_out = _attributes(span.attributes), end - start, []
    else:
        span = _without_attributes(body, start, end)
        attributes, size, left_out = _fitted(body, _SPAN_ATTRIBUTES, start, end)
    events: Sequence[Attributes] | None = ()
    if wire_span.WITH_RESULT_EVENTS in attributes:
        events = _results(span.events) if end - start <= WHOLE_BYTES else _events(body, start, end)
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
        span.name[:MAX_NAME_LENGTH],
        events,
    )


def _refuse_too_many(body: Body) -> None:
    """Before any span is stored."""
    most = wire_span.MOST_OBJECTS
    if len(body) > 2 * most and any(islice(_TINY_MESSAGE.finditer(body), most, None)):
        raise TooLarge(wire_span.TOO_MANY_OBJECTS)
    if len(body) > 2 * MAX_BODY_RECORDS:
        groups = messages(body, FIRST, 0, len(body))
        found = (span for group in groups for span in _spans_of(body, *group))
        wire_span.require_few_spans(sum(1 for _ in islice(found, MAX_BODY_RECORDS + 1)))


def _spans_of(body: Body, start: int, end: int) -> Iterator[tuple[int, int]]:
    for scope in messages(body, SECOND, start, end):
        yield from messages(body, SECOND, *scope)


def _resource_of(body: Body, start: int, end: int) -> Attributes | None:
    resource: Attributes = {}
    try:
        for part in messages(body, FIRST, start, end):
            resource |= _resource(body, *part)
    except _FAULTS:
        return None
    return resource


def _resource(body: Body, start: int, end: int) -> Attributes:
    if end - start <= WHOLE_BYTES:
        return _attributes(parsed(Resource, body[start:end]).attributes)
    return wire_span.of_resource(_fitted(body, FIRST, start, end))


def _without_attributes(body: Body, start: int, end: int) -> Span:
    scalars, code = {}, b"\0"
    for tag, first, last in fields(body, start, end):
        if tag >> 3 in _SPAN_SCALARS and last - first <= WHOLE_BYTES:
            scalars[tag] = body[start:last]
        elif tag == _SPAN_STATUS:
            codes = messages(body, _STATUS_CODE, first, last)
            code = next((body[at:to] for at, to in codes), code)
        start = last
    span = parsed(Span, b"".join(scalars.values()))
    span.status.MergeFromString(bytes([_STATUS_CODE]) + code)
    return span


def _fitted(body: Body, tag: int, start: int, end: int) -> Fitted:
    def decode(extent: Extent) -> Attributes:
        return _attributes([parsed(KeyValue, body[extent.start : extent.end])])

    extents = (
        Extent(*pair, _count_values(body, "pair", *pair))
        for pair in messages(body, tag, start, end)
    )
    return wire_span.fit(extents, decode, partial(_key, body))


def _events(body: Body, start: int, end: int) -> list[Attributes] | None:
    extents = (
        Extent(*event, _count_values(body, "event", *event) + 1)
        for event in messages(body, _SPAN_EVENTS, start, end)
    )
    return wire_span.fit_events(
        extents, lambda one: _results([parsed(Span.Event, body[one.start : one.end])])
    )


def _results(events: Iterable[Span.Event]) -> list[Attributes]:
    return [
        _attributes(pair for pair in event.attributes if not pair.key.endswith(wire_span.VECTOR))
        for event in events
        if event.name in wire_span.RESULT_EVENTS
    ]


def _key(body: Body, pair: Extent) -> str:
    start, end = next(messages(body, FIRST, pair.start, pair.end), (0, 0))
    return body[start : min(end, start + MAX_NAME_LENGTH)].decode(errors="replace")


def _count_values(body: Body, kind: str, start: int, end: int) -> int:
    count = 0
    for tag, first, last in fields(body, start, end):
        inner = _NESTED[kind].get(tag)
        count += 1 + (_count_values(body, inner, first, last) if inner else 0)
        if count > wire_span.MOST_VALUES:
            break
    return count


def _attributes(pairs: Iterable[KeyValue]) -> Attributes:
    # Nearly every value is text or a score, and asking for those first halves the time.
    return {
        pair.key: (value := pair.value).string_value or value.double_value or _other(pair)
        for pair in pairs
    }


def _other(pair: KeyValue) -> Any:
    return None if pair.key.endswith(wire_span.VECTOR) else _value(pair.value)


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return list(map(_value, value.array_value.values))
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind and kind != "bytes_value" else None
