"""Runs and qrels with no header: a query, a passage, and a rank, a score or a grade."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from monitor.errors import InputError
from monitor.evaluate.formats import trec
from monitor.evaluate.formats.passage_lists import PassageLists
from monitor.passages.presets import Preset
from monitor.quality.ranking import ranks_within
from monitor.tabular.grid import find_header
from monitor.tabular.reader import decode

_NUMBER = r'"?[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?"?'
_LINES = {
    mark: re.compile(rf"[^\s{{\[{mark}]++ *+{mark}[^{mark}]++(?:{mark} *+{_NUMBER} *+){{1,2}}")
    for mark in "\t,;"
} | {" ": re.compile(rf"[^\s{{\[]\S*\s+\S+(?:\s+{_NUMBER}){{1,2}}")}
_LINES_TRIED = 50
# Grades seldom count up this far for every query.
_RANKS_BEYOND_DOUBT = 4


def separator_of(start: str, known: Collection[str]) -> str | None:
    """None unless most of the first lines have this form, and no other is a header."""
    lines = [line for line in map(str.strip, start.splitlines()) if line.strip(",;")]
    # The last may be cut short.
    tried = lines[: min(_LINES_TRIED, len(lines) - 1) or 1]
    for mark, form in _LINES.items():
        others = [line for line in tried if not form.fullmatch(line)]
        if 2 * len(others) < len(tried):
            headers = (re.split(rf"[{mark}\t,;|]", line) for line in others)
            return None if find_header(headers, known)[0] else mark
    return None


def read_qrels(
    data: bytes, name: str, separator: str, preset: Preset | None
) -> tuple[list[str], PassageLists]:
    lines, more = _read(data, name, separator)
    is_named = preset is not None and "grade" in preset.columns
    is_run = not is_named and _count_up(lines) and lines.values.max() >= _RANKS_BEYOND_DOUBT
    if is_run or more is not None:
        raise InputError(
            f"{name} looks like a run, not a golden set. Are the two files swapped? "
            "If it holds a query, a passage and a grade on each line, add --preset qrels."
        )
    return trec.as_qrels(lines, name)


def read_run(
    data: bytes, name: str, separator: str, preset: Preset | None
) -> tuple[list[str], PassageLists] | None:
    """None for four columns that are not ranks and scores, as those of TREC's qrels are not."""
    lines, scores = _read(data, name, separator)
    named = preset.columns[-1] if preset and preset.columns else None
    if named == "rank" or (named != "score" and _count_up(lines)):
        order = np.lexsort((lines.values, lines.query))
        values = np.full(len(order), np.nan) if scores is None else scores[order]
        return lines.ids, PassageLists(np.bincount(lines.query), lines.docs.take(order), values)
    if scores is not None:
        return None
    steps = np.diff(lines.values)[np.diff(lines.query) == 0]
    only_rise = (steps > 0).any() and not (steps < 0).any()
    if named != "score" and (only_rise or not (lines.values % 1).any()):
        raise InputError(
            f"{name} has no header, and its third column could be several things. Add --preset "
            "msmarco if lower is better, as with ranks, or --preset ranx if higher is."
        )
    return trec.as_run(lines)


def _count_up(lines: trec.Lines) -> bool:
    """Whether each query's numbers are 1, 2, 3 in the file's order, or all start from 0."""
    offsets = lines.values[np.argsort(lines.query, kind="stable")]
    offsets = offsets - ranks_within(np.bincount(lines.query))
    return bool((offsets == 0).all() or (offsets == -1).all())


def _read(data: bytes, name: str, separator: str) -> tuple[trec.Lines, np.ndarray | None]:
    """The first three columns, and any fourth."""
    if not data.isascii() or b"\0" in data[:64]:
        data = decode(data, name).encode()
    if separator == " ":
        data = re.sub(rb"(?m)^[ \t]+|[ \t]+(?=[ \t\r\n]|\Z)", b"", data).replace(b"\t", b" ")
    with suppress(pa.ArrowException, ValueError):
        queries, docs, third, *more = _columns(data, separator)
        numbers = [column.cast(pa.float64()).to_numpy() for column in (third, *more)]
        is_whole = not any(pc.any(pc.equal(ids, "")).as_py() for ids in (queries, docs))
        if is_whole and np.isfinite(numbers[0]).all():
            return trec.Lines.of(queries, docs, numbers[0]), numbers[1] if more else None
    lines = [
        (n, line.strip())
        for n, line in enumerate(data.decode().splitlines(), 1)
        if line.strip(" \t,;")
    ]
    form, width = _LINES[separator], lines[0][1].count(separator)
    odd = (one for one in lines if not form.fullmatch(one[1]) or one[1].count(separator) != width)
    number, line = next(odd, lines[0])
    raise InputError(
        f"{name}, line {number}: expected a query, a passage and a number, not {line[:80]!r}. "
        "A header would have to name query_id and doc_id."
    )


def _columns(data: bytes, separator: str) -> list[pa.ChunkedArray]:
    """Without the rows and columns that are empty."""
    table = csv.read_csv(
        pa.BufferReader(data.lstrip() + b"\n"),
        csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
        csv.ParseOptions(
            delimiter=separator,
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        ),
        csv.ConvertOptions(column_types={f"f{column}": pa.string() for column in range(8)}),
    )
    cells = [pc.utf8_trim_whitespace(column) for column in table.columns]
    used = reduce(pc.or_, (pc.not_equal(column, "") for column in cells))
    return [column.filter(used) for column in cells if pc.any(pc.not_equal(column, "")).as_py()]
