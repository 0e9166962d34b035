"""Reads a list of results, whether it is from a log, a span, a run file or a retriever."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple
from uuid import UUID

from monitor.errors import InputError
from monitor.limits import MAX_ID_LENGTH
from monitor.passages.ids import FAISS_PADDING, are_distinct, distinct_ids, hash_text
from monitor.passages.passage import Passage
from monitor.tabular.fields import Fields, Names, as_score, as_text
from monitor.tabular.rows import cell_text

# What people call the parts of a result, in the order that they are preferred.
# Beside `id` or `chunk_id`, `doc_id` names the document that the chunk was cut from.
DOCUMENT_ID = ("doc_id", "corpus_id", "document_id", "docid", "docno")
PASSAGE_ID = ("chunk_id", "passage_id", "id", "pk", *DOCUMENT_ID)
PASSAGE_TEXT = ("text", "content", "page_content", "passage", "chunk", "contents", "body")
SCORE = ("score", "similarity", "relevance_score", "distance")
SOURCE = ("source", "source_file", "file_path", "url", "file_name", "filename", "ref_doc_id")
TENANT = ("tenant", "tenant_id")
_METADATA = ("metadata", "payload", "meta", "source")
_ATTRIBUTES = (*PASSAGE_ID, "id_", *SCORE, *PASSAGE_TEXT, *TENANT, *_METADATA)


class Results(NamedTuple):
    """One entry a result, best first. A part that was not given at all is None."""

    ids: list[Any]
    scores: list[Any] | None = None
    texts: list[Any] | None = None
    sources: list[Any] | None = None
    tenants: list[Any] | None = None

    @classmethod
    def of(cls, passages: Sequence[Passage]) -> "Results":
        parts = (
            [getattr(passage, part) for passage in passages]
            for part in ("score", "text", "source", "tenant")
        )
        known = (values if values.count(None) < len(values) else None for values in parts)
        return cls([passage.id or None for passage in passages], *known)


def completed(results: Results) -> Results:
    """Without padding, and with an id for each text. An id that texts share is their source."""
    if FAISS_PADDING in results.ids:
        real = [rank for rank, doc in enumerate(results.ids) if doc != FAISS_PADDING]
        results = Results._make(part and [part[rank] for rank in real] for part in results)
    if not results.texts or are_distinct(results.ids):
        return results
    return named_by_text(results, [hash_text(text) if text else None for text in results.texts])


def named_by_text(results: Results, hashes: Sequence[int | None]) -> Results:
    ids = distinct_ids(results.ids, hashes)
    shared = [old if old != new else None for old, new in zip(results.ids, ids, strict=True)]
    if not any(shared):
        return results._replace(ids=ids)
    given = results.sources or shared
    sources = [source or doc for source, doc in zip(given, shared, strict=True)]
    return results._replace(ids=ids, sources=sources)


def read_result(item: Any) -> Passage:
    """From an id, a mapping, or an object such as LangChain's Document."""
    if item is None or isinstance(item, str | Real | UUID):
        return Passage(as_text(item))
    if not isinstance(item, Mapping):
        item = {
            name: part for name in _ATTRIBUTES if (part := getattr(item, name, None)) is not None
        }
    fields = Fields(item)
    details = fields.get(_METADATA)
    about = read_metadata(details) if isinstance(details, Mapping) else Passage()
    doc, score = fields.text(PASSAGE_ID) or about.id, as_score(fields.get(SCORE))
    text = cell_text(fields.get(PASSAGE_TEXT)) or about.text
    if not (doc or text or fields.name(PASSAGE_ID)):
        raise InputError("a result has neither an id nor a text")
    document = _name(fields, DOCUMENT_ID)
    return Passage(
        doc,
        about.score if score is None else score,
        text,
        fields.text(TENANT) or about.tenant,
        _name(fields, SOURCE) or about.source or (document if document != doc else None),
    )


def read_metadata(metadata: Mapping[Any, object], id_keys: Names = PASSAGE_ID) -> Passage:
    """What a framework keeps beside a passage. Anything of another type is passed over."""
    fields = Fields(metadata)
    score, text = fields.get(SCORE), fields.get(PASSAGE_TEXT)
    return Passage(
        _name(fields, id_keys) or "",
        as_score(score) if isinstance(score, Real) else None,
        cell_text(text) if isinstance(text, str) else None,
        _name(fields, TENANT),
        _name(fields, (*SOURCE, "title", *DOCUMENT_ID)),
    )


def _name(fields: Fields, names: Names) -> str | None:
    for name in fields.among(names):
        value = fields.values[name]
        is_name = isinstance(value, str | Real | UUID) and not isinstance(value, bool)
        if is_name and 0 < len(text := as_text(value)) <= MAX_ID_LENGTH:
            return text
    return None
