"""Takes a subject's name, and the ids of erased requests, out of incidents, alerts and notes."""

import json
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

from pydantic_core import to_json

from monitor.store.database import Database
from monitor.store.state import free_text
from monitor.store.traffic import erased
from monitor.subjects import Mentions
from monitor.text import ERASED

_EXAMPLES = ("examples", "pair")
# The keys, in any of the JSON columns, whose values are words or users' own names.
_WORDS = {
    *("title", "sentence", "text", "lines", "failures"),
    *("segment", "coincides_with", "watched", "passages", "sources"),
}
_KEYED_BY_SEGMENT = "excess"


def remove_names(db: Database, mentions: Mentions) -> None:
    for column in free_text.COLUMNS:
        change = mentions.removed_from
        if column.is_json:
            stored = map(json.loads, free_text.values(db, column))
            ids = {request_id for value in stored for request_id in _example_ids(value)}
            # An example outlives its request, which may have expired before it could be erased.
            named = {one for one in ids if ERASED in mentions.removed_from(f"request {one}")}
            change = partial(_json_without, mentions, erased.known_ids(db, ids) | named)
        free_text.rewrite(db, column, change)


def _example_ids(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from [value["request_id"]] if "request_id" in value else ()
        value = list(value.values())
    for part in value if isinstance(value, list) else ():
        yield from _example_ids(part)


def _json_without(mentions: Mentions, request_ids: Collection[str], text: str) -> str:
    def cleaned(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            rename = mentions.removed_from if key == _KEYED_BY_SEGMENT else str
            return {rename(name): cleaned(part, name) for name, part in value.items()}
        if isinstance(value, list) and key in _EXAMPLES:
            kept = [example for example in value if example["request_id"] not in request_ids]
            return kept if key == "examples" or kept == value else []
        if isinstance(value, list):
            return [cleaned(part, key) for part in value]
        return mentions.removed_from(value) if key in _WORDS and isinstance(value, str) else value

    stored = json.loads(text)
    return text if (changed := cleaned(stored)) == stored else to_json(changed).decode()
