"""The results that a retriever's or reranker's span lists, in either convention."""

import re
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from monitor.ingest.otlp.wire_span import MOST_VALUES, WireSpan
from monitor.limits import MAX_RESULTS
from monitor.passages.passage import Passage
from monitor.passages.results import Results, read_metadata
from monitor.tabular.fields import Names
from monitor.tabular.rows import column_name

HIDDEN = "__REDACTED__"
RETRIEVED = "retrieval.documents."
RERANKED = "reranker.output_documents."

_PARTS = ("id", "score", "content", "metadata")
_RANKED = re.compile(rf"([0-9]{{1,9}})\.document\.({'|'.join(_PARTS)})")
_LONGEST_REMEMBERED = 2048
_LARGEST_REMEMBERED_SPAN = 32 * 1024


def shown(value: Any) -> str | None:
    """The text of an attribute, unless the application hid it."""
    return value if type(value) is str and value and value != HIDDEN else None


def structured(value: Any) -> Any:
    """An attribute that is sent either as a structure or as JSON. None where it is cut off, or
    would take too much memory."""
    if type(value) is not str:
        return value
    if _has_too_many_values(value):
        return None
    try:
        return from_json(value)
    except ValueError:
        return None


def _has_too_many_values(text: str) -> bool:
    return len(text) > MOST_VALUES and sum(map(text.count, ",[{")) > MOST_VALUES


def flattened(span: WireSpan, prefix: str, id_keys: Names) -> Results:
    """OpenInference's `PREFIX{rank}.document.{part}`. Ranks that were dropped stay, unknown."""
    attributes = span.attributes
    layout = _remembered_layout if span.size <= _LARGEST_REMEMBERED_SPAN else _layout
    columns = layout(prefix, tuple(attributes))
    ids, scores, texts, metadata = [keys and list(map(attributes.get, keys)) for keys in columns]
    ids = ids or [None] * max(len(scores), len(texts), len(metadata))
    return _results(ids, scores, texts, metadata, id_keys)


def listed(value: Any, id_keys: Names) -> Results | None:
    """GenAI's list of objects. None where it was not recorded, or cannot be read."""
    items = structured(value)
    if type(items) is not list:
        return None
    # One past the limit is enough for the record to be rejected as too long.
    items = items[: MAX_RESULTS + 1]
    if _has_too_many_values("".join(item for item in items if type(item) is str)):
        return None
    # The Python SDK takes no list of objects, so each one may be JSON by itself.
    objects = [item if type(item) is dict else structured(item) for item in items]
    if any(type(item) is not dict for item in objects):
        return None
    ids, scores, texts, metadata = ([item.get(part) for item in objects] for part in _PARTS)
    return _results(ids, scores, texts, metadata, id_keys)


def _results(
    ids: list[Any], scores: list[Any], texts: list[Any], metadata: list[Any], id_keys: Names
) -> Results:
    """Fills in from the metadata what the instrumentor left out."""
    texts, sources = texts and list(map(shown, texts)), []
    if not all(ids) or HIDDEN in ids:
        ids = [None if doc in ("", HIDDEN) else doc for doc in ids]
    if any(metadata):
        about = [_about(one, id_keys) for one in metadata]
        ids = [one.id or None if doc is None else doc for doc, one in zip(ids, about, strict=True)]
        given = zip(scores or [None] * len(ids), about, strict=True)
        scores = [one.score if score is None else score for score, one in given]
        sources = [one.source for one in about]
    scored = scores and (scores[0] is not None or scores.count(None) < len(scores))
    known = (part if any(part) else None for part in (texts, sources))
    return Results(ids, scores if scored else None, *known)


def _about(metadata: Any, id_keys: Names) -> Passage:
    # The same passages come back in span after span.
    is_short = type(metadata) is str and len(metadata) <= _LONGEST_REMEMBERED
    return (_remembered if is_short else _read)(metadata, id_keys)


def _read(metadata: Any, id_keys: Names) -> Passage:
    about = structured(metadata)
    return read_metadata(about if type(about) is dict else {}, _spelled(id_keys))


_remembered = lru_cache(4096)(_read)


@lru_cache(4)
def _spelled(id_keys: Names) -> Names:
    return tuple(map(column_name, id_keys))


def _layout(prefix: str, keys: tuple[str, ...]) -> list[list[Any]]:
    """Each part's key by rank; no keys for a part never sent."""
    found: dict[str, dict[int, str]] = {part: {} for part in _PARTS}
    for key in keys:
        if key.startswith(prefix) and (named := _RANKED.fullmatch(key, len(prefix))):
            # One rank past the limit is enough for the record to be rejected as too long.
            found[named[2]][min(int(named[1]), MAX_RESULTS)] = key
    every = range(max((rank for by_rank in found.values() for rank in by_rank), default=0) + 1)
    return [list(map(by_rank.get, every)) if by_rank else [] for by_rank in found.values()]


# An application sends the same keys in span after span, so they are split only once.
_remembered_layout = lru_cache(64)(_layout)
