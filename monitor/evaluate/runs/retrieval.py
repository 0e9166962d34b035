"""What a retriever gave for one question, from whichever shape it came in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from numbers import Integral, Real
from typing import Any
from uuid import UUID

from monitor.errors import InputError
from monitor.limits import MAX_RESULTS
from monitor.passages.results import PASSAGE_ID, PASSAGE_TEXT, TENANT
from monitor.tabular.fields import Fields, Names, as_collection, as_score, as_text
from monitor.tabular.rows import cell_text

RESULTS = (
    *("retrieved_doc_ids", "doc_ids", "retrieved_chunk_ids", "chunk_ids", "retrieved_ids"),
    *("retrieved_context_ids", "passage_ids", "document_ids", "ids", "results", "retrieved"),
    *("retrieved_docs", "retrieved_chunks", "retrieved_documents", "documents", "docs", "chunks"),
    *("passages", "hits", "matches", "points", "source_nodes", "sources", "context", "contexts"),
    *("retrieved_passage_ids", "retrieved_document_ids", "retrieved_passages", "ranked_doc_ids"),
    *("ranked_ids", "predictions", "ranking", "result", "data"),
)
RERANKED = ("reranked_doc_ids", "reranked_chunk_ids", "reranked_ids", "reranked")
SCORES = ("retrieval_scores", "scores", "similarities", "distances")
TEXTS = ("retrieved_texts", "texts", "retrieved_contexts", "contexts", "passages", "documents")
TENANTS = ("retrieved_tenants", "tenants", "doc_tenants")
ANSWER = ("answer", "response", "generated_answer", "actual_output", "output")
SCORE = ("score", "similarity", "relevance_score", "distance")
_DETAILS = ("metadata", "payload", "meta", "source")
FAISS_PADDING = "-1"


# Not frozen: a large run makes millions, and that would take four times as long.
@dataclass(slots=True)
class Passage:
    id: str
    score: float | None = None
    text: str | None = None
    tenant: str | None = None


@dataclass(frozen=True, slots=True)
class Retrieval:
    """The fullest thing a retriever can return. A plain list of ids will do as well."""

    passages: Sequence[Passage] = field(default_factory=list)
    """Best first."""
    reranked_doc_ids: Sequence[str] = field(default_factory=list)
    """Where not empty, this is the list that is scored."""
    answer: str | None = None
    llm_model: str | None = None
    error: str | None = None

    @property
    def final_ids(self) -> Sequence[str]:
        return self.reranked_doc_ids or [passage.id for passage in self.passages]

    @property
    def has_texts_or_reranking(self) -> bool:
        return bool(self.reranked_doc_ids) or any(passage.text for passage in self.passages)

    @property
    def final_passages(self) -> Sequence[Passage]:
        if not self.reranked_doc_ids:
            return self.passages
        by_id = {passage.id: passage for passage in self.passages}
        return [by_id.get(doc) or Passage(doc) for doc in self.reranked_doc_ids]


def parse_reply(reply: object) -> Retrieval:
    """From a list of ids, of (id, score) pairs or of objects, or a mapping that holds one."""
    if isinstance(reply, Retrieval):
        passages = list(map(parse_passage, reply.passages))
        reranked = list(map(as_text, reply.reranked_doc_ids))
        return replace(reply, passages=passages, reranked_doc_ids=reranked)
    if isinstance(reply, Mapping):
        fields = Fields(reply)
        if fields.name((*RESULTS, *RERANKED, "error")):
            return parse_record(fields)
        # Only scores by id are left, and {"status": 500} is not that.
        if not all(isinstance(v, Real) and not isinstance(v, Integral) for v in reply.values()):
            raise InputError(no_results_message(fields))
    elif isinstance(reply, tuple) and len(reply) == 2 and _is_list(reply[1]):
        names = ("answer", "results") if isinstance(reply[0], str) else ("results", "scores")
        return parse_record(Fields(dict(zip(names, reply, strict=True))))
    elif not hasattr(reply, "__iter__") or isinstance(reply, str | bytes):
        raise InputError(f"expected a list of results, not {type(reply).__name__}")
    return Retrieval(_passages(reply, Fields({})))


def parse_record(fields: Fields) -> Retrieval:
    if error := fields.get(("error",)):
        return Retrieval(error=as_text(error)[:300])
    results = fields.first(RESULTS)
    if isinstance(results, Mapping) and (inner := Fields(results)).name(RESULTS):
        # As Elasticsearch's hits.hits, or a reply wrapped in `data`.
        outer = {name: value for name, value in fields.values.items() if value is not results}
        return parse_record(Fields({**outer, **inner.values}))
    reranked = _passages(fields.get(RERANKED), Fields({}))
    return Retrieval(
        _passages(results, fields) or reranked,
        [passage.id for passage in reranked],
        None if fields.first(ANSWER) is None else fields.text(ANSWER),
        fields.text(("llm_model", "model")) or None,
    )


def no_results_message(fields: Fields) -> str:
    found = ", ".join(list(fields.values)[:12])
    return f"no list of results among the fields {found}. Call it doc_ids"


def _passages(results: object, beside: Fields) -> list[Passage]:
    items = _unbatched(results)
    if not items:
        return []
    if len(items) > MAX_RESULTS:
        raise InputError(f"more than {MAX_RESULTS:,} results for one query")
    if isinstance(items, dict):
        return by_score([Passage(as_text(doc), as_score(score)) for doc, score in items.items()])
    if all(isinstance(item, str) or item is None or isinstance(item, Integral) for item in items):
        scores = map(as_score, _beside(beside, SCORES, results))
        texts = map(_optional, _beside(beside, TEXTS, results))
        tenants = map(_optional, _beside(beside, TENANTS, results))
        columns = (chain(values, repeat(None)) for values in (scores, texts, tenants))
        passages = list(map(Passage, map(as_text, items), *columns))
    else:
        passages = [parse_passage(item) for item in items]
    return [passage for passage in passages if passage.id != FAISS_PADDING]


def by_score(passages: Sequence[Passage]) -> list[Passage]:
    """trec_eval's order, for results that come with scores but in no order."""
    if any(passage.score is None for passage in passages):
        raise InputError("results without a rank or an order each need a score")
    return sorted(passages, key=lambda passage: (passage.score, passage.id), reverse=True)


def _beside(fields: Fields, names: Names, results: object) -> Sequence[object]:
    value = fields.get(tuple(n for n in fields.among(names) if fields.values[n] is not results))
    return list(_unbatched(value))


def _unbatched(value: object) -> list[object] | dict[Any, object]:
    """Chroma and FAISS give a list of results for each question, also when asked only one."""
    items = as_collection(value)
    if isinstance(items, list) and len(items) == 1 and _is_list(items[0]):
        inner = as_collection(items[0])
        is_pair = (
            len(inner) == 2 and not isinstance(inner[0], float) and isinstance(inner[1], float)
        )
        return items if is_pair else inner
    return items


def _is_list(value: object) -> bool:
    return isinstance(value, list) or getattr(value, "ndim", 0) > 0


def _optional(value: object) -> str | None:
    return None if value is None else as_text(value) or None


def parse_passage(item: Any) -> Passage:
    if isinstance(item, Passage):
        return replace(item, id=as_text(item.id), score=as_score(item.score))
    if isinstance(item, list | tuple) and len(item) == 2:
        passage = parse_passage(item[0])
        return Passage(passage.id, as_score(item[1]), passage.text, passage.tenant)
    if item is None or isinstance(item, str | Real | UUID):
        return Passage(as_text(item))
    if not isinstance(item, Mapping):
        # Such as LangChain's Document and LlamaIndex's NodeWithScore.
        wanted = (*PASSAGE_ID, "id_", *SCORE, *PASSAGE_TEXT, *TENANT, *_DETAILS)
        item = {name: value for name in wanted if (value := getattr(item, name, None)) is not None}
    fields = Fields(item)
    details = fields.get(_DETAILS)
    inner = Fields(details if isinstance(details, Mapping) else {})
    doc = fields.text(PASSAGE_ID) or inner.text(PASSAGE_ID)
    if not doc:
        raise InputError("a result has no id")
    return Passage(
        doc,
        as_score(fields.get(SCORE)),
        cell_text(fields.get(PASSAGE_TEXT) or inner.get(PASSAGE_TEXT)) or None,
        fields.text(TENANT) or inner.text(TENANT) or None,
    )
