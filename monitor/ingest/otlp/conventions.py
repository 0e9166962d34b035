"""Keeps of a span what a request needs, by the OpenInference and GenAI conventions."""

import zlib
from dataclasses import dataclass
from typing import Any

from monitor.config.ingest import OtlpSettings
from monitor.ingest.otlp import documents
from monitor.ingest.otlp.documents import shown, structured
from monitor.ingest.otlp.wire_span import Attributes, WireSpan
from monitor.limits import MAX_NAME_LENGTH, MAX_TAGS
from monitor.passages.ids import with_hashes
from monitor.passages.results import Results, completed
from monitor.records import RESULT_FIELDS
from monitor.store.traffic.spans import SpanRole

Fields = dict[str, Any]

_KIND = "openinference.span.kind"
_OPERATION = "gen_ai.operation.name"
_ROLES = {
    "RETRIEVER": SpanRole.RETRIEVER,
    "RERANKER": SpanRole.RERANKER,
    "EMBEDDING": SpanRole.EMBEDDING,
    "LLM": SpanRole.LLM,
    "GUARDRAIL": SpanRole.CHECK,
    "EVALUATOR": SpanRole.CHECK,
    "RETRIEVAL": SpanRole.RETRIEVER,
    "EMBEDDINGS": SpanRole.EMBEDDING,
    "CHAT": SpanRole.LLM,
    "TEXT_COMPLETION": SpanRole.LLM,
    "GENERATE_CONTENT": SpanRole.LLM,
}
_TAG = "ragmon.tags."
# What frameworks put in the metadata for their own use.
_NOT_TAGS = ("ls_", "lc_", "langgraph_", "checkpoint_", "ragmon.", "request_id", "_")
_IDENTITIES = {
    "user.id": "user_id",
    "enduser.id": "user_id",
    "session.id": "session_id",
    "gen_ai.conversation.id": "session_id",
}
_SCALARS = (str, int, float, bool)

_NOT_RECORDED = (
    "the span has no readable gen_ai.retrieval.documents. The attribute is opt-in: "
    "turn on content capture, and check that no length limit cuts it off"
)
_DROPPED = "the SDK dropped the span's documents. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"


def role_of(span: WireSpan) -> SpanRole:
    attributes = span.attributes
    kind = attributes.get(_KIND) or attributes.get(_OPERATION)
    if type(kind) is str:
        return _ROLES.get(kind.upper(), SpanRole.OTHER)
    # Past its limit an SDK drops the oldest or the newest attributes, and the kind may be either.
    if span.dropped_attributes:
        for prefix, role in (
            (documents.RETRIEVED, SpanRole.RETRIEVER),
            (documents.RERANKED, SpanRole.RERANKER),
            ("llm.output_messages.", SpanRole.LLM),
        ):
            if any(key.startswith(prefix) for key in attributes):
                return role
    return SpanRole.OTHER


def retrieval(span: WireSpan, query: str, settings: OtlpSettings) -> tuple[Fields, str | None]:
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
        elif not (span.failed or _outputs_nothing(attributes)):
            found = Results([None])
    # Before any text is redacted. Whatever is not an id is left for validation to name.
    if found.texts and all(doc is None or type(doc) in (str, int) for doc in found.ids):
        found = completed(
            found._replace(ids=[doc if doc is None else str(doc) for doc in found.ids])
        )
    fields: Fields = {"query": query, **dict(zip(RESULT_FIELDS, found, strict=False))}
    if span.failed:
        fields["span_failed"] = True
    if span.dropped_attributes:
        fields["dropped_attributes"] = span.dropped_attributes
    return fields, problem


def _outputs_nothing(attributes: Attributes) -> bool:
    """For a span that lists no documents. Any other output is hidden, or in a form not known."""
    output = attributes.get("output.value")
    found = structured(output) if output else []
    lists = found.values() if type(found) is dict else [found]
    return [] in lists and not any(type(one) is list and one for one in lists)


@dataclass(frozen=True)
class Sender:
    """What a resource says of all its spans."""

    pipelines: list[str | None]
    """One for each of `otlp.pipeline_attributes`."""
    tags: Fields

    @classmethod
    def of(cls, resource: Attributes, settings: OtlpSettings) -> "Sender":
        names = [_name(resource, key) for key in settings.pipeline_attributes]
        known = [None if name and name.startswith("unknown_service") else name for name in names]
        return cls(known, _tags(resource, settings))


def facts(span: WireSpan, role: SpanRole, sender: Sender, settings: OtlpSettings) -> Fields:
    """What a span may add to the requests of its trace, under the record's names."""
    attributes = span.attributes
    found: Fields = {}
    if role is SpanRole.EMBEDDING:
        found["embedding_model"] = _model(attributes, "embedding.model_name")
    elif role is SpanRole.LLM:
        found["llm_model"] = _model(attributes, "llm.model_name")
        found["answer"] = _answer(attributes)
    elif role is SpanRole.RERANKER:
        reranked = documents.flattened(span, documents.RERANKED, settings.doc_id_keys)
        ids = with_hashes(reranked.ids, reranked.texts)
        found["reranked_doc_ids"] = ids if ids.count(None) < len(ids) else None
    else:
        tags = sender.tags if role is SpanRole.RETRIEVER else {}
        if "metadata" in attributes and type(own := structured(attributes["metadata"])) is dict:
            attributes = own | attributes
            tags = tags | {key: tag for key, tag in own.items() if not key.startswith(_NOT_TAGS)}
        if tags := tags | _tags(attributes, settings):
            usable = [pair for pair in tags.items() if type(pair[1]) in _SCALARS]
            found["tags"] = dict(usable[:MAX_TAGS])
        found["request_id"] = _name(attributes, "ragmon.request_id", "request_id")
        # Not from the metadata: there they are tags, which a privacy rule may name.
        for key, field in _IDENTITIES.items():
            if key in span.attributes and not found.get(field):
                found[field] = _name(span.attributes, key)
    if role is SpanRole.RETRIEVER:
        found["pipeline"] = _pipeline(attributes, sender, settings)
        found["embedding_model"] = _name(attributes, "embedding.model_name", "ls_embedding_model")
    return {name: value for name, value in found.items() if value}


def query_mark(query: str) -> int:
    """Enough to pair a reranker with its retriever, and too little to give the question away."""
    return zlib.crc32(query.encode()) % 0xFFFF + 1 if query else 0


def query_of(attributes: Attributes) -> str:
    sent = attributes.get("reranker.query") or attributes.get("gen_ai.retrieval.query.text")
    text = shown(sent or attributes.get("input.value")) or ""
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


def _pipeline(attributes: Attributes, sender: Sender, settings: OtlpSettings) -> str | None:
    for key, senders in zip(settings.pipeline_attributes, sender.pipelines, strict=True):
        if name := (key in attributes and _name(attributes, key)) or senders:
            return name
    return None


def _model(attributes: Attributes, key: str) -> str | None:
    return _name(attributes, key, "gen_ai.response.model", "gen_ai.request.model")


def _name(attributes: Attributes, *keys: str) -> str | None:
    for key in keys:
        if key in attributes and type(name := attributes[key]) in (str, int) and shown(str(name)):
            return str(name)[:MAX_NAME_LENGTH]
    return None


def _tags(attributes: Attributes, settings: OtlpSettings) -> Fields:
    tags = {key: attributes[key] for key in settings.tag_attributes if key in attributes}
    # One search of all the keys is far quicker than a test of each.
    if _TAG in "".join(attributes):
        tags |= {key[len(_TAG) :]: tag for key, tag in attributes.items() if key.startswith(_TAG)}
    return tags
