"""CSV of any size, as blocks of Arrow columns.

Arrow splits a block that is plainly written. Python's reader, which has the last word on what a
file means, splits any other.
"""

import codecs
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import length_hint

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from monitor.limits import MIB
from monitor.tabular.grid import Header
from monitor.tabular.reader import stream_text
from monitor.tabular.rows import Row, column_name
from monitor.tabular.separated import MAX_CELL_LENGTH, find_separator, split
from monitor.tabular.writer import unguard

# Past the allocator's limit of 2 MiB, each copy of a block would be fresh pages.
BLOCK_LENGTH = 3 * MIB // 2
_BLOCK_LINES = 20_000
_MOST_LINES_OF_A_ROW = 1_000
# Most scripts. The class of all letters takes milliseconds to compile, for each block.
_NO_SPACE = r"[!-~\x{C0}-\x{167F}\x{3001}-\x{D7FF}]"


@dataclass(frozen=True)
class CellBlock:
    numbers: Sequence[int]
    """Of each row, as a spreadsheet has them."""
    columns: list[pa.Array]
    """Text, one for each header."""
    uneven: dict[int, Row] = field(default_factory=dict)
    """By index, the rows with a problem or another number of cells. They are empty in `columns`."""


def stream_table(
    stream: io.BufferedIOBase, name: str, known: Collection[str]
) -> tuple[Sequence[str], Iterator[CellBlock]]:
    """The headers, and the rows under them. Those read before an error are still given out."""
    wanted = dict.fromkeys(map(column_name, known))
    start, pieces = stream_text(stream, name)
    lines = _Lines(pieces)
    separator, index = find_separator(start, name, wanted)
    header = Header(next(islice(split(lines, separator, name), index, None)), name, wanted)
    return header.names, _blocks(lines, separator, header, name, index + 2)


class _Lines(Iterator[str]):
    """One at a time, or many as one text."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces, self._begun = pieces, io.StringIO()

    def __next__(self) -> str:
        while not (line := self._begun.readline()):
            self._begun = io.StringIO(next(self._pieces), newline="")
        return line

    def block(self) -> str:
        """Up to the likely end of a row. An error is left for whoever reads on."""
        held, length, count, quotes = [], 0, 0, 0
        try:
            for text in chain([self._begun.read()], self._pieces):
                held.append(text)
                length, count = length + len(text), count + (text.count("\n") or text.count("\r"))
                quotes += text.count('"')
                if length >= BLOCK_LENGTH or count >= _BLOCK_LINES:
                    break
            for line in islice(self, _MOST_LINES_OF_A_ROW * (quotes % 2)):
                held.append(line)
                if line.count('"') % 2 or (length := length + len(line)) >= MAX_CELL_LENGTH:
                    break
        except Exception as error:
            self._pieces = _raising(error)
        return "".join(held)


def _blocks(
    lines: _Lines, separator: str, header: Header, name: str, number: int
) -> Iterator[CellBlock]:
    while text := lines.block():
        if columns := _split_by_arrow(text, separator, header):
            yield CellBlock(range(number, number + len(columns[0])), columns)
            number += len(columns[0])
            continue
        pending, grid = iter(io.StringIO(text, newline="").readlines()), []
        try:
            for cells in split(chain(pending, lines), separator, name, number):
                grid.append(cells)
                if not length_hint(pending):
                    break
        finally:
            if rows := list(header.rows(grid, number)):
                yield _of_rows(rows, len(header.names))
        number += len(grid)
    next(lines, None)


def _raising(error: Exception) -> Iterator[str]:
    yield from ()
    raise error


def _split_by_arrow(text: str, separator: str, header: Header) -> list[pa.Array] | None:
    """None wherever `Header.rows` might do more than take the guards off."""
    between = re.escape(separator)
    # Unlike Python, Arrow keeps a space before a cell, and lets text follow a closing quote.
    cell = rf'(?:"(?:[^"]|"")*"|[^ "{between}\r\n][^{between}\r\n]*|)'
    names = list(map(str, range(len(header.names))))
    try:
        data = text.encode() if text.endswith("\n") else text.encode() + b"\n"
        if len(text) > MAX_CELL_LENGTH or data.startswith(codecs.BOM_UTF8):
            return None
        plain = rf"^(?:{cell}(?:{between}{cell})*\r?\n)*$"
        if not pc.match_substring_regex(pa.scalar(data), plain).as_py():
            return None
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except (UnicodeError, pa.ArrowInvalid):
        return None
    columns = [column.chunk(0) for column in table.combine_chunks().columns]
    return None if _may_skip_a_row(columns, header) else list(map(_unguarded, columns))


def _may_skip_a_row(columns: list[pa.Array], header: Header) -> bool:
    """An empty one, or the header again."""
    empty = repeated = pa.repeat(True, len(columns[0]))
    for column, written in zip(columns, header.cells, strict=True):
        empty = pc.and_not(empty, pc.match_substring_regex(column, _NO_SPACE))
        repeated = pc.and_(repeated, pc.equal(column, written))
        if not (empty.true_count or repeated.true_count):
            return False
    return True


def _unguarded(column: pa.Array) -> pa.Array:
    if not pc.starts_with(column, "'").true_count:
        return column
    return pa.array(map(unguard, column.to_pylist()), pa.string())


def _of_rows(rows: list[Row], width: int) -> CellBlock:
    uneven = {n: row for n, row in enumerate(rows) if row.problem or len(row.values) != width}
    even = ([""] * width if n in uneven else row.values for n, row in enumerate(rows))
    columns = [pa.array(cells, pa.string()) for cells in zip(*even, strict=True)]
    return CellBlock([row.number for row in rows], columns, uneven)
