"""Reads a list of results, whether it is from a log, a span, a run file or a retriever."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from numbers import Real
from operator import attrgetter
from typing import Any, NamedTuple
from uuid import UUID

from monitor.errors import InputError
from monitor.limits import MAX_ID_LENGTH, MAX_RESULTS
from monitor.passages.ids import FAISS_PADDING, are_distinct, distinct_ids, hash_text
from monitor.passages.passage import Passage
from monitor.passages.presets import PRESETS, Preset, recognised
from monitor.tabular.fields import Fields, Names, as_collection, as_id, as_score, as_text
from monitor.tabular.lists import split_passages, structure
from monitor.tabular.reprs import shows_an_object
from monitor.tabular.rows import cell_text

# What people call the parts of a result, in the order that they are preferred.
# Beside `id` or `chunk_id`, `doc_id` names the document that the chunk was cut from.
DOCUMENT_ID = ("doc_id", "corpus_id", "document_id", "docid", "docno")
PASSAGE_ID = ("chunk_id", "passage_id", "id", "pk", *DOCUMENT_ID)
PASSAGE_TEXT = ("text", "content", "page_content", "passage", "chunk", "contents", "body")
SCORE = ("score", "similarity", "relevance_score", "distance")
SOURCE = (
    *("source", "source_file", "file_path", "url", "doc_uri", "file_name", "filename"),
    "ref_doc_id",
)
RESULT_LISTS = (
    *("results", "retrieved", "retrieved_docs", "retrieved_chunks", "retrieved_documents"),
    *("documents", "docs", "chunks", "passages", "hits", "matches", "points", "source_nodes"),
    *("sources", "context", "contexts"),
)
TENANT = ("tenant", "tenant_id")
_METADATA = ("metadata", "payload", "meta", "source")
_ATTRIBUTES = (*PASSAGE_ID, "id_", *SCORE, *PASSAGE_TEXT, *TENANT, *_METADATA)
# Asking for `Real` is slow, so the usual types come first.
_NUMBER = (float, int, Real)
_NAME = (str, *_NUMBER, UUID)
_SOURCE_IN_METADATA = (*SOURCE, "title", *DOCUMENT_ID)
_BESIDE_ID = attrgetter("score", "text", "source", "tenant")
_NO_METADATA = Passage()
_COLUMNS = {"ids": "id", "distances": "score", "documents": "text", "metadatas": "metadata"}


class Results(NamedTuple):
    """One entry a result, best first. A part that was not given at all is None."""

    ids: list[Any]
    scores: list[Any] | None = None
    texts: list[Any] | None = None
    sources: list[Any] | None = None
    tenants: list[Any] | None = None

    @classmethod
    def of(cls, passages: Sequence[Passage]) -> "Results":
        parts = zip(*map(_BESIDE_ID, passages), strict=True)
        known = [list(values) if values.count(None) < len(values) else None for values in parts]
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


def read_results(reply: object, id_keys: Names = PASSAGE_ID) -> Results:
    """From a list of results, or whatever `result_items` finds one in."""
    items = result_items(reply)
    if items is None:
        raise InputError("expected a list of results")
    if len(items) > MAX_RESULTS:
        raise InputError(f"more than {MAX_RESULTS:,} results for one query")
    return Results.of([read_result(item, id_keys) for item in items])


def result_items(reply: object) -> list[Any] | None:
    """The list itself, also as text, or the one in a tool's reply. None if there is none."""
    if isinstance(reply, str):
        is_printed = reply.lstrip().startswith(("[", "{")) or shows_an_object(reply)
        reply = as_collection(reply) if is_printed else None
    if isinstance(reply, list | tuple):
        return flattened(list(reply))
    if not isinstance(reply, dict):
        return None
    if isinstance(reply.get("ids"), list) and len(columns := reply.keys() & _COLUMNS.keys()) > 1:
        parts = {_COLUMNS[name]: _first_question(reply[name]) for name in columns if reply[name]}
        return [dict(zip(parts, row, strict=True)) for row in zip_longest(*parts.values())]
    name = recognised("record", reply)
    inner = PRESETS[name].record.read(reply).get("results") if name else None
    inner = Fields(reply).first(RESULT_LISTS) if inner is None else inner
    return result_items(inner) if isinstance(inner, list | dict) else None


def _first_question(column: Any) -> list[Any]:
    items = list(column) if isinstance(column, list) else []
    return items[0] if len(items) == 1 and isinstance(items[0], list) else items


def flattened(items: list[Any]) -> list[Any]:
    """Bedrock lists its passages under each citation, so one may come several times."""
    if not all(type(part) is list and all(type(one) is dict for one in part) for part in items):
        return items
    return list({repr(one): one for part in items for one in part}.values())


def read_texts(value: object, preset: Preset | None = None) -> list[Passage]:
    """Passages that are listed by their texts, or as objects where texts were expected."""
    items = split_passages(value) if isinstance(value, str) else value
    if isinstance(items, Mapping):
        raise InputError("the texts must be a list, in the order of any ids")
    if isinstance(value, str) and preset and preset.joined_by and items == [value]:
        items = [text for text in value.split(preset.joined_by) if text.strip()]
    passages = []
    for item in as_collection(items):
        if isinstance(item, dict) or tool_of(item) or hasattr(item, "metadata"):
            passages.append(read_result(item))
            continue
        text, source = cell_text(item), None
        if preset and preset.text_prefix and (prefix := preset.text_prefix.match(text)):
            text, source = text[prefix.end() :], prefix.groupdict().get("source")
        passages.append(Passage(text=text if text.strip() else None, source=source))
    return passages


def tool_of(item: object) -> str | None:
    """The preset whose signature a result has."""
    if isinstance(item, list | tuple) and len(item) == 2:
        item = item[0]
    return recognised("result", item) if isinstance(item, dict) else None


def read_result(item: Any, id_keys: Names = PASSAGE_ID) -> Passage:
    """From an id, a mapping, an object such as LangChain's Document, or one with its score.

    `id_keys` may name the passage in its metadata.
    """
    if type(item) is not dict:
        if item is None or isinstance(item, _NAME):
            return Passage(as_id(item))
        if isinstance(item, list | tuple) and len(item) == 2:
            return replace(read_result(item[0], id_keys), score=as_score(item[1]))
        item = _as_dict(item)
    fields = Fields(known := _with_usual_names(item))
    details = fields.get(_METADATA)
    details = structure(details) if isinstance(details, str) else details
    if details is not None and isinstance(details, (dict, Mapping)):
        about = read_metadata(details, id_keys)
    else:
        # Haystack and Azure keep the metadata beside the other fields.
        about = _NO_METADATA if known is item else _about(fields, id_keys)
    doc, text = fields.get(PASSAGE_ID), fields.get(PASSAGE_TEXT)
    # What LangChain serialises has the path of its class for an `id`.
    doc = about.id if doc is None or isinstance(doc, list) else as_id(doc)
    text = about.text if text is None or isinstance(text, dict) else cell_text(text)
    if not (doc or text or fields.name(PASSAGE_ID)):
        raise InputError("a result has neither an id nor a text")
    score, document = as_score(fields.get(SCORE)), _name(fields, DOCUMENT_ID)
    source = _name(fields, SOURCE) or about.source
    return Passage(
        doc,
        about.score if score is None else score,
        text,
        fields.text(TENANT) or about.tenant,
        source or (document if document != doc else None),
    )


def read_metadata(metadata: Mapping[Any, object], id_keys: Names = PASSAGE_ID) -> Passage:
    """What a framework keeps beside a passage. Anything of another type is passed over."""
    given = metadata if type(metadata) is dict else dict(metadata)
    known = _with_usual_names(given)
    return _about(Fields(known), id_keys if known is given else (*id_keys, "chunk_id"))


def _about(fields: Fields, id_keys: Names) -> Passage:
    score, text = fields.get(SCORE), fields.get(PASSAGE_TEXT)
    return Passage(
        _name(fields, id_keys) or "",
        as_score(score) if score is not None and isinstance(score, _NUMBER) else None,
        cell_text(text) if isinstance(text, str) else None,
        _name(fields, TENANT),
        _name(fields, _SOURCE_IN_METADATA),
    )


def _with_usual_names(item: dict[str, Any]) -> dict[str, Any]:
    """The item itself, unless it has a preset's signature."""
    name = recognised("result", item)
    if name is None:
        return item
    shape = PRESETS[name].result
    found = shape.read(item)
    if isinstance(inside := found.pop("inside", None), dict):
        item = item | inside
        found = shape.read(item)
    return item | found


def _as_dict(item: Any) -> dict[str, Any]:
    if isinstance(item, Mapping):
        return dict(item)
    if hasattr(node := getattr(item, "node", None), "ref_doc_id") and node is not None:
        # Each kind of LlamaIndex's nodes keeps its text in a field of its own.
        about = {"id_": node.id_, "metadata": node.metadata, "doc_id": node.ref_doc_id}
        return about | {"text": node.get_content(), "score": item.score}
    return {name: part for name in _ATTRIBUTES if (part := getattr(item, name, None)) is not None}


def _name(fields: Fields, names: Names) -> str | None:
    for name in fields.among(names):
        value = fields.values[name]
        is_name = isinstance(value, _NAME) and not isinstance(value, bool)
        if is_name and 0 < len(text := as_text(value)) <= MAX_ID_LENGTH:
            return text
    return None
