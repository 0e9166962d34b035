"""Redacts whole columns. Arrow finds the few values that may change, and only those see Python."""

import re
from collections.abc import Callable, Sequence
from operator import ne
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from monitor.ingest.column_checks import Mask, as_mask
from monitor.ingest.redaction import FREE_TEXT, PHONE_KEY, PHONE_VALUE, Signs
from monitor.ingest.screens import screen_for
from monitor.passages.ids import hash_utf8
from monitor.text import ESCAPE

# What was logged as no text has become one by now, but is redacted by rules of its own.
_ONCE_A_NUMBER = r"^(-?\d+(\.\d+)?(e[-+]\d+)?|-?Infinity|true|false)$"
_ONCE_NESTED = r"^[\[{]"
_MOST_REMEMBERED = 100_000
# The exact screen takes milliseconds to start.
_FEWEST_FOR_EXACT = 150

_Rows = NDArray[np.intp]
_Redacted = tuple[pa.Array, _Rows]
"""The same array where nothing changed, and the rows that are doubtful."""


class ColumnRedactor:
    def __init__(
        self,
        signs: Signs,
        redact: Callable[[str], str],
        clean: Callable[[dict[str, Any]], None],
        phone_fields: Sequence[str] | None,
    ) -> None:
        """`phone_fields` hold a phone number whatever their name. None leaves phones alone."""
        self._redact, self._clean, self._phones = redact, clean, phone_fields is not None
        keys = [PHONE_KEY, *map(re.compile, phone_fields)] if phone_fields is not None else []
        self._in_text = [screen_for([*some, ESCAPE]) for some in signs]
        self._in_json = [screen_for([*some, re.compile(r"\\"), *keys]) for some in signs]
        self._phone_value = screen_for([PHONE_VALUE])
        self._plain_passages: set[int] = set()

    def clean(self, columns: dict[str, pa.Array]) -> Mask:
        """Replaces the arrays, and gives the rows that must be read as records after all."""
        doubtful = np.zeros(len(columns["query"]), np.bool_)
        by_shape: dict[str, Callable[[pa.Array], _Redacted]] = {
            "retrieved_texts": lambda lists: _in_lists(lists, self._passages),
            "retrieved_sources": lambda lists: _in_lists(lists, self._repeated_texts),
            "tags": self._tags,
            "extra": self._extra,
        }
        for name in (*FREE_TEXT, "extra"):
            if columns[name].null_count < len(doubtful):
                columns[name], rows = by_shape.get(name, self._texts)(columns[name])
                doubtful[rows] = True
        return doubtful

    def _texts(self, texts: pa.Array) -> _Redacted:
        rows = _suspects(texts, *self._in_text)
        redacted, changed = _changed(texts, rows, self._redact)
        return redacted, _found(texts, _ONCE_A_NUMBER, changed)

    def _repeated_texts(self, texts: pa.Array) -> _Redacted:
        encoded = texts.dictionary_encode()
        distinct, doubtful = self._texts(encoded.dictionary)
        redacted = texts if distinct is encoded.dictionary else distinct.take(encoded.indices)
        return redacted, _among(encoded.indices, doubtful)

    def _passages(self, texts: pa.Array) -> _Redacted:
        """They come back batch after batch, and a hash costs a tenth of the screen."""
        if len(plain := self._plain_passages) > _MOST_REMEMBERED:
            plain = self._plain_passages = set()
        written = texts.view(pa.binary()).to_pylist()
        hashes = [hash_utf8(text or b"") for text in written]
        rows = np.flatnonzero([one not in plain for one in hashes])
        if not len(rows):
            return texts, rows
        new = texts.take(rows)
        redacted, doubtful = self._repeated_texts(new)
        same = as_mask(pc.equal(new, redacted))
        plain.update(map(hashes.__getitem__, rows[same].tolist()))
        return texts if redacted is new else _replaced(texts, rows, redacted), rows[doubtful]

    def _tags(self, tags: pa.MapArray) -> _Redacted:
        names, values = tags.values.flatten()
        redacted, doubtful = self._repeated_texts(values)
        encoded = names.dictionary_encode()
        distinct = encoded.dictionary.to_pylist()
        # Two names may become one.
        renamed = np.flatnonzero([self._redact(name) != name for name in distinct])
        nested = _found(values, self._in_json[0], _found(values, _ONCE_NESTED))
        found = [doubtful, nested, _among(encoded.indices, renamed)]
        if self._phones:
            of_phones = np.flatnonzero([bool(PHONE_KEY.search(name)) for name in distinct])
            found.append(_found(values, self._phone_value, _among(encoded.indices, of_phones)))
        owners = _owners(tags, np.concatenate(found))
        if redacted is not values:
            tags = pa.MapArray.from_arrays(_offsets(tags), names, redacted, mask=tags.is_null())
        return tags, owners

    def _extra(self, extra: pa.Array) -> _Redacted:
        """Without an escape, JSON holds each of its keys and values just as it is."""

        def cleaned(text: str) -> str:
            self._clean(fields := from_json(text))
            return to_json(fields).decode()

        rows = _suspects(extra, *self._in_json)
        return _changed(extra, rows, cleaned)[0], rows[:0]


def _found(texts: pa.Array, screen: str, among: _Rows | None = None) -> _Rows:
    if among is not None:
        return among[_found(texts.take(among), screen)] if len(among) else among
    return np.flatnonzero(as_mask(pc.match_substring_regex(texts, screen)))


def _suspects(texts: pa.Array, rough: str, exact: str) -> _Rows:
    rows = _found(texts, rough)
    return _found(texts, exact, rows) if len(rows) >= _FEWEST_FOR_EXACT else rows


def _among(codes: pa.Array, wanted: _Rows) -> _Rows:
    if not len(wanted):
        return wanted
    return np.flatnonzero(as_mask(pc.is_in(codes, pa.array(wanted, codes.type))))


def _changed(texts: pa.Array, rows: _Rows, change: Callable[[str], str]) -> tuple[pa.Array, _Rows]:
    """With the rows that are not as they were."""
    before = texts.take(rows).to_pylist()
    after = list(map(change, before))
    if after == before:
        return texts, rows[:0]
    differ = list(map(ne, before, after))
    return _replaced(texts, rows, pa.array(after, texts.type)), rows[differ]


def _replaced(texts: pa.Array, rows: _Rows, others: pa.Array) -> pa.Array:
    order = np.arange(len(texts))
    order[rows] = len(texts) + np.arange(len(rows))
    return pa.concat_arrays([texts, others]).take(order)


def _in_lists(lists: pa.ListArray, redact: Callable[[pa.Array], _Redacted]) -> _Redacted:
    redacted, doubtful = redact(items := lists.values)
    if redacted is not items:
        lists = pa.ListArray.from_arrays(_offsets(lists), redacted, mask=lists.is_null())
    return lists, _owners(lists, doubtful)


def _offsets(lists: pa.ListArray) -> pa.Array:
    """Arrow takes no mask with those of a slice."""
    return pa.array(lists.offsets.to_numpy())


def _owners(lists: pa.ListArray, items: _Rows) -> _Rows:
    owners = np.searchsorted(lists.offsets.to_numpy(), items, "right") - 1
    return owners[(owners >= 0) & (owners < len(lists))]
