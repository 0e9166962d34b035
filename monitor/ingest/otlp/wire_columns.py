"""Decodes the attributes of many protobuf spans at once. The library makes two objects for each.

It refuses nothing: what is not written in the plainest way is left to the library.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.ingest.mapped_body import Body
from monitor.ingest.otlp.wire_span import Attributes
from monitor.ingest.protobuf_fields import FIRST, SECOND

Places = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Decoded = tuple[Attributes, int, int]
"""A span's attributes, and where they start and end. Without any, the library must look."""

ATTRIBUTES = 9 << 3 | 2
FEWEST_SPANS = 24
"""One step through the spans takes as long as the library does for this many attributes."""

_MOST_FIELDS = 256
_DOUBLE = 4 << 3 | 1
_TOO_LONG = 1 << 40
# By a field's first byte: whether a varint follows, and how much follows its next byte or varint.
_HAS_VARINT = np.zeros(256, np.bool_)
_HAS_VARINT[:128:2] = True
_REST = np.full(256, _TOO_LONG)
_REST[:128:8], _REST[1:128:8], _REST[5:128:8] = 0, 7, 3
# A span's flags have a longer tag.
_HAS_VARINT[0x85], _REST[0x85] = True, 4


class _Fields(NamedTuple):
    tags: Bytes
    starts: Places
    ends: Places


def attributes_of(
    body: Body, starts: Places, ends: Places, read: Callable[[str, bytes], Any]
) -> Iterator[Decoded]:
    """For each span. Values other than texts and doubles go to `read`, with their key.

    Raises ArrowException for text that is not UTF-8.
    """
    data = np.frombuffer(body, np.uint8)
    owners, begins = _walk(data, starts, ends)
    while True:
        pairs = _fields(data, begins)
        keys = _fields(data, pairs.starts)
        values = _fields(data, keys.ends)
        is_odd = (keys.tags != FIRST) | (values.tags != SECOND) | (values.ends != pairs.ends)
        # Other fields lie between them.
        is_odd[1:] |= (begins[1:] != pairs.ends[:-1]) & (owners[1:] == owners[:-1])
        if not is_odd.any():
            break
        kept = ~np.isin(owners, owners[is_odd])
        owners, begins = owners[kept], begins[kept]
    named = _texts(body, keys.starts, keys.ends).dictionary_encode()
    names = _objects(named.dictionary).take(named.indices.drop_null().to_numpy()).tolist()
    every = zip(names, _values(body, names, values, read), strict=True)
    counts = np.bincount(owners, minlength=len(starts))
    stops = counts.cumsum()
    attributes = (dict(islice(every, count)) for count in counts.tolist())
    firsts, lasts = np.append(begins, 0)[stops - counts], np.append(0, pairs.ends)[stops]
    return zip(attributes, firsts.tolist(), lasts.tolist(), strict=True)


def _walk(data: Bytes, at: Places, ends: Places) -> tuple[Places, Places]:
    """Steps through all the spans together. Gives each attribute's span and start, in order."""
    is_whole, owners = np.zeros(len(at), np.bool_), np.arange(len(at))
    steps: list[tuple[Places, Places]] = []
    while len(at) >= FEWEST_SPANS and len(steps) < _MOST_FIELDS:
        steps.append((owners, at))
        at = _fields(data, at).ends
        if not (going := at < ends).all():
            is_whole[owners[at == ends]] = True
            owners, at, ends = owners[going], at[going], ends[going]
    owners, begins = map(np.concatenate, zip(*steps, strict=True))
    rows = np.flatnonzero((data.take(begins, mode="clip") == ATTRIBUTES) & is_whole.take(owners))
    # Few bits are sorted by radix.
    narrow = owners.take(rows).astype(np.min_scalar_type(len(is_whole)))
    rows = rows.take(narrow.argsort(kind="stable"))
    return owners.take(rows), begins.take(rows)


def _values(
    body: Body, names: list[str], values: _Fields, read: Callable[[str, bytes], Any]
) -> list[Any]:
    tags, starts, ends = _fields(np.frombuffer(body, np.uint8), values.starts)
    tags[ends != values.ends] = 0
    found = np.empty(len(names), object)
    rows = np.flatnonzero(tags == FIRST)
    found[rows] = _objects(_texts(body, starts[rows], ends[rows]))[::2]
    rows = np.flatnonzero(tags == _DOUBLE)
    found[rows] = np.ndarray(len(body) - 7, "<f8", body, strides=(1,))[ends[rows] - 8]
    listed: list[Any] = found.tolist()
    rows = np.flatnonzero((tags != FIRST) & (tags != _DOUBLE))
    for row, start, end in np.array([rows, values.starts[rows], values.ends[rows]]).T.tolist():
        listed[row] = read(names[row], body[start:end])
    return listed


def _fields(data: Bytes, at: Places) -> _Fields:
    """The field at each place. One that is not read here ends past the body."""
    tags, low = data.take(at, mode="clip"), data[1:].take(at, mode="clip")
    lengths, starts = low.astype(np.int64), at + 2
    longer = ((low > 127) & _HAS_VARINT.take(tags)).nonzero()[0]
    for shift in (7, 14):
        if len(longer):
            byte = data.take(starts[longer], mode="clip").astype(np.int64)
            lengths[longer] += (byte - 1) << shift
            starts[longer] += 1
            longer = longer[byte > 127]
    if len(longer):
        starts[longer] = _TOO_LONG
    if len(unsized := (tags & 0x87 != 2).nonzero()[0]):
        lengths[unsized] = _REST.take(tags[unsized])
    return _Fields(tags, starts, starts + lengths)


def _texts(body: Body, starts: Places, ends: Places) -> pa.Array:
    """Without a copy, so with a null for what lies between one and the next."""
    offsets = np.zeros(2 * len(starts) + 1, np.int64)
    offsets[:-1:2], offsets[1::2], offsets[-1] = starts, ends, len(body)
    buffers = b"\x55" * (len(starts) // 4 + 1), offsets, body
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, [*map(pa.py_buffer, buffers)])


def _objects(texts: pa.Array) -> NDArray[np.object_]:
    found: NDArray[np.object_] = texts.to_numpy(zero_copy_only=False)
    return found
