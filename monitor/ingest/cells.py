"""Lists, numbers and times that arrive as text, as in a CSV cell.

What has more than one reading is left as it is. Validation then rejects the record, `advice` says
which setting settles it, and a replay reads it.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache, partial
from typing import Any

from dateutil import parser

from monitor.config.ingest import MappingSettings
from monitor.errors import InputError
from monitor.tabular.lists import list_items, split_passages, structure, unless_null
from monitor.tabular.numbers import read_number
from monitor.tabular.reprs import UNREADABLE, read_id
from monitor.tabular.rows import tag_name

_YEAR_LAST = re.compile(r"\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}")
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d\d")
_DOTTED_DAY = re.compile(r"\d\d?\.(0?\d|1[0-2])\.\d{4}")
_YEAR_FIRST = re.compile(r"\d{4}[/.-]\d\d?[/.-]\d\d?")
_DAY_AND_CLOCK = re.compile(r"(.{6,30}?)(?:[ T]+(\d{1,2})(:\d\d[\d:.,]*) ?([AP]M)? ?(\S*))?")


def readers(mapping: MappingSettings) -> dict[str, Callable[[str], Any]]:
    """For each field of the record, how to read it from text."""
    number = partial(read_number, mark=mapping.decimal_mark)
    return {
        "request_id": _identifier,
        "timestamp": partial(_time, form=mapping.timestamp_format),
        "query": str,
        "answer": lambda text: text or None,
        "retrieved_doc_ids": _ids,
        "retrieval_scores": partial(_scores, mark=mapping.decimal_mark),
        "retrieved_texts": _texts,
        "retrieved_sources": lambda text: _ids(text) or None,
        "reranked_doc_ids": lambda text: _ids(text) or None,
        "retrieval_latency_ms": number,
        "generation_latency_ms": number,
        "total_latency_ms": number,
        "embedding_model": _word,
        "llm_model": _word,
        "pipeline": _word,
        "tags": _tags,
        "feedback": _word,
        "answer_scores": partial(_answer_scores, mark=mapping.decimal_mark),
    }


def entry_readers(mapping: MappingSettings) -> dict[str, Callable[[str], Any]]:
    """For the fields that are objects, how to read the value of one entry. None is no entry."""
    return {
        "tags": lambda text: text.strip() or None,
        "answer_scores": partial(_score, mark=mapping.decimal_mark),
    }


def advice(field: str, value: Any) -> str:
    """Why a value was turned down, where a setting or a new export would help."""
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict) and "rounded" in item:
            return "a spreadsheet has rounded the id. Export the column as text"
        if isinstance(item, dict) and "printed" in item:
            return UNREADABLE
        if isinstance(item, dict) and "not_results" in item:
            return (
                "mapping.results must lead to a list of objects, each with an id or a text, "
                "and a number for any score"
            )
        if isinstance(item, dict) and isinstance(value, list) and field != "tags":
            return (
                f'is a list of objects. Set mapping.{field} to a path such as "{field}[].id", '
                "and likewise for their scores and texts"
            )
        if not isinstance(item, str):
            continue
        if field == "timestamp" and (day := _YEAR_LAST.match(item.strip())):
            return (
                f"the order of day and month in {day[0]} is not known. "
                'Set mapping.timestamp_format, such as "%d/%m/%Y %H:%M:%S"'
            )
        if field.endswith(("_ms", "_scores")) and re.search(r"\d,\d", item):
            return 'is the comma a decimal one? Set mapping.decimal_mark to "," or "."'
    return ""


def is_mark(value: dict[str, Any]) -> bool:
    """Whether this object stands for a cell that cannot be read."""
    return "rounded" in value or "printed" in value


def _word(text: str) -> str | None:
    return unless_null(text.strip())


def _identifier(text: str) -> Any:
    if "E+" not in text and not text.endswith((")", ">")):
        return _word(text)
    # An object fails validation, where the text would pass as another request's id.
    if _ROUNDED_ID.fullmatch(text):
        return {"rounded": text}
    try:
        return _word(read_id(text))
    except InputError:
        return {"printed": text}


def _ids(text: str) -> list[Any]:
    try:
        items = list_items(text, _identifier)
    except InputError:
        return [{"printed": text}]
    items = _of_one_question(items)
    return [] if items in ([None], ["none"]) else items


def _texts(text: str) -> list[Any] | None:
    try:
        return (items := split_passages(text)) and _of_one_question(items)
    except InputError:
        return [{"printed": text}]


def _of_one_question(items: list[Any]) -> list[Any]:
    """FAISS and Chroma give a list for each question. A list of two may be an id and its score."""
    if len(items) != 1 or type(items[0]) is not list:
        return items
    return items[0] if len(set(map(type, items[0]))) < 2 else items


def _scores(text: str, mark: str | None) -> Any:
    found = structure(text)
    if isinstance(found, list):
        return _of_one_question(found)
    inner = text.strip().strip("[]{}()")
    if "..." in inner or "(" in inner or "<" in inner.replace("<NA>", "") or "dtype" in inner:
        return [{"printed": text}]
    if re.search(r"[;|\n]", inner):
        items = list_items(inner)
    elif "." in inner or mark == ".":
        items = re.split(r"\s*,\s*|\s+", inner.strip())
    elif mark == "," or re.search(r",\s|\d\s+-?\d", inner):
        items = re.split(r",?\s+", inner.strip())
    elif "," in inner:
        return text
    else:
        items = [inner]
    scores = [read_number(item, mark) for item in items]
    return None if scores in ([], [None]) else scores


def _time(text: str, form: str | None) -> Any:
    word = _word(text)
    if word is None or (
        form is None and word[4:5] == "-" and word[13:14] == ":" and "M" not in word
    ):
        return word
    if form:
        with suppress(ValueError):
            return datetime.strptime(word, form).isoformat()  # noqa: DTZ007
    parts = _DAY_AND_CLOCK.fullmatch(word.upper().replace(", ", " "))
    if not parts:
        return word
    day, hour, rest, half, zone = parts.groups("")
    hours = int(hour or 0) % 12 + 12 * (half == "PM") if half else int(hour or 0)
    return f"{_day(day)}T{hours:02}{rest or ':00'}{zone}" if _day(day) else word


@lru_cache(maxsize=1024)
def _day(text: str) -> date | None:
    """None wherever dateutil would guess the order of the parts, the century or a missing part."""
    dotted = bool(_DOTTED_DAY.fullmatch(text))
    digits = sorted(map(len, re.findall(r"\d+", text)))
    if not (dotted or _YEAR_FIRST.fullmatch(text) or digits in ([1, 4], [2, 4])):
        return None
    with suppress(ValueError, OverflowError):
        early, late = (
            parser.parse(text, default=default, dayfirst=dotted, ignoretz=True).date()
            for default in (datetime.min, datetime.max)  # noqa: DTZ901
        )
        return early if early == late else None
    return None


def _tags(text: str) -> Any:
    """An object, or pairs such as `tenant=acme; language=de`."""
    if _word(text) is None:
        return None
    found = structure(text)
    if not isinstance(found, str):
        return found
    pairs = [str(item).partition("=") for item in _ids(text)]
    if not all(sign for _, sign, _ in pairs):
        return text
    return {tag_name(name): value.strip() for name, _, value in pairs}


def _answer_scores(text: str, mark: str | None) -> Any:
    """Written as tags are. What is not stays text, and costs the record nothing."""
    found = _tags(text)
    if not isinstance(found, dict):
        return text
    return {name: _score(one, mark) if type(one) is str else one for name, one in found.items()}


def _score(text: str, mark: str | None) -> Any:
    return {"true": True, "false": False}.get(text.strip().lower(), read_number(text, mark))
