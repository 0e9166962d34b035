"""Tells, a column at a time, which records `LogRecord` might reject or change.

The checks are made from pydantic's own schema of the record. They never reject: they only say
which records must go through pydantic after all, and may say so of a sound one.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.passages.ids import FAISS_PADDING
from monitor.records import BESIDE_IDS, PRINTED, LogRecord

Mask = NDArray[np.bool_]
Schema = Mapping[str, Any]
_Check = Callable[[pa.Array], Mask]

_LONGEST_CHARACTER = 4
_OUT_OF_BOUNDS = {"ge": pc.less, "gt": pc.less_equal, "le": pc.greater, "lt": pc.greater_equal}
_NO_LIMITS = {"type", "metadata", "strict", "fail_fast", "microseconds_precision"}


def _field_schemas() -> dict[str, Schema]:
    lining_up: Any = LogRecord.__pydantic_core_schema__
    schemas = {}
    for name, field in lining_up["schema"]["schema"]["fields"].items():
        schema = field["schema"]
        # In a column, an absent field and a null are the same.
        is_optional = schema["type"] == "default" and schema.get("default", ...) is None
        schemas[name] = schema["schema"] if is_optional else schema
    return schemas


FIELDS = _field_schemas()
"""Each is a choice between the field's clean form and a function that tidies other forms."""
CLEAN: dict[str, Schema] = {name: schema["choices"][0] for name, schema in FIELDS.items()}


def doubtful(columns: Mapping[str, pa.Array]) -> Mask:
    """For columns of the record's own types."""
    found = _not_lined_up(columns)
    for name, check in _CHECKS.items():
        found |= check(columns[name])
    return found


def as_mask(truths: pa.Array) -> Mask:
    """A null is false."""
    known = pc.and_kleene(truths, truths.is_valid()) if truths.null_count else truths
    mask: Mask = known.to_numpy(zero_copy_only=False)
    return mask


def check_for(schema: Schema) -> _Check:
    """Raises LookupError for a type or a limit that has no check here."""
    nullable = schema["type"] == "nullable"
    schema = schema["schema"] if nullable else schema
    checks = [_limit(schema["type"], key, schema[key]) for key in schema.keys() - _NO_LIMITS]
    checks += _OF_TYPE[schema["type"]]

    def check(values: pa.Array) -> Mask:
        found = np.zeros(len(values), np.bool_)
        if values.null_count and not nullable:
            found |= as_mask(values.is_null())
        for one in checks if values.null_count < len(values) else ():
            found |= one(values)
        return found

    return check


def _limit(kind: str, key: str, limit: Any) -> _Check:
    if key in _OUT_OF_BOUNDS:
        return lambda values: as_mask(_OUT_OF_BOUNDS[key](values, pa.scalar(limit, values.type)))
    match kind, key:
        case "str", "min_length":
            too_few = _LONGEST_CHARACTER * (limit - 1)
            return lambda values: _where_valid(values, _text_bytes(values) <= too_few)
        case "str", "max_length":
            return lambda values: _text_bytes(values) > limit
        case "list" | "dict", "max_length":
            return lambda values: _lengths(values) > limit
        case "literal", "expected":
            allowed = [*limit, None]
            return lambda values: ~as_mask(pc.is_in(values, pa.array(allowed)))
        case "list", "items_schema":
            of_items = check_for(limit)
            return lambda values: owners_of(values, of_items(values.values))
        case "dict", "keys_schema" | "values_schema":
            of_part, part = check_for(limit), int(key == "values_schema")
            return lambda values: owners_of(values, of_part(values.values.field(part)))
    raise LookupError(f"LogRecord has a limit that columns are not checked for: {kind} {key}")


_OF_TYPE: dict[str, list[_Check]] = {
    **{kind: [] for kind in ("str", "datetime", "literal", "list", "dict")},
    "float": [lambda values: as_mask(pc.invert(pc.is_finite(values)))],
}


def _not_lined_up(columns: Mapping[str, pa.Array]) -> Mask:
    """Where `LogRecord._line_up_results` has anything to do."""
    ids = columns["retrieved_doc_ids"]
    counts = _lengths(ids)
    found = as_mask(ids.is_null())
    for name in BESIDE_IDS:
        if columns[name].null_count < len(ids):
            found |= _where_valid(columns[name], _lengths(columns[name]) != counts)
    first_ids = firsts(ids)
    for start in PRINTED:
        found |= as_mask(pc.starts_with(first_ids, start))
    for lists in (ids, columns["reranked_doc_ids"]):
        if len(lists.values):
            found |= owners_of(lists, as_mask(pc.equal(lists.values, FAISS_PADDING)))
    if len(columns["retrieved_texts"].values):
        found |= _where_valid(columns["retrieved_texts"], _not_distinct(ids))
    return found


def _not_distinct(lists: pa.ListArray) -> Mask:
    offsets = lists.offsets.to_numpy()
    items = lists.values[offsets[0] : offsets[-1]]
    owners = np.repeat(np.arange(len(lists)), _steps(offsets))
    codes = items.dictionary_encode(null_encoding="encode").indices.to_numpy()
    pairs = np.sort(owners << 32 | codes)
    found = np.zeros(len(lists), np.bool_)
    found[pairs[1:][pairs[1:] == pairs[:-1]] >> 32] = True
    found[owners[as_mask(items.is_null())]] = True
    return found


def firsts(lists: pa.ListArray) -> pa.Array:
    offsets = lists.offsets.to_numpy()
    return lists.values.take(pa.array(offsets[:-1], mask=offsets[:-1] == offsets[1:]))


def owners_of(lists: pa.ListArray, items: Mask) -> Mask:
    """The lists that hold any of these items."""
    if not items.any():
        return np.zeros(len(lists), np.bool_)
    before = np.searchsorted(np.flatnonzero(items), lists.offsets.to_numpy())
    return np.asarray(before[1:] > before[:-1])


def _lengths(lists: pa.ListArray) -> NDArray[np.int32]:
    return _steps(lists.offsets.to_numpy())


def _text_bytes(texts: pa.StringArray) -> NDArray[np.int32]:
    return _steps(np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, texts.offset * 4))


def _steps(offsets: NDArray[np.int32]) -> NDArray[np.int32]:
    return offsets[1:] - offsets[:-1]


def _where_valid(values: pa.Array, found: Mask) -> Mask:
    return found & as_mask(values.is_valid()) if values.null_count else found


_CHECKS = {name: check_for(schema) for name, schema in CLEAN.items()}
