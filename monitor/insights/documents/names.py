"""How a document is shown."""

from collections.abc import Collection, Sequence

from monitor.insights.documents.model import DocumentName
from monitor.store.database import Database, Row
from monitor.store.traffic.passages import texts_by_hash
from monitor.text import shorten

_OPENING = 160


def named(db: Database, rows: Sequence[Row]) -> list[DocumentName]:
    """An id says little, so a passage without a source comes with the start of its text."""
    starts = openings(db, [row["text_hash"] for row in rows if not row["source"]])
    return [
        DocumentName(row["source"], None)
        if row["source"]
        else DocumentName(row["doc_id"], starts.get(row["text_hash"]))
        for row in rows
    ]


def openings(db: Database, hashes: Collection[int]) -> dict[int, str]:
    starts = texts_by_hash(db, hashes, 4 * _OPENING)
    return {text_hash: shorten(start, _OPENING) for text_hash, start in starts.items()}
