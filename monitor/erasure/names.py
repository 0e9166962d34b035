"""Takes a subject's name, and the ids of erased requests, out of incidents, alerts and notes."""

import json
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import Any

from pydantic_core import to_json

from monitor.drift.incidents.explain import short
from monitor.store.database import Database
from monitor.store.state import free_text
from monitor.store.traffic import erased, own_names
from monitor.subjects import SOURCE, TAG, Mentions, Term
from monitor.text import ERASED

_EXAMPLES = ("examples", "pair")
# Keys, in any of the JSON columns. These hold names from requests,
_SEGMENTS = {"segment", "coincides_with", "watched"}
_DOCUMENTS = {"passages", "sources"}
# and these hold such names or sentences that quote them.
_WORDS = {"title", "sentence", "text", "lines", "failures", *_SEGMENTS, *_DOCUMENTS}
_KEYED_BY_SEGMENT = "excess"


def in_incidents(db: Database) -> set[str]:
    """The segments, passages and documents that they name."""
    return _under(db, _SEGMENTS | _DOCUMENTS)


def remove(db: Database, subjects: Iterable[Collection[Term]]) -> None:
    own, segments = own_names.among(db, in_incidents(db)), _under(db, _SEGMENTS)
    mentions = Mentions([*subjects, *(_terms(name, name in segments) for name in own)])
    ids = _under(db, {"request_id"})
    # An example outlives its request, which may have expired before it could be erased.
    named = {one for one in ids if ERASED in mentions.removed_from(f"request {one}")}
    from_json = partial(_json_without, mentions, erased.known_ids(db, ids) | named)
    for column in free_text.COLUMNS:
        free_text.rewrite(db, column, from_json if column.is_json else mentions.removed_from)


def _terms(name: str, is_segment: bool) -> list[Term]:
    """In full, and as a sentence shortens it."""
    forms = {name, short(name)}
    if is_segment:
        return [
            Term.of(TAG + tag, value)
            for tag, _, value in (f.partition("=") for f in forms)
            if value
        ]
    return [Term.of(SOURCE, form) for form in forms]


def _under(db: Database, keys: Collection[str]) -> set[str]:
    def found(value: Any, key: str = "") -> Iterator[str]:
        if isinstance(value, dict):
            for name, part in value.items():
                yield from found(part, name)
        elif isinstance(value, list):
            for part in value:
                yield from found(part, key)
        elif key in keys and isinstance(value, str):
            yield value

    texts = (text for column in free_text.EVIDENCE for text in free_text.values(db, column))
    return set(found(list(map(json.loads, texts))))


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
