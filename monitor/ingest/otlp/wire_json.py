"""Decodes a JSON export one span at a time."""

import base64
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from monitor.errors import InputError, TooLarge
from monitor.ingest import mapped_body
from monitor.ingest.mapped_body import Body
from monitor.ingest.otlp import wire_span
from monitor.ingest.otlp.json_cursor import JsonCursor
from monitor.ingest.otlp.wire_span import (
    WHOLE_BYTES,
    Attributes,
    Extent,
    Fitted,
    Malformed,
    WireSpan,
)
from monitor.limits import MAX_BODY_RECORDS, MAX_NAME_LENGTH

T = TypeVar("T")

_SCALARS = {
    *("traceId", "spanId", "parentSpanId", "flags", "droppedAttributesCount"),
    *("startTimeUnixNano", "endTimeUnixNano", "code", "key", "name"),
}
FAULTS = (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError)
"""What valid JSON of another shape raises."""


def spans(body: Body) -> Iterator[WireSpan | Malformed]:
    objects = (
        mapped_body.count(body, b"{") + mapped_body.count(body, b"[")
        if len(body) > MAX_BODY_RECORDS
        else 0
    )
    if objects > wire_span.MOST_OBJECTS:
        raise TooLarge(wire_span.TOO_MANY_OBJECTS)
    # So that it is refused before any span is stored. Links have a spanId too, hence the count.
    if objects > MAX_BODY_RECORDS and mapped_body.count(body, b'"spanId"') > MAX_BODY_RECORDS:
        cursor = JsonCursor(body, WHOLE_BYTES)
        for count, _ in enumerate(_export(cursor), 1):
            wire_span.require_few_spans(count)
            cursor.skip()
    cursor = JsonCursor(body, WHOLE_BYTES)
    for count, resource in enumerate(_export(cursor), 1):
        wire_span.require_few_spans(count)
        if resource is None:
            cursor.skip()
            yield Malformed.RESOURCE
        else:
            yield _unless_malformed(cursor, _span, resource) or Malformed.SPAN
        cursor.discard_what_is_read()


def _unless_malformed(cursor: JsonCursor, read: Callable[..., T], *more: Any) -> T | None:
    """Passes over a value that cannot be read. Raises InputError if it has no end."""
    start = cursor.at
    try:
        return read(cursor, *more)
    except TooLarge:
        raise
    except (InputError, *FAULTS):
        cursor.at = start
        cursor.skip()
        return None


def _export(cursor: JsonCursor) -> Iterator[Attributes | None]:
    """Stops before each span, which must be read or skipped, and gives its resource if sound."""
    has_keys = has_spans = False
    for key in cursor.members():
        has_keys = True
        if key == "resourceSpans":
            has_spans = True
            for _ in cursor.items():
                yield from _group(cursor)
    cursor.require_end()
    if has_keys and not has_spans:
        raise InputError("The JSON has no resourceSpans, so it is not an OTLP trace export.")


def _group(cursor: JsonCursor) -> Iterator[Attributes | None]:
    resource: Attributes | None = {}
    has_resource, scopes_at = False, None
    for key in cursor.members():
        if key == "resource":
            has_resource, resource = True, _unless_malformed(cursor, _resource)
        elif key == "scopeSpans" and has_resource:
            yield from _scopes(cursor, resource)
        elif key == "scopeSpans":
            scopes_at = cursor.at  # The resource may come after them.
    if scopes_at:
        end, cursor.at = cursor.at, scopes_at
        yield from _scopes(cursor, resource)
        cursor.at = end


def _resource(cursor: JsonCursor) -> Attributes:
    return wire_span.of_resource(_with_attributes(cursor)[1])


def _scopes(cursor: JsonCursor, resource: Attributes | None) -> Iterator[Attributes | None]:
    for _ in cursor.items():
        for key in cursor.members():
            for _ in cursor.items() if key == "spans" else ():
                yield resource


def _span(cursor: JsonCursor, resource: Attributes) -> WireSpan:
    span, (attributes, size, left_out) = _with_attributes(cursor)
    code, name = (span.get("status") or {}).get("code"), span.get("name")
    return WireSpan(
        _id(span.get("traceId")),
        _id(span.get("spanId")),
        _id(span.get("parentSpanId")),
        bool(int(span.get("flags") or 0) & wire_span.PARENT_IS_REMOTE),
        int(span.get("startTimeUnixNano") or 0),
        int(span.get("endTimeUnixNano") or 0),
        code in (wire_span.STATUS_ERROR, "STATUS_CODE_ERROR"),
        int(span.get("droppedAttributesCount") or 0),
        attributes,
        resource,
        size,
        left_out,
        _whole(name[:MAX_NAME_LENGTH]) if type(name) is str else "",
        _events(cursor, span) if wire_span.WITH_RESULT_EVENTS in attributes else (),
    )


def _with_attributes(cursor: JsonCursor) -> tuple[dict[str, Any], Fitted]:
    """A span or a resource."""
    start = cursor.at
    if (whole := cursor.small_value()) is not None:
        return whole, Fitted(_attributes(whole.get("attributes")), cursor.at - start, [])
    scalars: dict[str, Any] = {}
    fitted = Fitted({}, 0, [])
    for key in cursor.members():
        if key == "attributes":
            fitted = _fitted(cursor)
        elif key == "events":
            scalars[key] = Extent(cursor.at, cursor.at, 0)
        elif key == "status":
            scalars[key] = _scalars(cursor)
        elif key in _SCALARS:
            scalars[key] = cursor.small_value()
    return scalars, fitted


def _scalars(cursor: JsonCursor) -> dict[str, Any]:
    return {key: cursor.small_value() for key in cursor.members() if key in _SCALARS}


def _fitted(cursor: JsonCursor) -> Fitted:
    def decode(extent: Extent) -> Attributes:
        return _attributes([cursor.decode(extent.start, extent.end)])

    def key_of(extent: Extent) -> str:
        cursor.at = extent.start
        return str(_scalars(cursor).get("key"))[:MAX_NAME_LENGTH]

    start = cursor.at
    fitted = wire_span.fit(_extents(cursor), decode, key_of)
    cursor.at = start
    cursor.skip()
    return fitted


def _extents(cursor: JsonCursor) -> Iterator[Extent]:
    for _ in cursor.items():
        start, values = cursor.at, cursor.skip(wire_span.MOST_VALUES)
        yield Extent(start, cursor.at, values)


def _events(cursor: JsonCursor, span: dict[str, Any]) -> list[Attributes] | None:
    """Of a large span, it is only known where they start."""
    if not isinstance(listed := span.get("events"), Extent):
        return _results(listed or [])
    end, cursor.at = cursor.at, listed.start
    events = wire_span.fit_events(
        _extents(cursor), lambda one: _results([cursor.decode(one.start, one.end)])
    )
    cursor.at = end
    return events


def _results(events: list[dict[str, Any]]) -> list[Attributes]:
    found = (one.get("attributes") for one in events if one.get("name") in wire_span.RESULT_EVENTS)
    return [
        _attributes([pair for pair in pairs or () if not pair["key"].endswith(wire_span.VECTOR)])
        for pairs in found
    ]


def _id(text: str | None) -> bytes:
    """Hex by the specification. A stock protobuf printer writes base64, which ends in `=`."""
    try:
        return base64.b64decode(text) if text and text[-1] == "=" else bytes.fromhex(text or "")
    except ValueError:
        return b""


def _attributes(pairs: list[dict[str, Any]] | None) -> Attributes:
    return {
        (key := _whole(pair.get("key", ""))): _value(pair.get("value") or {}, key)
        for pair in pairs or ()
    }


def _value(value: dict[str, Any], key: str = "") -> Any:
    for kind, inner in value.items():
        if inner is None:
            continue
        if kind == "stringValue":
            return _whole(inner)
        if kind == "arrayValue":
            return (
                None
                if key.endswith(wire_span.VECTOR)
                else list(map(_value, inner.get("values") or ()))
            )
        if kind == "kvlistValue":
            return _attributes(inner.get("values"))
        if scalar := {"doubleValue": float, "intValue": int, "boolValue": bool}.get(kind):
            return scalar(inner)
    return None


def _whole(text: str) -> str:
    """An SDK that shortens a value may cut a surrogate pair in two."""
    return text if text.isascii() else text.encode(errors="replace").decode()
