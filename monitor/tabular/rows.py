"""What a table is once read: rows of text cells that can say where they came from."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time
from functools import lru_cache

from monitor.errors import InputError
from monitor.tabular.cut_text import without_surrogates

# Past this a spreadsheet has already rounded the number, so it must not look like a whole id.
LARGEST_EXACT_NUMBER = 1e15


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    """The row as a spreadsheet numbers it, the line of JSON Lines, or the item of a JSON list."""
    values: Sequence[str]
    columns: Mapping[str, int]
    unit: str = "row"
    problem: str = ""
    """Why the row cannot be trusted. It is raised on first use, so a caller may skip one row."""

    def get(self, column: str) -> str:
        """The cell's text without surrounding space, empty where the column is absent."""
        if self.problem:
            raise InputError(f"{self.where()}: {self.problem}")
        index = self.columns.get(column)
        return "" if index is None or index >= len(self.values) else self.values[index].strip()

    def where(self, column: str | None = None) -> str:
        """For messages: 'row 7', 'cell E7 (relevant)' or 'line 7 (relevant)'."""
        if column is None:
            return f"{self.unit} {self.number}"
        if self.unit == "row" and column in self.columns:
            return f"cell {_column_letters(self.columns[column])}{self.number} ({column})"
        return f"{self.unit} {self.number} ({column})"


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    """As written in the file."""
    columns: Mapping[str, int]
    """Each header as `column_name` spells it, with its position."""
    rows: Iterator[Row]
    """Without the empty ones. They can be read once."""
    unended: bool = False
    """Text whose last line has no line break, as when it is cut off."""


@lru_cache(maxsize=4096)
def column_name(header: str) -> str:
    """'Request ID', 'requestId' and 'request-id' are all request_id."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


def tag_name(written: str) -> str:
    """As `column_name` spells it, but with its dots, as in service.version."""
    return ".".join(filter(None, map(column_name, written.split(".")))) or written.strip()


def tag_in_header(header: str) -> str | None:
    """The name of the tag in a header such as `TAGS.Tenant`."""
    start, _, name = header.partition(".")
    return tag_name(name) if name and column_name(start) == "tags" else None


def cell_text(value: object) -> str:
    """A workbook's or JSON's value as the text that a person would have typed."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value if value.isascii() else without_surrogates(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value)) if abs(value) < LARGEST_EXACT_NUMBER else f"{value:.14E}"
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bool | list | dict):
        return cell_text(json.dumps(value, ensure_ascii=False, default=str))
    return str(value)


def _column_letters(index: int) -> str:
    higher, last = divmod(index, 26)
    return (_column_letters(higher - 1) if higher else "") + chr(ord("A") + last)
