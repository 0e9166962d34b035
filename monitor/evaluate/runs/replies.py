"""What a retriever gave for one question, from whichever shape it came in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

from monitor.errors import InputError
from monitor.limits import MAX_RESULTS
from monitor.passages.ids import named_as_retrieved, with_hashes
from monitor.passages.matching import Ranked, final_list
from monitor.passages.passage import Passage
from monitor.passages.results import Results, completed, read_metadata, read_result
from monitor.tabular.fields import Fields, Names, as_collection, as_score, as_text
from monitor.tabular.lists import split_passages
from monitor.tabular.rows import cell_text

RESULTS = (
    *("retrieved_doc_ids", "doc_ids", "retrieved_chunk_ids", "chunk_ids", "retrieved_ids"),
    *("retrieved_context_ids", "passage_ids", "document_ids", "ids", "results", "retrieved"),
    *("retrieved_docs", "retrieved_chunks", "retrieved_documents", "documents", "docs", "chunks"),
    *("passages", "hits", "matches", "points", "source_nodes", "sources", "context", "contexts"),
    *("retrieved_passage_ids", "retrieved_document_ids", "retrieved_passages", "result", "data"),
)
RERANKED = ("reranked_doc_ids", "reranked_chunk_ids", "reranked_ids", "reranked")
SCORES = ("retrieval_scores", "scores", "similarities", "distances")
ONLY_TEXTS = ("retrieved_texts", "texts", "retrieved_contexts", "retrieval_context")
TEXTS = (*ONLY_TEXTS, "contexts", "passages", "documents")
SOURCES = ("retrieved_sources", "sources")
TENANTS = ("retrieved_tenants", "tenants", "doc_tenants")
ANSWER = ("answer", "response", "generated_answer", "actual_output", "output")
LISTS = (*RESULTS, *ONLY_TEXTS, *RERANKED, "error")
"""A record with any of these is a whole reply."""
_NOTHING = Results([])
_OTHERS = (*RERANKED, *TEXTS, *SOURCES, *TENANTS, "metadatas", *ANSWER, "error")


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
    def final(self) -> Ranked:
        return final_list(self.passages, self.reranked_doc_ids)

    @property
    def final_passages(self) -> Sequence[Passage]:
        return [passage for _, passage in self.final]

    @property
    def final_ids(self) -> Sequence[str]:
        return [passage.id for _, passage in self.final]


class Reply(NamedTuple):
    """A retrieval with its passages in columns, ready to join a run."""

    results: Results = _NOTHING
    reranked: Sequence[str] = ()
    answer: str | None = None
    llm_model: str | None = None
    error: str | None = None


def parse_reply(reply: object) -> Reply:
    """From a list of ids, of (id, score) pairs or of objects, or a mapping that holds one."""
    if isinstance(reply, Retrieval):
        reranked = list(map(as_text, reply.reranked_doc_ids))
        results = _results(reply.passages)
        return Reply(results, reranked, reply.answer, reply.llm_model, reply.error)
    if isinstance(reply, Mapping):
        fields = Fields(reply)
        if fields.name(LISTS):
            return parse_record(fields)
        # Only scores by id are left, and {"status": 500} is not that.
        if not all(isinstance(v, Real) and not isinstance(v, Integral) for v in reply.values()):
            raise InputError(no_results_message(fields))
    elif isinstance(reply, tuple) and len(reply) == 2 and _is_list(reply[1]):
        names = ("answer", "results") if isinstance(reply[0], str) else ("results", "scores")
        return parse_record(Fields(dict(zip(names, reply, strict=True))))
    elif not hasattr(reply, "__iter__") or isinstance(reply, str | bytes):
        raise InputError(f"expected a list of results, not {type(reply).__name__}")
    return Reply(_results(reply))


def parse_record(fields: Fields) -> Reply:
    results = fields.first(RESULTS)
    if type(results) is not list and isinstance(results, Mapping) and Fields(results).name(RESULTS):
        # As Elasticsearch's hits.hits, or a reply wrapped in `data`.
        outer = {name: value for name, value in fields.values.items() if value is not results}
        return parse_record(Fields({**outer, **results}))
    if fields.get(_OTHERS) is None and fields.first(ANSWER) is None:
        return Reply(_results(results, Results([], _beside(fields, SCORES, results, as_score))))
    if error := fields.get(("error",)):
        return Reply(error=as_text(error)[:300])
    found, reranked = _results(results, _parts(fields, results)), _results(fields.get(RERANKED))
    found = found if found.ids else reranked
    hashed = with_hashes(reranked.ids, reranked.texts)
    return Reply(
        found,
        [named_as_retrieved(doc or "", found.ids) for doc in hashed],
        None if fields.first(ANSWER) is None else fields.text(ANSWER),
        fields.text(("llm_model", "model")) or None,
    )


def no_results_message(fields: Fields) -> str:
    found = ", ".join(list(fields.values)[:12])
    return f"no list of results among the fields {found}. Call it doc_ids"


def by_score(passages: Sequence[Passage]) -> list[Passage]:
    """trec_eval's order, for results that come with scores but in no order."""
    if any(passage.score is None for passage in passages):
        raise InputError("results without a rank or an order each need a score")
    return sorted(passages, key=lambda passage: (passage.score, passage.id), reverse=True)


def _results(value: object, beside: Results = _NOTHING) -> Results:
    """`beside` has the parts that are listed apart from the ids."""
    items = _unbatched(value) or [None] * len(beside.texts or ())
    if len(items) > MAX_RESULTS:
        raise InputError(f"more than {MAX_RESULTS:,} results for one query")
    kinds = set(map(type, items))
    if isinstance(items, dict):
        scored = [Passage(as_text(doc), as_score(score)) for doc, score in items.items()]
        return completed(Results.of(by_score(scored)))
    if kinds == {str} and "".join(items).isascii():  # type: ignore[arg-type]
        ids: list[Any] = list(map(str.strip, items))  # type: ignore[arg-type]
    elif all(issubclass(kind, str | Integral | None) for kind in kinds):
        ids = list(map(as_text, items))
    else:
        return completed(Results.of(list(map(_passage, items))))
    return completed(Results(ids, *[part and _fitted(part, len(ids)) for part in beside[1:]]))


def _passage(item: object) -> Passage:
    if isinstance(item, Passage):
        return replace(item, id=as_text(item.id), score=as_score(item.score))
    if isinstance(item, list | tuple) and len(item) == 2:
        return replace(_passage(item[0]), score=as_score(item[1]))
    return read_result(item)


def _parts(fields: Fields, results: object) -> Results:
    # Chroma lists each passage's metadata apart as well.
    about = _beside(fields, ("metadatas",), results, _metadata) or []
    return Results(
        [],
        _beside(fields, SCORES, results, as_score),
        _beside(fields, TEXTS, results, _text),
        _beside(fields, SOURCES, results, _name) or [one.source for one in about] or None,
        _beside(fields, TENANTS, results, _name) or [one.tenant for one in about] or None,
    )


def _beside(
    fields: Fields, names: Names, results: object, read: Callable[[Any], Any]
) -> list[Any] | None:
    for name in fields.among(names):
        value = fields.values[name]
        if value is results:
            continue
        if read is _text and isinstance(value, str):
            value = split_passages(value)
        if items := list(_unbatched(value)):
            is_clean = set(map(type, items)) == {float if read is as_score else None}
            return items if is_clean else list(map(read, items))
    return None


def _fitted(values: list[Any], length: int) -> list[Any]:
    return values if len(values) == length else [*values, *[None] * length][:length]


def _unbatched(value: object) -> list[object] | dict[Any, object]:
    """Chroma and FAISS give a list of results for each question, also when asked only one."""
    items = value if type(value) is list else as_collection(value)
    if len(items) == 1 and isinstance(items, list) and _is_list(items[0]):
        inner = as_collection(items[0])
        is_pair = (
            len(inner) == 2 and not isinstance(inner[0], float) and isinstance(inner[1], float)
        )
        return items if is_pair else inner
    return items


def _is_list(value: object) -> bool:
    return isinstance(value, list) or getattr(value, "ndim", 0) > 0


def _text(value: object) -> str | None:
    return cell_text(value) or None


def _name(value: object) -> str | None:
    return None if isinstance(value, Mapping) else as_text(value) or None


def _metadata(value: object) -> Passage:
    return read_metadata(value if isinstance(value, Mapping) else {})
