"""Passage texts by id, for logs that do not carry them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from monitor.errors import InputError
from monitor.pipelines import pipeline_names
from monitor.store.traffic import passages
from monitor.store.traffic.passages import Passage
from monitor.tabular.names import PASSAGE_ID, PASSAGE_TEXT
from monitor.tabular.reader import read_table
from monitor.tabular.rows import Table
from monitor.workspace import Workspace

_STORED_AT_ONCE = 20_000


@dataclass(frozen=True)
class Documents:
    imported: int
    without_text: int
    id_column: str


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
    id_column, text_column = _column(table, name, PASSAGE_ID), _column(table, name, PASSAGE_TEXT)
    found: dict[str, Passage] = {}
    without_text = 0
    for row in table.rows:
        doc_id = row.get(id_column)
        if not row.get(text_column):
            without_text += 1
            continue
        if not doc_id:
            raise InputError(f"{name}, {row.where(id_column)}: the passage has no id.")
        # Not stripped, so that it is the same text as when a request logs it.
        text = row.values[table.columns[text_column]]
        if found.setdefault(doc_id, Passage(doc_id, text, row.get("title") or None)).text != text:
            raise InputError(
                f"{name}, {row.where(id_column)}: {doc_id[:80]!r} came before with another text. "
                "Each passage needs an id of its own."
            )
    if not found:
        raise InputError(f"{name} has no passage with a text.")
    _store(ws, found, pipeline, replace, now)
    return Documents(len(found), without_text, table.headers[table.columns[id_column]])


def _store(
    ws: Workspace, found: dict[str, Passage], pipeline: str | None, replace: bool, now: datetime
) -> None:
    every = list(found.values())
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


def _column(table: Table, name: str, choices: Sequence[str]) -> str:
    for column in choices:
        if column in table.columns:
            return column
    raise InputError(f"{name} needs a column called one of: {', '.join(choices)}.")
