"""The results that a span lists: flattened, as one value, or as its events."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from monitor.errors import InputError
from monitor.ingest.otlp.layouts import PARTS
from monitor.ingest.otlp.values import (
    HIDDEN,
    has_too_many_values,
    is_printed_object,
    shown,
    structured,
    unquoted,
)
from monitor.ingest.otlp.wire_span import Attributes
from monitor.limits import MAX_RESULTS
from monitor.passages.passage import Passage
from monitor.passages.results import Results, read_metadata, read_result, result_items
from monitor.tabular.fields import Names
from monitor.tabular.rows import column_name

_LONGEST_REMEMBERED = 2048
# An SDK keeps this many events, and drops the oldest, which are the best results.
_MOST_EVENTS = 128
_EVENT_PARTS = {"document": "content", "distance": "score", "entity": "metadata"}
_USUAL = set(PARTS)
_ANSWER = ("answer", "response", "result", "generation", "messages")
# How Haystack and LlamaIndex print a result. The text in there is cut short, so it is left out.
_PRINTED_ID = re.compile(
    r"(?:Document\(id=|<NodeWithScore\(node=\w+\(id_=)(.{1,512}?)(?:, \w+: |\), score=|, \)$)"
)
_PRINTED_SCORE = re.compile(r", score(?:: |=)(-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?)[^'\"{}]*$")
_SCORE_FROM_END = 300
_ID = re.compile(r"[!-~]{1,200}")
_UNKNOWN = Passage()


def flattened(columns: list[list[Any]], id_keys: Names) -> Results | None:
    """From `Layout.ranked`. Ranks that were dropped stay, unknown."""
    if not columns:
        return None
    ids, scores, texts, metadata = columns
    ids = ids or [None] * max(len(scores), len(texts), len(metadata))
    return _results(ids, scores, texts, metadata, id_keys)


def listed(value: Any, id_keys: Names, *, objects_only: bool = False) -> Results | None:
    """From a list, or a reply that holds one. None where it is neither, or is cut off.

    With `objects_only`, the value may be anything. Then plain texts are not results, and neither
    are the sources beside an answer.
    """
    items = _items(structured(unquoted(value)), objects_only)
    if items is None:
        return None
    # One past the limit is enough for the record to be rejected as too long.
    items = items[: MAX_RESULTS + 1]
    if items and all(map(_is_usual, items)):
        ids, scores, texts, metadata = ([item.get(part) for item in items] for part in PARTS)
        return _results(ids, scores, texts, metadata, id_keys)
    plain = [item for item in items if type(item) is str]
    if has_too_many_values("".join(plain)):
        return None
    if objects_only and not all(type(item) in (dict, list) for item in items):
        return None
    are_ids = all(map(_ID.fullmatch, plain))
    names = _spelled(id_keys)
    return Results.of([_passage(item, names, are_ids) for item in items])


def of_events(events: Sequence[Attributes], id_keys: Names) -> Results | None:
    if len(events) >= _MOST_EVENTS or any(event.get("db.search.query.id") for event in events):
        return None
    items = [
        {_EVENT_PARTS.get(part := key.rpartition(".")[2], part): one for key, one in event.items()}
        for event in events
    ]
    return listed([{part: item.get(part) for part in PARTS} for item in items], id_keys)


def are_unknown(results: Results) -> bool:
    """Whether something was found, but none of it has an id or a text."""
    ids = results.ids
    return bool(ids) and ids[0] is None and not results.texts and ids.count(None) == len(ids)


def _is_usual(item: Any) -> bool:
    """As the conventions write a result, which can be read a column at a time."""
    if type(item) is not dict or not item.keys() <= _USUAL:
        return False
    return bool(item.get("content") or not item.get("metadata"))


def _items(value: Any, objects_only: bool) -> list[Any] | None:
    if type(value) is dict:
        # OpenLLMetry's wrapper of whatever a step returns.
        value = value.get("outputs", value)
    if objects_only and type(value) is dict and not value.keys().isdisjoint(_ANSWER):
        return None
    try:
        items = result_items(value) if type(value) in (list, dict) else None
    except (InputError, RecursionError):
        return None
    if items is None and type(value) is dict:
        lists = [one for one in value.values() if type(one) is list]
        return [] if lists and not any(lists) else None
    return items


def _passage(item: Any, id_keys: Names, are_ids: bool) -> Passage:
    """One that cannot be read keeps its rank, unknown."""
    try:
        if type(item) is str:
            # The Python SDK takes no list of objects, so each one may be JSON by itself.
            if not item.startswith("{"):
                return _from_text(item, are_ids)
            item = structured(item)
        if _is_usual(item):
            item = {"id": None} | item
        found = read_result(item, id_keys) if type(item) in (dict, list, int) else _UNKNOWN
    except (InputError, RecursionError):
        return _UNKNOWN
    if HIDDEN in (found.id, found.text):
        return Passage(shown(found.id) or "", found.score, shown(found.text), source=found.source)
    return found


def _from_text(text: str, is_id: bool) -> Passage:
    if not shown(text):
        return _UNKNOWN
    if not is_printed_object(text):
        return Passage(text) if is_id else Passage(text=text)
    named = _PRINTED_ID.match(text)
    scored = _PRINTED_SCORE.search(text[-_SCORE_FROM_END:])
    return Passage(named[1], float(scored[1]) if scored else None) if named else _UNKNOWN


def _results(
    ids: list[Any], scores: list[Any], texts: list[Any], metadata: list[Any], id_keys: Names
) -> Results:
    """Fills in from the metadata what the instrumentor left out."""
    texts, sources = texts and list(map(shown, texts)), []
    if not all(ids) or HIDDEN in ids:
        ids = [None if doc in ("", HIDDEN) else doc for doc in ids]
    if any(metadata):
        about = _about(metadata, id_keys)
        if None in ids:
            named = zip(ids, about, strict=True)
            ids = [one.id or None if doc is None else doc for doc, one in named]
        if not scores or None in scores:
            given = zip(scores or [None] * len(ids), about, strict=True)
            scores = [one.score if score is None else score for score, one in given]
        sources = [one.source for one in about]
    scored = scores and (scores[0] is not None or scores.count(None) < len(scores))
    return Results(
        ids,
        scores if scored else None,
        texts if any(texts) else None,
        sources if any(sources) else None,
    )


def _about(metadata: list[Any], id_keys: Names) -> list[Passage]:
    remembered = _remembering(id_keys)
    return [
        remembered(one)
        if type(one) is str and len(one) <= _LONGEST_REMEMBERED
        else _read(one, id_keys)
        for one in metadata
    ]


def _read(metadata: Any, id_keys: Names) -> Passage:
    about = structured(metadata)
    return read_metadata(about if type(about) is dict else {}, _spelled(id_keys))


@lru_cache(4)
def _remembering(id_keys: Names) -> Callable[[str], Passage]:
    """The same passages come back in span after span."""
    return lru_cache(4096)(partial(_read, id_keys=id_keys))


@lru_cache(4)
def _spelled(id_keys: Names) -> Names:
    return tuple(map(column_name, id_keys))
