"""What a retriever gave for one question, from whichever shape it came in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from numbers import Integral, Real

from monitor.errors import InputError
from monitor.passages.matching import Ranked, final_list
from monitor.passages.passage import Passage
from monitor.passages.presets import PRESETS, Shape, recognised
from monitor.passages.recognition import Recognised, recognise
from monitor.passages.results import RESULT_LISTS, flattened, read_texts
from monitor.tabular.fields import Fields

_OWN_NAMES = ("retrieved_doc_ids", "doc_ids")
RESULTS = (
    *(*_OWN_NAMES, "retrieved_chunk_ids", "chunk_ids", "retrieved_ids", "retrieved_context_ids"),
    *("passage_ids", "document_ids", "ids", *RESULT_LISTS),
    *("retrieved_passage_ids", "retrieved_document_ids", "retrieved_passages"),
    *("ranked_doc_ids", "ranked_ids", "predictions", "ranking", "result", "data"),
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
MODEL = ("llm_model", "model")
FIELDS = (*LISTS, *SCORES, *TEXTS, *SOURCES, *TENANTS, "metadatas", *ANSWER, *MODEL)

_TOOLS_LISTS = [key for one in PRESETS.values() for key in one.record.paths.get("results", ())]

Record = dict[str, object]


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


def as_record(reply: object) -> Record:
    """From a list of ids, of (id, score) pairs or of objects, or a mapping that holds one."""
    if isinstance(reply, Retrieval):
        lists = {"results": reply.passages, "reranked": reply.reranked_doc_ids}
        return {**lists, "answer": reply.answer, "llm_model": reply.llm_model, "error": reply.error}
    if isinstance(reply, Mapping):
        # Only scores by id have no list, and {"status": 500} is not that.
        is_scores = all(isinstance(v, Real) and not isinstance(v, Integral) for v in reply.values())
        return {"results": reply} if is_scores else unwrapped(Fields(reply))
    if isinstance(reply, tuple) and len(reply) == 2 and is_list(reply[1]):
        names = ("answer", "results") if isinstance(reply[0], str) else ("results", "scores")
        return dict(zip(names, reply, strict=True))
    # Such as LlamaIndex's response, or Qdrant's.
    for name in () if isinstance(reply, list) else RESULT_LISTS:
        if isinstance(results := getattr(reply, name, None), list):
            return {"results": results, "answer": getattr(reply, "response", None)}
    if not hasattr(reply, "__iter__") or isinstance(reply, str | bytes):
        raise InputError(f"expected a list of results, not {type(reply).__name__}")
    return {"results": list(reply)}


def unwrapped(fields: Fields, preset: str | None = None) -> Record:
    """With its lists at the top, also from Elasticsearch's hits.hits or a reply under `data`."""
    if not fields.name(_OWN_NAMES) and (mapped := _by_preset(fields, preset)):
        return fields.values | mapped
    if not fields.name(LISTS):
        found = ", ".join(list(fields.values)[:12])
        raise InputError(f"no list of results among the fields {found}. Call it doc_ids")
    results = fields.first(RESULTS)
    if isinstance(results, Mapping) and (
        Fields(results).name(RESULTS) or _by_preset(Fields(results), None)
    ):
        outer = {name: value for name, value in fields.values.items() if value is not results}
        return unwrapped(Fields({**outer, **results}))
    return fields.values


def _by_preset(fields: Fields, named: str | None) -> Record:
    """What the usual names would miss or misread. Nothing, for most records."""
    given = dict(fields.as_given)
    name = named or recognised("record", given)
    tool = Recognised(name) if name else None
    if not tool and not isinstance(fields.first(RESULTS), list):
        tool = recognise(given)
    if not tool:
        # An empty list has no signature.
        is_empty = not fields.name(LISTS) and any(given.get(key) == [] for key in _TOOLS_LISTS)
        return {"results": []} if is_empty else {}
    found, preset = _shape(tool).read(given), PRESETS[tool.preset]
    said = {part: found[part] for part in ("query", "answer") if isinstance(found.get(part), str)}
    if "results" in found:
        results = found["results"]
        return said | {_OWN_NAMES[0]: flattened(results) if isinstance(results, list) else results}
    if preset.joined_by and "retrieved_texts" in found:
        return said | {_OWN_NAMES[0]: read_texts(found["retrieved_texts"], preset)}
    return said | Fields(given[tool.reply_at]).values if tool.reply_at else {}


@lru_cache(64)
def _shape(tool: Recognised) -> Shape:
    return Shape.of(tool.paths)


def is_list(value: object) -> bool:
    return isinstance(value, list) or getattr(value, "ndim", 0) > 0
