"""Passage texts by id, for logs that do not carry them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from monitor.errors import InputError
from monitor.ingest.privacy import Privacy
from monitor.passages.files import passage_records
from monitor.passages.ids import derived_id, hash_text
from monitor.passages.passage import Passage
from monitor.passages.results import PASSAGE_ID, PASSAGE_TEXT, SCORE, read_result
from monitor.pipelines import pipeline_names
from monitor.shared_settings import for_storing
from monitor.store.traffic import passages
from monitor.tabular.fields import Fields
from monitor.tabular.rows import column_name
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
    listed = list(_passages(data, name))
    with_text = [one for one in listed if one.passage.text]
    if not with_text:
        raise InputError(
            f"{name} has no passage with a text. It needs a column called one of: "
            f"{', '.join(PASSAGE_TEXT)}."
        )
    id_column = next((one.id_column for one in with_text if one.id_column), None)
    in_metadata = [one.passage for one in with_text if one.passage.id and not one.id_column]
    # An id in the metadata that several texts share names their document.
    if len({one.id for one in in_metadata}) < len({(one.id, one.text) for one in in_metadata}):
        for passage in in_metadata:
            passage.id, passage.source = "", passage.source or passage.id
    elif in_metadata:
        id_column = id_column or "metadata"
    found: dict[str, Passage] = {}
    for where, passage, _ in with_text:
        if id_column and not passage.id:
            raise InputError(f"{name}, {where}: the passage has no id.")
        passage.id = passage.id or derived_id(hash_text(passage.text or ""))
        if found.setdefault(passage.id, passage).text != passage.text:
            raise InputError(
                f"{name}, {where}: {passage.id[:80]!r} came before with another text. "
                "Each passage needs an id of its own."
            )
    _store(ws, found, pipeline, replace, now)
    return Documents(len(found), len(listed) - len(with_text), id_column)


class _Listed(NamedTuple):
    where: str
    passage: Passage
    id_column: str | None
    """As it is written, if the record's own fields hold its id."""


def _passages(data: bytes, name: str) -> Iterator[_Listed]:
    for where, record in passage_records(data, name):
        fields = Fields(record)
        try:
            # With a place for an id, a record that has no text either is counted and not refused.
            passage = read_result({"pk": None} | record | dict.fromkeys(fields.among(SCORE)))
        except InputError as error:
            raise InputError(f"{name}, {where}: {error}.") from None
        passage.title = fields.text(("title",)) or None
        column = fields.name(PASSAGE_ID) if fields.text(PASSAGE_ID) == passage.id != "" else None
        written = next((key for key in record if column_name(key) == column), None)
        yield _Listed(where, passage, written)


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
