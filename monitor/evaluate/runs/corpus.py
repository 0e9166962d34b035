"""Passage texts and tenants from a corpus file, for runs that hold only ids."""

from dataclasses import replace
from pathlib import Path

from monitor.errors import InputError
from monitor.evaluate.formats.files import for_each_record, read_file
from monitor.evaluate.runs.retrieval import Passage, Retrieval, parse_passage
from monitor.passages.results import PASSAGE_ID, PASSAGE_TEXT, TENANT
from monitor.tabular.fields import Fields


def read_passages(path: Path) -> dict[str, Passage]:
    """From records of an id with a text or a tenant, such as BEIR's corpus.jsonl."""
    passages: dict[str, Passage] = {}

    def take(fields: Fields) -> None:
        passage = parse_passage(fields.values)
        passages[passage.id] = passage

    known = (*PASSAGE_ID, *PASSAGE_TEXT, *TENANT)
    for_each_record(read_file(path), str(path), known, take, under="text")
    if not passages:
        raise InputError(f"{path} has no passages.")
    return passages


def with_details(retrieval: Retrieval, corpus: dict[str, Passage]) -> Retrieval:
    """What the retriever itself said about a passage stands."""
    passages = [
        replace(one, text=one.text or known.text, tenant=one.tenant or known.tenant)
        if (known := corpus.get(one.id))
        else one
        for one in retrieval.passages
    ]
    return replace(retrieval, passages=passages)
