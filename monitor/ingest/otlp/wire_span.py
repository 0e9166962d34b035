"""A decoded span, and how much of one is decoded."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from itertools import accumulate, islice
from typing import Any, NamedTuple

from msgspec import Struct

from monitor.errors import TooLarge
from monitor.limits import MAX_BODY_RECORDS, MAX_RECORD_BYTES

Attributes = dict[str, Any]

WHOLE_BYTES = 256 * 1024
"""A span up to this size is decoded in one go, which can take 90 times its bytes."""
MOST_ATTRIBUTES = 100_000
MOST_VALUES = 400_000
"""In one span's attributes, counting each key and each nested object."""
# Real spans spend over 25 bytes on each object, so this is more than fits in the largest body.
MOST_OBJECTS = 3_000_000
TOO_MANY_OBJECTS = "The export has too many objects. Send fewer spans at a time."
PARENT_IS_REMOTE = 0x200
STATUS_ERROR = 2
# OpenLLMetry lists a vector store's results as events. Those of other spans are not decoded.
WITH_RESULT_EVENTS = "db.system"
RESULT_EVENTS = ("db.query.result", "db.search.result")
VECTOR = ".vector"
"""Ends the key of an embedding, whose thousands of numbers nothing reads."""


# Several objects are made for each span, and a dataclass takes three times as long.
class WireSpan(Struct):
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
    size: int
    """The bytes that were decoded."""
    left_out: list[str] | None
    """The keys of the attributes that did not fit. None where there were too many to tell."""
    name: str
    events: Sequence[Attributes] | None
    """The attributes of a vector store's result events. None where they did not fit."""


class Malformed(Enum):
    """Stands for a span that cannot be decoded, though it is known where the next one starts."""

    SPAN = "Some spans are malformed: a field has the wrong type, or text that is not UTF-8."
    RESOURCE = "Some spans have a resource that is malformed."


class Extent(NamedTuple):
    """Where an attribute lies in the body."""

    start: int
    end: int
    values: int


class Fitted(NamedTuple):
    attributes: Attributes
    size: int
    left_out: list[str] | None


def fit(
    extents: Iterable[Extent],
    decode: Callable[[Extent], Attributes],
    key_of: Callable[[Extent], str],
) -> Fitted:
    """Decodes a large span's attributes but for the largest, such as an image sent to a model."""
    found = list(islice(extents, MOST_ATTRIBUTES + 1))
    if len(found) > MOST_ATTRIBUTES:
        return Fitted({}, 0, None)
    found.sort(key=lambda one: one.end - one.start)
    sizes = accumulate(one.end - one.start for one in found)
    totals = zip(sizes, accumulate(one.values for one in found), strict=True)
    fitting = sum(size <= MAX_RECORD_BYTES and values <= MOST_VALUES for size, values in totals)
    attributes: Attributes = {}
    for extent in sorted(found[:fitting]):
        attributes |= decode(extent)
    size = sum(one.end - one.start for one in found[:fitting])
    return Fitted(attributes, size, list(map(key_of, sorted(found[fitting:]))))


def fit_events(
    extents: Iterable[Extent], decode: Callable[[Extent], list[Attributes]]
) -> list[Attributes] | None:
    """A large span's result events, which are all read or not at all."""
    events, size, values = [], 0, 0
    for extent in extents:
        size, values = size + extent.end - extent.start, values + extent.values
        if size > MAX_RECORD_BYTES or values > MOST_VALUES:
            return None
        events += decode(extent)
    return events


def of_resource(fitted: Fitted) -> Attributes:
    if fitted.left_out is None:
        raise TooLarge(f"A resource has over {MOST_ATTRIBUTES:,} attributes.")
    return fitted.attributes


def require_few_spans(count: int) -> None:
    if count > MAX_BODY_RECORDS:
        raise TooLarge(f"The export has over {MAX_BODY_RECORDS:,} spans. Send fewer at a time.")
