"""Keeps of a span what a request needs, by the OpenInference and GenAI conventions."""

import zlib
from typing import Any

from monitor.config.ingest import OtlpSettings
from monitor.ingest.otlp import documents
from monitor.ingest.otlp.documents import shown, structured
from monitor.ingest.otlp.wire import Attributes, WireSpan
from monitor.limits import MAX_NAME_LENGTH, MAX_TAGS
from monitor.store.spans import Role

Fields = dict[str, Any]

_KIND = "openinference.span.kind"
_OPERATION = "gen_ai.operation.name"
_ROLES = {
    "RETRIEVER": Role.RETRIEVER,
    "RERANKER": Role.RERANKER,
    "EMBEDDING": Role.EMBEDDING,
    "LLM": Role.LLM,
    "GUARDRAIL": Role.CHECK,
    "EVALUATOR": Role.CHECK,
    "RETRIEVAL": Role.RETRIEVER,
    "EMBEDDINGS": Role.EMBEDDING,
    "CHAT": Role.LLM,
    "TEXT_COMPLETION": Role.LLM,
    "GENERATE_CONTENT": Role.LLM,
}
_TAG = "ragmon.tags."
_REQUEST_ID = ("ragmon.request_id", "request_id")
# What frameworks put in the metadata for their own use.
_NOT_TAGS = ("ls_", "lc_", "langgraph_", "checkpoint_", "ragmon.", "request_id", "_")
_SCALARS = (str, int, float, bool)

_NOT_RECORDED = (
    "the span has no readable gen_ai.retrieval.documents. The attribute is opt-in: "
    "turn on content capture, and check that no length limit cuts it off"
)
_DROPPED = "the SDK dropped the span's documents. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"


def role_of(span: WireSpan) -> Role:
    attributes = span.attributes
    kind = attributes.get(_KIND) or attributes.get(_OPERATION)
    if type(kind) is str:
        return _ROLES.get(kind.upper(), Role.OTHER)
    # Past its limit an SDK drops the oldest or the newest attributes, and the kind may be either.
    if span.dropped_attributes:
        for prefix, role in (
            (documents.RETRIEVED, Role.RETRIEVER),
            (documents.RERANKED, Role.RERANKER),
            ("llm.output_messages.", Role.LLM),
        ):
            if any(key.startswith(prefix) for key in attributes):
                return role
    return Role.OTHER


def retrieval(span: WireSpan, settings: OtlpSettings) -> tuple[Fields, str | None]:
    """What only the retriever's span knows of its request, and why that is unusable, if it is."""
    attributes = span.attributes
    found = documents.flattened(span, documents.RETRIEVED, settings.doc_id_keys)
    problem = None
    if not found.ids:
        listed = documents.listed(
            attributes.get("gen_ai.retrieval.documents"), settings.doc_id_keys
        )
        if listed:
            found = listed
        elif span.dropped_attributes:
            problem = _DROPPED
        elif attributes.get(_OPERATION) and _KIND not in attributes and not span.failed:
            problem = _NOT_RECORDED
    fields: Fields = {
        "query": _query(attributes),
        "retrieved_doc_ids": found.ids,
        "retrieval_scores": found.scores,
        "retrieved_texts": found.texts,
    }
    if span.failed:
        fields["span_failed"] = True
    if span.dropped_attributes:
        fields["dropped_attributes"] = span.dropped_attributes
    return fields, problem


def facts(span: WireSpan, role: Role, settings: OtlpSettings) -> Fields:
    """What a span may add to the requests of its trace, under the record's names."""
    attributes = span.attributes
    metadata = structured(attributes.get("metadata"))
    own = metadata | attributes if type(metadata) is dict else attributes
    found: Fields = {}
    if role is Role.RETRIEVER:
        found["pipeline"] = _pipeline(own, span.resource, settings)
        found["embedding_model"] = _name(own, "embedding.model_name", "ls_embedding_model")
    elif role is Role.EMBEDDING:
        found["embedding_model"] = _model(own, "embedding.model_name")
    elif role is Role.LLM:
        found["llm_model"] = _model(own, "llm.model_name")
        found["answer"] = _answer(attributes)
    elif role is Role.RERANKER:
        ids = documents.flattened(span, documents.RERANKED, settings.doc_id_keys).ids
        found["reranked_doc_ids"] = ids if ids.count(None) < len(ids) else None
    if role in (Role.RETRIEVER, Role.OTHER):
        found["request_id"] = _name(own, *_REQUEST_ID)
        resource = span.resource if role is Role.RETRIEVER else {}
        found["tags"] = _tags(attributes, metadata, resource, settings)
    return {name: value for name, value in found.items() if value}


def query_mark(span: WireSpan) -> int:
    """Enough to pair a reranker with its retriever, and too little to give the question away."""
    query = _query(span.attributes)
    return zlib.crc32(query.encode()) % 0xFFFF + 1 if query else 0


def _query(attributes: Attributes) -> str:
    text = (
        shown(attributes.get("reranker.query"))
        or shown(attributes.get("gen_ai.retrieval.query.text"))
        or shown(attributes.get("input.value"))
        or ""
    )
    # An instrumentor that records a call's arguments wraps the question in an object.
    if text.startswith("{") and type(arguments := structured(text)) is dict:
        named = (arguments.get(key) for key in ("query", "query_str", "question", "input"))
        return next(filter(shown, named), None) or text
    return text


def _answer(attributes: Attributes) -> str | None:
    first = "llm.output_messages.0.message.content"
    parts = [
        attributes[key]
        for key in attributes
        if key.startswith(first) and (key == first or key.endswith(".message_content.text"))
    ]
    messages = structured(attributes.get("gen_ai.output.messages"))
    if not parts and type(messages) is list and messages and type(messages[0]) is dict:
        listed = messages[0].get("parts")
        parts = [
            part.get("content")
            for part in (listed if type(listed) is list else ())
            if type(part) is dict and part.get("type") == "text"
        ]
    # As JSON, the output is the provider's whole reply or a tool call.
    if not parts and attributes.get("output.mime_type") != "application/json":
        parts = [attributes.get("output.value")]
    return "".join(filter(shown, parts)) or None


def _pipeline(own: Attributes, resource: Attributes, settings: OtlpSettings) -> str | None:
    for key in settings.pipeline_attributes:
        name = _name(own, key) or _name(resource, key)
        if name and not name.startswith("unknown_service"):
            return name
    return None


def _model(own: Attributes, key: str) -> str | None:
    return _name(own, key, "gen_ai.response.model", "gen_ai.request.model")


def _name(attributes: Attributes, *keys: str) -> str | None:
    for key in keys:
        if key in attributes and type(name := attributes[key]) in (str, int) and shown(str(name)):
            return str(name)[:MAX_NAME_LENGTH]
    return None


def _tags(
    attributes: Attributes, metadata: Any, resource: Attributes, settings: OtlpSettings
) -> Fields:
    tags: Fields = {}
    for source in (resource, metadata if type(metadata) is dict else {}, attributes):
        if source is metadata:
            tags |= {key: tag for key, tag in source.items() if not key.startswith(_NOT_TAGS)}
        for key in settings.tag_attributes:
            if key in source:
                tags[key] = source[key]
        # One search of all the keys is far quicker than a test of each.
        if _TAG in "\n".join(source):
            tags |= {key[len(_TAG) :]: tag for key, tag in source.items() if key.startswith(_TAG)}
    usable = [pair for pair in tags.items() if type(pair[1]) in _SCALARS]
    return dict(usable[:MAX_TAGS])
