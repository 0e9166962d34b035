"""Gives a joined list the texts and sources that its retrievers had, which its own span lacks."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, zip_longest

from monitor.ingest.otlp.values import Fields
from monitor.limits import MAX_RECORD_BYTES
from monitor.records import DEFAULT_PIPELINE
from monitor.store.database import Database
from monitor.store.traffic import passages

# Many short lists can name one long passage. Those past this go without texts.
_MOST_CHARACTERS = MAX_RECORD_BYTES // 2

_Known = dict[str, tuple[str | None, str | None]]
"""By id, a text and its source."""


def from_retrievals(joined: list[Fields], retrievals: Iterable[Fields]) -> int:
    """From those that came in the same batch. Returns the characters that were added."""
    known: _Known = {}
    for found in retrievals:
        known |= _passages(found)
    return _fill(joined, known)


def from_store(db: Database, joined: list[Fields]) -> None:
    """From those that came earlier."""
    lacking = defaultdict(list)
    for fields in joined:
        if not all(fields.get("retrieved_texts") or [None]):
            lacking[fields.get("pipeline", DEFAULT_PIPELINE)].append(fields)
    used = 0
    for pipeline, requests in lacking.items():
        wanted = {str(doc) for fields in requests for doc in fields["retrieved_doc_ids"]}
        stored = passages.current(db, wanted, pipeline)
        used = _fill(requests, {doc: (one.text, one.source) for doc, one in stored.items()}, used)


def _fill(joined: list[Fields], known: _Known, used: int = 0) -> int:
    for fields in joined:
        own, ids = _passages(fields), map(str, fields["retrieved_doc_ids"])
        listed = [own.get(doc) or known.get(doc, (None, None)) for doc in ids]
        size = sum(map(len, filter(None, chain.from_iterable(listed))))
        if size and used + size <= _MOST_CHARACTERS:
            used += size
            texts, sources = map(list, zip(*listed, strict=True))
            fields.update(
                retrieved_texts=texts, retrieved_sources=sources if any(sources) else None
            )
    return used


def _passages(fields: Fields) -> _Known:
    if not (texts := fields.get("retrieved_texts")):
        return {}
    rows = zip_longest(fields["retrieved_doc_ids"], texts, fields.get("retrieved_sources") or ())
    return {str(doc): (text, source) for doc, text, source in rows if text}
