"""Reads TREC qrels and runs straight into columns."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray
from pyarrow import csv

from monitor.errors import InputError
from monitor.evaluate.formats.passage_lists import PassageLists
from monitor.quality.ranking import Floats, Ints
from monitor.tabular.reader import decode

_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_START = r"(?:\s|#.*\n)*+[^\s{\[]\S*[ \t]+(?:[Qq]0|[\d.]+)[ \t]+\S+[ \t]+" + _NUMBER


@dataclass(frozen=True)
class Layout:
    first_line: re.Pattern[str]
    value_column: int
    fields: str

    def matches(self, start: str) -> bool:
        return bool(self.first_line.match(start))


QRELS = Layout(re.compile(_START + r"[ \t]*(?:[\r\n]|$)"), 3, "query 0 passage grade")
RUN = Layout(re.compile(_START + r"[ \t]+" + _NUMBER), 4, "query Q0 passage rank score name")


class Lines(NamedTuple):
    """Of a file with a line for each query and passage."""

    ids: list[str]
    query: Ints
    """Each line's place in `ids`."""
    docs: pa.Array
    values: Floats

    @classmethod
    def of(cls, queries: pa.ChunkedArray, docs: pa.ChunkedArray, values: Floats) -> "Lines":
        # A query's lines nearly always stand together, so only each stretch's first is looked up.
        stretches = pc.run_end_encode(queries).chunks
        encoded = pa.concat_arrays([each.values for each in stretches]).dictionary_encode()
        lengths = np.concatenate([np.diff(each.run_ends, prepend=0) for each in stretches])
        query = np.repeat(encoded.indices.to_numpy().astype(np.int64), lengths)
        return cls(encoded.dictionary.to_pylist(), query, docs.combine_chunks(), values)


def as_qrels(lines: Lines, name: str) -> tuple[list[str], PassageLists]:
    """The query ids, and the grades of each."""
    ids, query, docs, grades = lines
    codes = docs.dictionary_encode().indices.to_numpy()
    _, first, pair = np.unique(query * len(docs) + codes, return_index=True, return_inverse=True)
    for place in np.flatnonzero(grades[first][pair] != grades)[:1]:
        raise InputError(
            f"{name} gives passage {docs[place].as_py()!r} two different grades "
            f"for query {ids[query[place]]!r}."
        )
    return ids, PassageLists(np.bincount(query[first]), docs.take(first), grades[first])


def as_run(lines: Lines) -> tuple[list[str], PassageLists]:
    """The query ids, and the results of each in trec_eval's order."""
    ids, query, docs, scores = lines
    single = as_compared(scores)
    rises = (query[1:] == query[:-1]) & (single[1:] > single[:-1])
    if rises.any() or np.any(query[1:] < query[:-1]):
        order = np.lexsort((-single, query))
        query, docs, scores, single = query[order], docs.take(order), scores[order], single[order]
    if (untied := _break_ties(query, docs, single)) is not None:
        docs, scores = docs.take(untied), scores[untied]
    return ids, PassageLists(np.bincount(query), docs, scores)


def as_compared(scores: ArrayLike) -> NDArray[np.float32]:
    """trec_eval holds scores in single precision, so those that differ only beyond it tie."""
    with np.errstate(over="ignore"):
        return np.asarray(scores, np.float64).astype(np.float32)


def _break_ties(query: Ints, docs: pa.Array, scores: NDArray[np.float32]) -> Ints | None:
    """Equal scores go by id, descending. Only the tied rows are sorted, as text is slow to sort."""
    as_before = np.append(False, (query[1:] == query[:-1]) & (scores[1:] == scores[:-1]))
    tied = np.flatnonzero(as_before | np.append(as_before[1:], False))
    if len(tied) == 0:
        return None
    ties = pa.table({"tie": np.cumsum(~as_before[tied]), "doc": docs.take(tied)})
    order = np.arange(len(docs))
    order[tied] = tied[pc.sort_indices(ties, [("tie", "ascending"), ("doc", "descending")])]
    return order


def read(data: bytes, name: str, layout: Layout) -> Lines:
    if not data.isascii():
        data = decode(data, name).encode()
    queries, docs, values = _read_regular(data, layout) or _read_ragged(data, name, layout)
    return Lines.of(queries, docs, values.to_numpy())


def _read_regular(data: bytes, layout: Layout) -> Sequence[pa.ChunkedArray] | None:
    """Four times as fast, where each line has the same fields with one space or tab between."""
    separator = "\t" if b"\t" in data else " "
    padded = (separator == "\t" and b" " in data) or separator.encode() * 2 in data[:65536]
    if padded or data.startswith(b"#"):
        return None
    names = layout.fields.split()
    types = {"query": pa.string(), "passage": pa.string(), names[layout.value_column]: pa.float64()}
    with suppress(pa.ArrowException):
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names),
            csv.ParseOptions(delimiter=separator, quote_char=False),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        columns = list(table.columns)
        if not any(column.null_count for column in columns) and _all_finite(columns[2]):
            return columns
    return None


def _read_ragged(data: bytes, name: str, layout: Layout) -> Sequence[pa.ChunkedArray]:
    whole = pa.array([data], pa.binary()).cast(pa.string())
    lines = pc.ascii_trim_whitespace(
        pc.split_pattern(whole, "\n" if b"\n" in data else "\r").values
    )
    used = pc.and_not(pc.not_equal(lines, ""), pc.starts_with(lines, "#"))
    words = pc.ascii_split_whitespace(lines.filter(used))
    with suppress(pa.ArrowException):
        queries, docs, values = (pc.list_element(words, n) for n in (0, 2, layout.value_column))
        if _all_finite(numbers := values.cast(pa.float64())):
            return [pa.chunked_array([column]) for column in (queries, docs, numbers)]
    well_formed = (
        rf"^(\S+\s+){{{layout.value_column}}}[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?(\s|$)"
    )
    bad = pc.index(pc.and_not(used, pc.match_substring_regex(lines, well_formed)), True).as_py()
    raise InputError(
        f"{name}, line {bad + 1}: expected '{layout.fields}', not {lines[bad].as_py()[:80]!r}."
    )


def _all_finite(values: pa.Array) -> bool:
    return bool(pc.all(pc.is_finite(values)).as_py())
