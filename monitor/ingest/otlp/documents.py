"""The results that a retriever's or reranker's span lists, in either convention."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from pydantic_core import from_json
from xxhash import xxh3_64_hexdigest

from monitor.ingest.otlp.wire import Attributes, WireSpan
from monitor.limits import MAX_RESULTS

HIDDEN = "__REDACTED__"
RETRIEVED = "retrieval.documents."
RERANKED = "reranker.output_documents."
_PARTS = ("id", "score", "content", "metadata")
_SCORE_KEYS = ("score", "relevance_score")


class Documents(NamedTuple):
    ids: list[Any]
    scores: list[Any] | None
    texts: list[Any] | None


def shown(value: Any) -> str | None:
    """The text of an attribute, unless the application hid it."""
    return value if type(value) is str and value and value != HIDDEN else None


def structured(value: Any) -> Any:
    """An attribute that is sent either as a structure or as JSON. None where it is cut off."""
    if type(value) is not str:
        return value
    try:
        return from_json(value)
    except ValueError:
        return None


def flattened(span: WireSpan, prefix: str, id_keys: Sequence[str]) -> Documents:
    """OpenInference's `PREFIX{rank}.document.{part}`. Ranks that were dropped stay, unknown."""
    attributes, places = span.attributes, _places(prefix)
    ranked = [key for key in attributes if key.startswith(prefix)]
    try:
        spots = [places[key] for key in ranked]
    except KeyError:
        ranked = [key for key in ranked if _learn(places, prefix, key)]
        spots = [places[key] for key in ranked]
    if not spots:
        return Documents([], None, None)
    slots: list[Any] = [None] * (max(spots) // len(_PARTS) + 1) * len(_PARTS)
    for spot, key in zip(spots, ranked, strict=True):
        slots[spot] = attributes[key]
    ids, scores, texts, metadata = (slots[part :: len(_PARTS)] for part in range(len(_PARTS)))
    documents = _completed(ids.copy(), scores, texts, metadata, id_keys)
    # An id made from the text would name another passage than the id that was dropped.
    if span.dropped_attributes and any(ids):
        for edge in (min(spots) // len(_PARTS), -1):
            documents.ids[edge] = documents.ids[edge] if ids[edge] else None
    return documents


def listed(value: Any, id_keys: Sequence[str]) -> Documents | None:
    """GenAI's list of objects. None where it was not recorded, or cannot be read."""
    items = structured(value)
    if type(items) is not list:
        return None
    # The Python SDK takes no list of objects, so each one may be JSON by itself.
    objects = [item if type(item) is dict else structured(item) for item in items]
    if any(type(item) is not dict for item in objects):
        return None
    ids, scores, texts, metadata = ([item.get(part) for item in objects] for part in _PARTS)
    return _completed(ids, scores, texts, metadata, id_keys)


def _completed(
    ids: list[Any], scores: list[Any], texts: list[Any], metadata: list[Any], id_keys: Sequence[str]
) -> Documents:
    """Fills in from the metadata and the text what the instrumentor left out."""
    texts = list(map(shown, texts)) if any(texts) else texts
    if None in ids or "" in ids or HIDDEN in ids or (None in scores and any(metadata)):
        for rank, about in enumerate(map(structured, metadata)):
            about = about if type(about) is dict else {}
            if ids[rank] in (None, "", HIDDEN):
                ids[rank] = _first(about, id_keys, (str, int))
            if ids[rank] is None and texts[rank]:
                ids[rank] = f"text-{xxh3_64_hexdigest(texts[rank].encode())}"
            if scores[rank] is None:
                scores[rank] = _first(about, _SCORE_KEYS, (float, int))
    unscored = scores.count(None) == len(scores)
    return Documents(ids, None if unscored else scores, texts if any(texts) else None)


def _first(about: Attributes, keys: Sequence[str], types: tuple[type, ...]) -> Any:
    values = (about.get(key) for key in keys)
    return next((value for value in values if type(value) in types and value != ""), None)


@cache
def _places(prefix: str) -> dict[str, int]:
    """The slot of each key seen so far. Splitting each anew would double the cost of a span."""
    return {}


def _learn(places: dict[str, int], prefix: str, key: str) -> bool:
    rank, _, part = key.removeprefix(prefix).partition(".document.")
    if part not in _PARTS or not (rank.isascii() and rank.isdigit() and len(rank) < 6):
        return False
    # One rank past the limit is enough for the record to be rejected as too long.
    places[key] = min(int(rank), MAX_RESULTS) * len(_PARTS) + _PARTS.index(part)
    return True
