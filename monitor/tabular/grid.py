"""Finds the header in a grid of cells, and makes rows of what is under it."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

from monitor.errors import InputError
from monitor.tabular.cut_text import mended_text
from monitor.tabular.rows import Row, Table, cell_text, column_name
from monitor.tabular.writer import unguard

ROWS_SEARCHED_FOR_HEADER = 50
_UNDECODED = re.compile("[\udc80-\udcff]")


def find_header(grid: Iterable[Sequence[str]], wanted: Collection[str]) -> tuple[int, int]:
    """How many wanted columns the best of the first rows names, and that row's index."""
    counts = [
        len({column_name(cell) for cell in cells if len(cell) < 200}.intersection(wanted))
        for cells in islice(grid, ROWS_SEARCHED_FOR_HEADER)
    ] or [0]
    return max(counts), counts.index(max(counts))


def no_header(name: str, wanted: Collection[str]) -> InputError:
    expected = ", ".join(islice(wanted, 8))
    return InputError(f"{name} has no header row with any of the columns {expected}.")


def from_grid(
    grid: Iterator[list[str]], header_index: int, name: str, wanted: Collection[str]
) -> Table:
    header = Header(next(islice(grid, header_index, None)), name, wanted)
    return Table(header.names, header.columns, header.rows(grid, header_index + 2))


class Header:
    def __init__(self, cells: list[str], name: str, wanted: Collection[str]) -> None:
        self.cells = cells
        self.names = [unguard(cell).strip() for cell in cells]
        self.columns: dict[str, int] = {}
        for index, column in enumerate(map(column_name, self.names)):
            if column in self.columns and column in wanted:
                raise InputError(f"{name} has the column {column} twice. Rename or delete one.")
            if column:
                self.columns.setdefault(column, index)

    def rows(self, grid: Iterable[list[str]], first_number: int) -> Iterator[Row]:
        for number, cells in enumerate(grid, first_number):
            if cells == self.cells or not any(map(str.strip, cells)):
                continue
            problem = ""
            if not (line := "".join(cells)).isascii() and _UNDECODED.search(line):
                cells = [mended_text(cell) or cell for cell in cells]
                if _UNDECODED.search("".join(cells)):
                    problem = (
                        "it is not in the encoding of the rows before it. Save the file as UTF-8."
                    )
                    cells = list(map(cell_text, cells))
            if any(map(str.strip, cells[len(self.names) :])):
                problem = "it has more cells than the header. Put quotes around lists and text."
            yield Row(number, [unguard(cell) for cell in cells], self.columns, problem=problem)
