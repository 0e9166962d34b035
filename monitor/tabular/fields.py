"""One record of a user's file or a retriever's reply, read by any of the names people give it."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from monitor.errors import InputError
from monitor.tabular.lists import split_list, structure
from monitor.tabular.marks import read_mark
from monitor.tabular.numbers import read_number
from monitor.tabular.reprs import read_id
from monitor.tabular.rows import cell_text, column_name

Names = tuple[str, ...]


class Fields:
    def __init__(self, record: Mapping[Any, object]) -> None:
        self.as_given = record
        self._shared = shared = _layout(tuple(record))
        self.values = dict(zip(shared.present, record.values(), strict=False))

    def among(self, names: Names) -> Names:
        """Those of these names that the record has, even with an empty value."""
        return self._shared[names]

    def name(self, names: Names) -> str | None:
        shared = self._shared[names]
        return shared[0] if shared else None

    def get(self, names: Names) -> object:
        """The first value under these names that is not empty."""
        for name in self._shared[names]:
            value = self.values[name]
            if value is not None and not (isinstance(value, str) and not value.strip()):
                return value
        return None

    def first(self, names: Names) -> object:
        """The value under the first of these names, even an empty cell: it may mean none."""
        for name in self._shared[names]:
            if self.values[name] is not None:
                return self.values[name]
        return None

    def text(self, names: Names) -> str:
        value = self.get(names)
        return "" if value is None else as_text(value)


class _Shared(dict[Names, Names]):
    """For each list of names that is asked for, those that are present."""

    def __init__(self, present: Names) -> None:
        self.present = present

    def __missing__(self, names: Names) -> Names:
        self[names] = shared = tuple(name for name in names if name in self.present)
        return shared


# The records of a file have few layouts between them, and a field has up to a hundred names.
@lru_cache(maxsize=256)
def _layout(keys: tuple[object, ...]) -> _Shared:
    return _Shared(tuple(column_name(str(key)) for key in keys))


def as_text(value: object) -> str:
    return (value if type(value) is str and value.isascii() else cell_text(value)).strip()


def as_id(value: object) -> str:
    """Raises InputError for an object, or its printed form, that is no id."""
    return read_id(as_text(value))


def as_collection(value: object) -> list[object] | dict[Any, object]:
    """A list or a mapping, whether given as one or typed into a cell."""
    if value is None:
        return []
    if isinstance(value, (list, dict)):
        return value
    if isinstance(value, str):
        text = value.strip()
        if isinstance(found := structure(text), (list, dict)):
            return [found] if isinstance(found, dict) and text[0] != "{" else found
        if text.startswith("{") and ":" in text:
            raise InputError(f"{text[:40]!r} is not valid JSON")
        return list(split_list(text))
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Iterable) else [value]


def as_number(value: object, what: str) -> float:
    number = as_score(value, what)
    if number is None:
        raise InputError(f"the {what} is missing or not finite")
    return number


def as_score(value: object, what: str = "score") -> float | None:
    """None for a value that is absent or not finite."""
    if isinstance(value, str):
        value = read_number(value)
    if value is None:
        return None
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"the {what} {as_text(value)[:40]!r} is not a number") from None
    return number if math.isfinite(number) else None


def as_flag(value: object) -> bool | None:
    """None where the value is neither a yes nor a no."""
    text = as_text(value)
    return read_mark(text) if text else False
