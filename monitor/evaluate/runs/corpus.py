"""Passage texts, sources and tenants from a corpus file, for runs that hold only ids."""

from pathlib import Path

from monitor.errors import InputError
from monitor.evaluate.formats.files import for_each_record, read_file
from monitor.passages.ids import derived_id, hash_text
from monitor.passages.passage import Passage
from monitor.passages.results import PASSAGE_ID, PASSAGE_TEXT, TENANT, read_result
from monitor.tabular.fields import Fields


def read_passages(path: Path) -> dict[str, Passage]:
    """From records of an id with a text or a tenant, such as BEIR's corpus.jsonl."""
    passages: dict[str, Passage] = {}

    def take(fields: Fields) -> None:
        passage = read_result(fields.as_given)
        passage.id = passage.id or derived_id(hash_text(passage.text or ""))
        passages[passage.id] = passage

    known = (*PASSAGE_ID, *PASSAGE_TEXT, *TENANT)
    for_each_record(read_file(path), str(path), known, take, under="text")
    if not passages:
        raise InputError(f"{path} has no passages.")
    return passages
