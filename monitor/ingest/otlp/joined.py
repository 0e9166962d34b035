"""Gives a joined list the texts and sources that its retrievers had, which its own span lacks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import zip_longest

from monitor.ingest.otlp.facts import Fields
from monitor.limits import MAX_RECORD_BYTES
from monitor.passages.passage import Passage
from monitor.passages.results import Results
from monitor.records import DEFAULT_PIPELINE, RESULT_FIELDS
from monitor.store.database import Database
from monitor.store.traffic import passages

# Many short lists can name one long passage. Those past this go without texts.
_MOST_CHARACTERS = MAX_RECORD_BYTES // 2


def from_retrievals(joined: list[Fields], retrievals: Iterable[Fields]) -> int:
    """From those that came in the same batch. Returns the characters that were added."""
    return _fill(joined, {doc: one for found in retrievals for doc, one in _passages(found)})


def from_store(db: Database, joined: list[Fields]) -> None:
    """From those that came earlier."""
    lacking = defaultdict(list)
    for fields in joined:
        if not all(one.text for _, one in _passages(fields)):
            lacking[fields.get("pipeline", DEFAULT_PIPELINE)].append(fields)
    used = 0
    for pipeline, requests in lacking.items():
        wanted = {doc for fields in requests for doc, one in _passages(fields) if not one.text}
        used = _fill(requests, passages.current(db, wanted, pipeline), used)


def _fill(joined: list[Fields], known: Mapping[str, Passage], used: int = 0) -> int:
    for fields in joined:
        listed = [one if one.text else known.get(doc, one) for doc, one in _passages(fields)]
        size = sum(len(str(one.text)) + len(str(one.source)) for one in listed)
        if used + size <= _MOST_CHARACTERS:
            found, used = Results.of(listed), used + size
            fields.update(retrieved_texts=found.texts, retrieved_sources=found.sources)
    return used


def _passages(fields: Fields) -> list[tuple[str, Passage]]:
    rows = zip_longest(*(fields.get(name) or () for name in RESULT_FIELDS))
    return [(str(doc), Passage(text=text, source=source)) for doc, _, text, source in rows]
