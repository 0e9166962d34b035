"""Reads CSV, TSV, workbooks, JSON Lines and JSON lists, whatever the file is called."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from monitor.errors import InputError
from monitor.tabular.rows import Row, Table, cell_text, column_name
from monitor.tabular.writer import unguard

MAX_BYTES = 256 * 2**20
MAX_JSON_KEYS = 500
ROWS_SEARCHED_FOR_HEADER = 50
SEPARATORS = ",;\t|"
# What spreadsheets save in. Among all known encodings, a file with few accents is often misjudged.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "cp932", "gb18030"]
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')


def read_table(data: bytes, name: str, known: Collection[str]) -> Table:
    """The table whose header has the most of the `known` columns.

    That one test finds the sheet, the separator and the header under any title rows.
    """
    if len(data) > MAX_BYTES:
        raise InputError(f"{name} is larger than {MAX_BYTES >> 20} MiB. Split it into parts.")
    wanted = dict.fromkeys(map(column_name, known))
    if data.startswith(_WORKBOOK_SIGNATURES):
        return _read_workbook(data, name, wanted)
    text = decode(data, name)
    if not text or text.isspace():
        raise InputError(f"{name} is empty.")
    if JSON_START.match(text):
        return _read_json(text, name)
    return _read_separated(text, name, wanted)


def decode(data: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    # Passages may be odd text, or speak of charsets. Neither may count against valid UTF-8.
    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False)
    match = max(matches, key=lambda match: "utf_8" in match.could_be_from_charset, default=None)
    if match is None:
        raise InputError(f"{name} is not text in an encoding that can be told. Save it as UTF-8.")
    return str(match)


def _read_workbook(data: bytes, name: str, wanted: Collection[str]) -> Table:
    from monitor.tabular.workbook import read_sheets

    sheets = read_sheets(data, name)
    found = {title: _find_header(grid, wanted) for title, grid in sheets.items()}
    most = max((matches for matches, _ in found.values()), default=0)
    best = [title for title, (matches, _) in found.items() if matches == most]
    if most == 0:
        raise _no_header(name, wanted)
    filled = [title for title in best if len(sheets[title]) > found[title][1] + 1] or best[:1]
    if any(sheets[title] != sheets[filled[0]] for title in filled):
        raise InputError(
            f"{name} has the table on several sheets ({', '.join(filled)}). Keep one of them."
        )
    return _from_grid(iter(sheets[filled[0]]), found[filled[0]][1], name, wanted)


def _read_separated(text: str, name: str, wanted: Collection[str]) -> Table:
    csv.field_size_limit(MAX_BYTES)
    start = text[: 2**18]
    found = {
        separator: _find_header(_split(start, separator, name, strict=False), wanted)
        for separator in SEPARATORS
    }
    separator = max(found, key=lambda separator: found[separator][0])
    matches, header_index = found[separator]
    if matches == 0:
        raise _no_header(name, wanted)
    return _from_grid(_split(text, separator, name, strict=True), header_index, name, wanted)


def _split(text: str, separator: str, name: str, *, strict: bool) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):  # noqa: B007
            yield cells
    except csv.Error as error:
        raise InputError(
            f"{name}, row {number + 1}: a quoted cell is not closed properly ({error})."
        ) from None


def _find_header(grid: Iterable[Sequence[str]], wanted: Collection[str]) -> tuple[int, int]:
    """How many wanted columns the best of the first rows names, and that row's index."""
    counts = [
        len({column_name(cell) for cell in cells if len(cell) < 200}.intersection(wanted))
        for cells in islice(grid, ROWS_SEARCHED_FOR_HEADER)
    ] or [0]
    return max(counts), counts.index(max(counts))


def _no_header(name: str, wanted: Collection[str]) -> InputError:
    expected = ", ".join(islice(wanted, 8))
    return InputError(f"{name} has no header row with any of the columns {expected}.")


def _from_grid(
    grid: Iterator[list[str]], header_index: int, name: str, wanted: Collection[str]
) -> Table:
    header_cells = next(islice(grid, header_index, None))
    headers = [unguard(cell).strip() for cell in header_cells]
    columns: dict[str, int] = {}
    for index, column in enumerate(map(column_name, headers)):
        if column in columns and column in wanted:
            raise InputError(f"{name} has the column {column} twice. Rename or delete one.")
        if column:
            columns.setdefault(column, index)

    def rows() -> Iterator[Row]:
        for number, cells in enumerate(grid, header_index + 2):
            if cells == header_cells or not any(map(str.strip, cells)):
                continue
            problem = ""
            if any(map(str.strip, cells[len(headers) :])):
                problem = "it has more cells than the header. Put quotes around lists and text."
            yield Row(number, [unguard(cell) for cell in cells], columns, problem=problem)

    return Table(headers, columns, rows())


def _read_json(text: str, name: str) -> Table:
    unit, items = json_items(text, name)
    headers: list[str] = []
    columns: dict[str, int] = {}
    rows = []
    for number, item in items:
        if not isinstance(item, dict):
            raise InputError(f"{name}, {unit} {number}: expected a JSON object.")
        for key in item:
            if columns.setdefault(column_name(key), len(headers)) == len(headers):
                headers.append(key)
        if len(headers) > MAX_JSON_KEYS:
            raise InputError(f"{name} has more than {MAX_JSON_KEYS} different keys.")
        values = [""] * len(headers)
        for key, value in item.items():
            values[columns[column_name(key)]] = cell_text(value)
        rows.append(Row(number, values, columns, unit))
    return Table(headers, columns, iter(rows))


def json_items(text: str, name: str) -> tuple[str, Iterable[tuple[int, object]]]:
    if text.lstrip().startswith("["):
        return "item", enumerate(_parse_json(text, name, 1), 1)
    with suppress(ValueError, RecursionError):
        return "item", [(1, json.loads(text))]
    lines = enumerate(io.StringIO(text, newline=None), 1)
    return "line", ((n, _parse_json(line.strip(), name, n)) for n, line in lines if line.strip())


def _parse_json(text: str, name: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{name}, line {line}: not valid JSON ({error.msg}).") from None
    except (ValueError, RecursionError):
        raise InputError(
            f"{name}, line {first_line}: JSON too deep or a number too long."
        ) from None
