"""The results that a retriever's or reranker's span lists, in either convention."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic_core import from_json
from xxhash import xxh3_64_hexdigest

from monitor.ingest.otlp.wire import Attributes, WireSpan
from monitor.limits import MAX_RESULTS

HIDDEN = "__REDACTED__"
RETRIEVED = "retrieval.documents."
RERANKED = "reranker.output_documents."
_PARTS = ("id", "score", "content", "metadata")
_RANKED = re.compile(rf"([0-9]{{1,9}})\.document\.({'|'.join(_PARTS)})")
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
    attributes = span.attributes
    first, columns = _layout(prefix, tuple(attributes))
    ids, scores, texts, metadata = [keys and list(map(attributes.get, keys)) for keys in columns]
    ids = ids or [None] * max(len(scores), len(texts), len(metadata))
    documents = _completed(ids.copy(), scores, texts, metadata, id_keys)
    # An id made from the text would name another passage than the id that was dropped.
    if span.dropped_attributes and any(ids):
        for edge in (first, -1):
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
    texts = texts and list(map(shown, texts))
    if not all(ids) or HIDDEN in ids or (metadata and (not scores or None in scores)):
        scores = scores or [None] * len(ids)
        for rank, doc_id in enumerate(ids):
            about = structured(metadata[rank]) if metadata else None
            about = about if type(about) is dict else {}
            if doc_id in (None, "", HIDDEN):
                ids[rank] = _first(about, id_keys, (str, int))
            if ids[rank] is None and texts and texts[rank]:
                ids[rank] = f"text-{xxh3_64_hexdigest(texts[rank].encode())}"
            if scores[rank] is None:
                scores[rank] = _first(about, _SCORE_KEYS, (float, int))
    scored = scores and (scores[0] is not None or scores.count(None) < len(scores))
    return Documents(ids, scores if scored else None, texts if any(texts) else None)


def _first(about: Attributes, keys: Sequence[str], types: tuple[type, ...]) -> Any:
    values = (about.get(key) for key in keys)
    return next((value for value in values if type(value) in types and value != ""), None)


@lru_cache(64)
def _layout(prefix: str, keys: tuple[str, ...]) -> tuple[int, list[list[Any]]]:
    """The first rank that is there, and each part's key by rank; no keys for a part never sent.

    An application sends the same keys in span after span, so they are split only once.
    """
    found: dict[str, dict[int, str]] = {part: {} for part in _PARTS}
    for key in keys:
        if key.startswith(prefix) and (named := _RANKED.fullmatch(key, len(prefix))):
            # One rank past the limit is enough for the record to be rejected as too long.
            found[named[2]][min(int(named[1]), MAX_RESULTS)] = key
    ranks = [rank for by_rank in found.values() for rank in by_rank] or [0]
    every = range(max(ranks) + 1)
    return min(ranks), [
        list(map(by_rank.get, every)) if by_rank else [] for by_rank in found.values()
    ]
