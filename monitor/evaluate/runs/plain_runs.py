"""Reads a JSON Lines run straight into columns, where only its ids and scores matter."""

import json
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.evaluate.formats.id_lists import IdLists
from monitor.evaluate.formats.names import CASE_ID, QUESTION
from monitor.evaluate.runs.retrieval import (
    ANSWER,
    FAISS_PADDING,
    RERANKED,
    RESULTS,
    SCORES,
    TENANTS,
    TEXTS,
)
from monitor.limits import MAX_RESULTS
from monitor.tabular.rows import column_name

_LONGEST_FIRST_LINE = 2**20
_ROLES = {"id": CASE_ID, "question": QUESTION, "docs": RESULTS, "scores": SCORES}
_MEANINGFUL = {
    *CASE_ID,
    *QUESTION,
    *RESULTS,
    *SCORES,
    *RERANKED,
    *TEXTS,
    *TENANTS,
    *ANSWER,
    "error",
}
_SCALARS = {str: pa.string(), int: pa.float64(), float: pa.float64(), bool: pa.bool_()}


@dataclass(frozen=True)
class PlainRun:
    ids: list[str]
    results: IdLists
    has_questions: bool


def read_plain_run(data: bytes) -> PlainRun | None:
    """None for a file that must be read record by record.

    That reader stays the judge of whatever is irregular, so this one never complains.
    """
    with suppress(ValueError, RecursionError, pa.ArrowException):
        first = json.loads(data[:_LONGEST_FIRST_LINE].partition(b"\n")[0])
        if isinstance(first, dict) and (keys := _keys_by_role(first)):
            return _read(data, first, keys)
    return None


def _keys_by_role(record: dict[str, object]) -> dict[str, str] | None:
    keys = {role: key for role in _ROLES for key in record if column_name(key) in _ROLES[role]}
    others_are_idle = all(
        value is None or (type(value) in _SCALARS and column_name(key) not in _MEANINGFUL)
        for key, value in record.items()
        if key not in keys.values()
    )
    return keys if others_are_idle and "id" in keys and "docs" in keys else None


def _read(data: bytes, first: dict[str, object], keys: dict[str, str]) -> PlainRun | None:
    from pyarrow import json as arrow_json

    types = {
        "id": _id_type(first[keys["id"]]),
        "question": pa.string(),
        "docs": pa.list_(_id_type(first[keys["docs"]])),
        "scores": pa.list_(pa.float64()),
    }
    # Every record must be like the first: one that adds a field or fills in a null is refused.
    like_first = {key: _SCALARS.get(type(value), pa.null()) for key, value in first.items()}
    schema = pa.schema(like_first | {key: types[role] for role, key in keys.items()})
    options = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
    table = arrow_json.read_json(pa.BufferReader(data), parse_options=options)
    table.validate(full=True)
    columns = {role: table[key].combine_chunks() for role, key in keys.items()}
    ids, docs = columns["id"].cast(pa.string()), columns["docs"].flatten().cast(pa.string())
    if any(column.null_count for column in columns.values()) or not (_tidy(ids) and _tidy(docs)):
        return None
    counts = columns["docs"].value_lengths().to_numpy().astype(np.int64)
    if counts.max() > MAX_RESULTS or len(ids.unique()) < len(ids):
        return None
    scores = np.full(len(docs), np.nan)
    if "scores" in columns:
        if not np.array_equal(columns["scores"].value_lengths(), counts):
            return None
        scores = columns["scores"].flatten().to_numpy(zero_copy_only=False)
    return PlainRun(ids.to_pylist(), IdLists(counts, docs, scores), "question" in keys)


def _id_type(example: object) -> pa.DataType:
    one = example[0] if isinstance(example, list) and example else example
    return pa.int64() if isinstance(one, int) else pa.string()


def _tidy(ids: pa.Array) -> bool:
    """Whether each id is fit to use as it stands."""
    unfit = pc.or_(pc.equal(ids, ""), pc.equal(ids, FAISS_PADDING))
    return not ids.null_count and not unfit.true_count and pc.utf8_trim_whitespace(ids).equals(ids)
