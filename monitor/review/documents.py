"""Passage texts by id, for logs that do not carry them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from monitor.errors import InputError
from monitor.ingest.privacy import Privacy
from monitor.passages.ids import derived_id, hash_text
from monitor.passages.passage import Passage
from monitor.passages.results import DOCUMENT_ID, PASSAGE_ID, PASSAGE_TEXT, SOURCE
from monitor.pipelines import pipeline_names
from monitor.shared_settings import for_storing
from monitor.store.traffic import passages
from monitor.tabular.reader import read_table
from monitor.tabular.rows import Table
from monitor.workspace import Workspace

_STORED_AT_ONCE = 20_000


@dataclass(frozen=True)
class Documents:
    imported: int
    without_text: int
    id_column: str | None
    """None where the ids are derived from the texts."""


def import_documents(
    ws: Workspace,
    data: bytes,
    name: str,
    now: datetime,
    *,
    pipeline: str | None = None,
    replace: bool = False,
) -> Documents:
    """Checks the whole file before storing any. With `replace`, it is the entire corpus."""
    table = read_table(data, name, [*PASSAGE_ID, *PASSAGE_TEXT, "title"])
    id_column, text_column = _column(table, PASSAGE_ID), _column(table, PASSAGE_TEXT)
    if not text_column:
        raise InputError(f"{name} needs a column called one of: {', '.join(PASSAGE_TEXT)}.")
    source_column = _column(table, [one for one in (*SOURCE, *DOCUMENT_ID) if one != id_column])
    found: dict[str, Passage] = {}
    without_text = 0
    for row in table.rows:
        doc_id = row.get(id_column)
        if not row.get(text_column):
            without_text += 1
            continue
        if id_column and not doc_id:
            raise InputError(f"{name}, {row.where(id_column)}: the passage has no id.")
        # Not stripped, so that it is the same text as when a request logs it.
        text = row.values[table.columns[text_column]]
        doc_id = doc_id or derived_id(hash_text(text))
        title, source = row.get("title") or None, row.get(source_column) or None
        passage = Passage(doc_id, text=text, source=source, title=title)
        if found.setdefault(doc_id, passage).text != text:
            raise InputError(
                f"{name}, {row.where(id_column)}: {doc_id[:80]!r} came before with another text. "
                "Each passage needs an id of its own."
            )
    if not found:
        raise InputError(f"{name} has no passage with a text.")
    _store(ws, found, pipeline, replace, now)
    header = table.headers[table.columns[id_column]] if id_column else None
    return Documents(len(found), without_text, header)


def _store(
    ws: Workspace, found: dict[str, Passage], pipeline: str | None, replace: bool, now: datetime
) -> None:
    redacted = Privacy(for_storing(ws)).redacted_text
    # As in a log, an id is left as it is, even one that was derived from the text.
    every = []
    for passage in found.values():
        text, title, source = (
            part and redacted(part) for part in (passage.text, passage.title, passage.source)
        )
        every.append(Passage(passage.id, text=text, source=source, title=title))
    for start in range(0, len(every), _STORED_AT_ONCE):
        passages.put(ws.db, every[start : start + _STORED_AT_ONCE], now, pipeline)
    if replace:
        passages.forget_others(ws.db, found, pipeline)
    names = pipeline_names(ws)
    if pipeline is None and len(names) == 1:
        # The file can only be this pipeline's corpus, so its own older texts give way.
        passages.forget(ws.db, found, names[0])
        if replace:
            passages.forget_others(ws.db, found, names[0])


def _column(table: Table, choices: Sequence[str]) -> str:
    return next((column for column in choices if column in table.columns), "")
