"""One record of a user's file or a retriever's reply, read by any of the names people give it."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from monitor.errors import InputError
from monitor.tabular.marks import read_mark
from monitor.tabular.rows import cell_text, column_name, split_list

CASE_ID = ("query_id", "question_id", "case_id", "qid", "id", "test_id", "request_id")
QUESTION = ("question", "query", "query_text", "question_text", "user_input", "input", "prompt")
DOC_ID = ("doc_id", "chunk_id", "passage_id", "corpus_id", "document_id", "docid", "docno")
TENANT = ("tenant", "tenant_id")
# 1,234 is left out: it could be either.
_DECIMAL_COMMA = re.compile(r"-?0,\d+|-?\d+,(\d{1,2}|\d{4,})")


class Fields:
    def __init__(self, record: Mapping[Any, object]) -> None:
        self.values = {column_name(str(key)): value for key, value in record.items()}

    def name(self, names: Iterable[str]) -> str | None:
        """The first of these names that the record has, even with an empty value."""
        return next((name for name in names if name in self.values), None)

    def get(self, names: Iterable[str]) -> object:
        """The first value under these names that is not empty."""
        for name in names:
            value = self.values.get(name)
            if value is not None and not (isinstance(value, str) and not value.strip()):
                return value
        return None

    def first(self, names: Iterable[str]) -> object:
        """The value under the first of these names, even an empty cell: it may mean none."""
        return next(
            (self.values[name] for name in names if self.values.get(name) is not None), None
        )

    def text(self, names: Iterable[str]) -> str:
        return as_text(self.get(names))


def as_text(value: object) -> str:
    return as_exact_text(value).strip()


def as_exact_text(value: object) -> str:
    text = cell_text(value)
    # JSON can carry half of a surrogate pair, which cannot be stored or printed.
    return text if text.isascii() else text.encode(errors="replace").decode()


def as_collection(value: object) -> Sequence[object] | Mapping[Any, object]:
    """A list or a mapping, whether given as one or typed into a cell."""
    if value is None:
        return []
    if isinstance(value, str):
        text = value.strip()
        if text.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                return as_collection(json.loads(text))
        if text.startswith("{"):
            raise InputError(f"{text[:40]!r} is not valid JSON")
        return split_list(text)
    if isinstance(value, Mapping | list):
        return value
    return list(value) if isinstance(value, Iterable) else [value]


def as_number(value: object, what: str) -> float:
    number = as_score(value, what)
    if number is None:
        raise InputError(f"the {what} is missing or not finite")
    return number


def as_score(value: object, what: str = "score") -> float | None:
    """None for a value that is absent or not finite."""
    if value is None or value == "":
        return None
    if isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value.strip()):
        value = value.replace(",", ".")
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"the {what} {as_text(value)[:40]!r} is not a number") from None
    return number if math.isfinite(number) else None


def as_flag(value: object) -> bool | None:
    """None where the value is neither a yes nor a no."""
    text = as_text(value)
    return read_mark(text) if text else False
