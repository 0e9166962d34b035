"""CSV, with whichever separator makes the header."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator

from monitor.errors import InputError
from monitor.tabular.grid import find_header, from_grid, no_header
from monitor.tabular.rows import Table

MAX_CELL_LENGTH = 8 * 2**20
SEPARATORS = ",;\t|"


def read_separated(start: str, lines: Iterable[str], name: str, wanted: Collection[str]) -> Table:
    """`start` is a copy of the first of the lines, in which the header is looked for."""
    separator, header_index = find_separator(start, name, wanted)
    return from_grid(split(lines, separator, name), header_index, name, wanted)


def find_separator(start: str, name: str, wanted: Collection[str]) -> tuple[str, int]:
    """With the index of the header's row."""
    csv.field_size_limit(MAX_CELL_LENGTH)
    found = {
        separator: find_header(split(io.StringIO(start, ""), separator, name, strict=False), wanted)
        for separator in SEPARATORS
    }
    separator = max(found, key=lambda separator: found[separator][0])
    matches, header_index = found[separator]
    if matches == 0:
        raise no_header(name, wanted)
    return separator, header_index


def split(
    lines: Iterable[str], separator: str, name: str, number: int = 1, *, strict: bool = True
) -> Iterator[list[str]]:
    """`number` is that of the first row."""
    try:
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict):
            yield cells
            number += 1
    except csv.Error as error:
        raise InputError(
            f"{name}, row {number}: a quoted cell is not closed properly, "
            f"or a cell is over {MAX_CELL_LENGTH >> 20} MiB ({error})."
        ) from None
