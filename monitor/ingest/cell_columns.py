"""A table's column as a field of the record.

Arrow reads the cells that are spelled in a usual way. The others go to `cells`, each distinct one
once, and what that makes of a cell is what the cell means.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json, to_json

from monitor.config.ingest import MappingSettings
from monitor.ingest import cells
from monitor.ingest.column_checks import as_mask, owners_of
from monitor.ingest.columns import Column, from_values, iso_instants, mended, only
from monitor.store.traffic.batch import INSTANT, RECORD
from monitor.tabular.lists import NOTHING
from monitor.tabular.parquet import python_values

_SAMPLE = 16
_WORD = r"[A-Za-z0-9_./:#@-]+"
_NO_JSON_VALUE = rf"(?:[A-Za-z_]|[0-9a-f]{{8}}-[0-9a-f]{{4}}-)(?:{_WORD})?"
_WHOLE = r"(?:0|-?[1-9][0-9]{0,14})"
_DECIMAL = r"-?(?:0|[1-9][0-9]{0,14})\.[0-9]{1,25}"
_JSON_NUMBER = rf"(?:{_DECIMAL}(?:e-?[0-9][0-9]?)?|{_WHOLE})"
_NOT_IDS = pa.array([*NOTHING, "none", "true", "false", "Infinity", "..."])


class _Spelling(NamedTuple):
    """Of a list with at least one item."""

    opening: str
    item: str
    """A pattern."""
    between: str
    closing: str

    @property
    def pattern(self) -> str:
        opening, between, closing = map(re.escape, (self.opening, self.between, self.closing))
        return f"^{opening}{self.item}(?:{between}{self.item})*{closing}$"


def _bracketed(item: str, quote: str = "") -> list[_Spelling]:
    return [_Spelling(f"[{quote}", item, quote + gap + quote, f"{quote}]") for gap in (",", ", ")]


def _separated(item: str) -> list[_Spelling]:
    return [_Spelling("", item, gap, "") for gap in (";", "; ", "|", ",", ", ")]


_JSON_TEXTS = _bracketed(r'[^"\\\x00-\x1f]+', '"')
_ID_LISTS = [
    *_JSON_TEXTS,
    *_bracketed(r"""[^'"\\\x00-\x1f()\[\]{}<>=:]+""", "'"),
    *_bracketed(_WORD, "'"),
    *_bracketed(_WHOLE),
    *_bracketed(_NO_JSON_VALUE),
    *_separated(_WORD),
]


def as_json(value: object) -> bytes:
    return to_json(value, bytes_mode="hex", fallback=str)


def read_column(name: str, column: pa.Array, mapping: MappingSettings) -> Column:
    kind, read = RECORD.field(name).type, cells.readers(mapping)[name]
    if _is_valid_text(column):
        if _is_text(column.type):
            return _from_texts(name, column.cast(pa.string()), read, mapping)
        if _casts_as_pydantic_reads(column.type, kind):
            return column.cast(kind, safe=False), np.zeros(len(column), np.bool_)
    return _from_cells(name, python_values(column), read)


def _from_texts(
    name: str, texts: pa.StringArray, read: Callable[[str], Any], mapping: MappingSettings
) -> Column:
    if usual := _usual_spellings(mapping).get(name):
        values, left = usual(texts)
    else:
        values, left = pa.nulls(len(texts), RECORD.field(name).type), np.ones(len(texts), np.bool_)
    if not left.any():
        return values, left
    encoded = texts.filter(left).dictionary_encode(null_encoding="encode")
    distinct, unread = _from_cells(name, encoded.dictionary.to_pylist(), read)
    others = distinct.take(encoded.indices), unread[encoded.indices.to_numpy()]
    return others if left.all() else mended((values, left), others)


def _from_cells(name: str, values: list[Any], read: Callable[[str], Any]) -> Column:
    """By way of JSON, as a whole row goes."""
    written = as_json([read(value) if type(value) is str else value for value in values])
    try:
        return from_values(name, from_json(written))
    except ValueError:  # It is nested too deeply.
        return pa.nulls(len(values), RECORD.field(name).type), np.ones(len(values), np.bool_)


def _usual_spellings(mapping: MappingSettings) -> dict[str, Callable[[pa.StringArray], Column]]:
    """A field that is not here has few distinct values, or no spelling that Arrow can split."""
    ids = partial(_lists, _ID_LISTS, pa.string())
    scores = _bracketed(_JSON_NUMBER)
    spellings: dict[str, Callable[[pa.StringArray], Column]] = {
        "request_id": _words,
        "query": lambda texts: (texts, np.zeros(len(texts), np.bool_)),
        "answer": lambda texts: (texts, as_mask(pc.equal(texts, ""))),
        "retrieved_texts": partial(_lists, _JSON_TEXTS, pa.string()),
        **dict.fromkeys(("retrieved_doc_ids", "retrieved_sources", "reranked_doc_ids"), ids),
    }
    if not mapping.timestamp_format:
        spellings["timestamp"] = iso_instants
    if mapping.decimal_mark != ",":
        scores += _separated(_DECIMAL)
        spellings |= {field.name: _numbers for field in RECORD if field.type == pa.float64()}
    return spellings | {"retrieval_scores": partial(_lists, scores, pa.float64())}


def _words(texts: pa.StringArray) -> Column:
    usual = pc.and_not(pc.match_substring_regex(texts, f"^{_WORD}$"), pc.is_in(texts, _NOT_IDS))
    return texts, as_mask(pc.invert(usual))


def _numbers(texts: pa.StringArray) -> Column:
    usual = pc.match_substring_regex(texts, f"^(?:{_DECIMAL}|{_WHOLE})$")
    return only(texts, usual).cast(pa.float64()), as_mask(pc.invert(usual))


def _lists(spellings: list[_Spelling], kind: pa.DataType, texts: pa.StringArray) -> Column:
    sample = texts.take(np.arange(0, len(texts), len(texts) // _SAMPLE + 1)).drop_null().to_pylist()
    best = max(spellings, key=lambda one: len([*filter(re.compile(one.pattern).match, sample)]))
    usual = pc.match_substring_regex(texts, best.pattern)
    inner = only(texts, usual)
    if best.opening:
        inner = pc.binary_slice(inner.view(pa.binary()), len(best.opening), -len(best.closing))
    lists = pc.split_pattern(inner.view(pa.string()), best.between)
    left = as_mask(pc.invert(usual))
    if kind == pa.string():
        left |= owners_of(lists, as_mask(pc.is_in(lists.values, _NOT_IDS)))
    return lists.cast(pa.list_(kind)), left


def _casts_as_pydantic_reads(source: pa.DataType, target: pa.DataType) -> bool:
    if pa.types.is_list(target):
        is_list = pa.types.is_list(source) or pa.types.is_large_list(source)
        return is_list and _casts_as_pydantic_reads(source.value_type, target.value_type)
    if target == INSTANT:
        return bool(pa.types.is_timestamp(source))
    if target == pa.float64():
        return source in (pa.float32(), pa.float64()) or pa.types.is_integer(source)
    return target == pa.string() and (_is_text(source) or pa.types.is_integer(source))


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


def _is_valid_text(column: pa.Array) -> bool:
    """A writer of Parquet may have cut a text inside a character."""
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
