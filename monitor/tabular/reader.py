"""Reads CSV, TSV, workbooks, JSON Lines and JSON lists, whatever the file is called."""

import codecs
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from monitor.errors import InputError
from monitor.tabular.cut_text import mended_utf8
from monitor.tabular.grid import find_header, from_grid, no_header
from monitor.tabular.rows import Row, Table, cell_text, column_name
from monitor.tabular.separated import read_separated

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

MAX_BYTES = 256 * 2**20
MAX_JSON_KEYS = 500
MAX_LINE_LENGTH = 32 * 2**20
# What spreadsheets save in. Among all known encodings, a file with few accents is often misjudged.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "cp932", "gb18030"]
_HEAD_BYTES, _PIECE_BYTES = 2**18, 2**16
_LAST_LINE_END = re.compile(rb"\xff\xfe(?:..)*\n\0|.*[\r\n]", re.DOTALL)
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BYTE_ORDER_MARKS = b"\xef\xbb\xbf\xff\xfe"
JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')


def read_table(data: bytes, name: str, known: Collection[str]) -> Table:
    """The table whose header has the most of the `known` columns.

    That one test finds the sheet, the separator and the header under any title rows.
    """
    _refuse_large(data, name)
    wanted = dict.fromkeys(map(column_name, known))
    if data.startswith(_WORKBOOK_SIGNATURES):
        return _read_workbook(data, name, wanted)
    text = decode_bounded(data, name)
    if JSON_START.match(text) or name.lower().endswith((".json", ".jsonl")):
        return _read_json(text, name)
    table = read_separated(text[:_HEAD_BYTES], io.StringIO(text, newline=""), name, wanted)
    if text.endswith(("\n", "\r")):
        return table
    return replace(table, rows=_doubting_the_last(table), unended=True)


def decode_bounded(data: bytes, name: str) -> str:
    _refuse_large(data, name)
    text = decode(data, name)
    if not text or text.isspace():
        raise InputError(f"{name} is empty.")
    return text


def _refuse_large(data: bytes, name: str) -> None:
    if len(data) > MAX_BYTES:
        raise InputError(f"{name} is larger than {MAX_BYTES >> 20} MiB. Split it into parts.")


def ascii_start(data: bytes) -> str:
    """Enough of a file to tell its format by, which its encoding does not change."""
    return data[:65536].replace(b"\0", b"").lstrip(_BYTE_ORDER_MARKS).decode("ascii", "replace")


def is_json(data: bytes, name: str) -> bool:
    return name.lower().endswith((".json", ".jsonl")) or bool(JSON_START.match(ascii_start(data)))


def _doubting_the_last(table: Table) -> Iterator[Row]:
    """A last line that is unended, and the only short one, has been cut off."""
    last, others_are_whole = None, True
    for row in table.rows:
        if last:
            others_are_whole &= len(last.values) >= len(table.headers)
            yield last
        last = row
    if last and others_are_whole and len(last.values) < len(table.headers):
        problem = "the file is cut off here. If the row is whole, end it with a line break."
        last = replace(last, problem=problem)
    if last:
        yield last


def stream_text(stream: io.BufferedIOBase, name: str) -> tuple[str, Iterator[str]]:
    """A copy of the first lines, from which the encoding is told, and all lines, in pieces."""
    head = stream.read(_HEAD_BYTES)
    # Whole lines only, since half a character would rule the right encoding out.
    lines_ended = _LAST_LINE_END.match(head) if len(head) == _HEAD_BYTES else None
    match = _best_reading(lines_ended[0] if lines_ended else head, name)
    encoding = "utf_8_sig" if "utf_8" in match.could_be_from_charset else match.encoding
    pieces = iter(partial(Rejoined(head, stream).read, _PIECE_BYTES), b"")
    return str(match), _whole_lines(codecs.iterdecode(pieces, encoding, "surrogateescape"), name)


def decode(data: bytes, name: str) -> str:
    return str(_best_reading(data, name))


def _best_reading(data: bytes, name: str) -> "CharsetMatch":
    from charset_normalizer import from_bytes

    # Passages may be odd text, or speak of charsets. Neither may count against valid UTF-8.
    matches = from_bytes(
        mended_utf8(data), cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    match = max(matches, key=lambda match: "utf_8" in match.could_be_from_charset, default=None)
    if match is None:
        raise InputError(f"{name} is not text in an encoding that can be told. Save it as UTF-8.")
    return match


class Rejoined(io.RawIOBase):
    """A stream with its first bytes put back."""

    def __init__(self, head: bytes, rest: io.BufferedIOBase) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _whole_lines(pieces: Iterable[str], name: str) -> Iterator[str]:
    unended = ""
    try:
        for text in pieces:
            # A carriage return at the very end may be half of a line's end.
            if end := max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1:
                yield unended + text[:end]
                unended = ""
            unended += text[end:]
            if len(unended) >= MAX_LINE_LENGTH:
                raise InputError(f"{name} has a line longer than {MAX_LINE_LENGTH >> 20} MiB.")
    except UnicodeError:
        raise InputError(f"{name} is cut off, or changes its encoding part of the way.") from None
    if unended:
        yield unended


def _read_workbook(data: bytes, name: str, wanted: Collection[str]) -> Table:
    from monitor.tabular.workbook import read_sheets

    sheets = read_sheets(data, name)
    found = {title: find_header(grid, wanted) for title, grid in sheets.items()}
    most = max((matches for matches, _ in found.values()), default=0)
    best = [title for title, (matches, _) in found.items() if matches == most]
    if most == 0:
        raise no_header(name, wanted)
    filled = [title for title in best if len(sheets[title]) > found[title][1] + 1] or best[:1]
    if any(sheets[title] != sheets[filled[0]] for title in filled):
        raise InputError(
            f"{name} has the table on several sheets ({', '.join(filled)}). Keep one of them."
        )
    return from_grid(iter(sheets[filled[0]]), found[filled[0]][1], name, wanted)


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
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise InputError(f"{name}, line {line}: not valid JSON ({cause}).") from None
    except (ValueError, RecursionError):
        raise InputError(
            f"{name}, line {first_line}: JSON too deep or a number too long."
        ) from None
