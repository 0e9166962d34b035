"""Tells that a record retrieved nothing. An empty list has no signature, so it goes by name."""

import re
from typing import Any

from monitor.passages.presets import PRESETS
from monitor.passages.recognition import Recognised
from monitor.tabular.lists import structure
from monitor.tabular.rows import column_name

A_RESULT = r"(doc|document|chunk|passage|node|context|source|result|hit)"
RESULTS = rf"(\w+_)?({A_RESULT}s|context|retrieved|top_?k)(_used|_retrieved)?"
NOT_RETRIEVED = re.compile(r"rerank|relevant|expected|gold|truth|^(n|num|total)_")

_OF_TOOLS = {
    field: {path for one in PRESETS.values() for path in one.record.paths.get(field, ())}
    for field in ("query", "results")
}
_PLAIN_KEY = re.compile(r"[\w -]{1,200}")


def named_as_results(record: dict[str, Any]) -> dict[str, Any]:
    """The lists and texts whose names say that they are what was retrieved."""
    return {
        key: structure(value) if type(value) is str else value
        for key, value in record.items()
        if type(value) in (list, str) and _names_results(key)
    }


def recognise_empty(record: dict[str, Any]) -> Recognised | None:
    """None where any other field could hold results, since unknown is never a miss."""
    named = named_as_results(record)
    empty = [key for key, value in named.items() if value == []]
    if not empty or any(named.values()) or _could_hold_results(record):
        return None
    asked = (key for key in record if column_name(key) in _OF_TOOLS["query"])
    return Recognised("", list_at=empty[0], asked_at=tuple(filter(_PLAIN_KEY.fullmatch, asked)))


def _names_results(key: str) -> bool:
    if not _PLAIN_KEY.fullmatch(key) or NOT_RETRIEVED.search(name := column_name(key)):
        return False
    return key in _OF_TOOLS["results"] or bool(re.fullmatch(RESULTS, name))


def _could_hold_results(value: Any) -> bool:
    """Any list could, but for a vector and a chat's messages."""
    value = structure(value) if type(value) is str else value
    if type(value) is dict:
        return any(_could_hold_results(part) for key, part in value.items() if key != "tags")
    return type(value) is list and not all(
        type(item) is float or (type(item) is dict and "role" in item) for item in value
    )
