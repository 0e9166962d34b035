"""Keeps of a span what a request needs, wherever its convention says that it is."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from monitor.config.ingest import OtlpSettings
from monitor.ingest.otlp import conventions, documents, messages
from monitor.ingest.otlp.conventions import CONVENTIONS, OPENINFERENCE, PLAIN, Convention, Keys
from monitor.ingest.otlp.values import shown, structured, unquoted
from monitor.ingest.otlp.wire_span import Attributes, WireSpan
from monitor.limits import MAX_NAME_LENGTH, MAX_TAGS
from monitor.passages.ids import with_hashes
from monitor.passages.results import Results, completed
from monitor.records import DEFAULT_PIPELINE, RESULT_FIELDS
from monitor.store.traffic.spans import SpanRole

Fields = dict[str, Any]

LONGEST_KEPT_QUESTION = 32_000
"""Of those that wait in a span for the rest of their trace."""

_BY_MARK = {mark: one for one in CONVENTIONS for mark in one.marks}
_TAG = "ragmon.tags."
_REQUEST_ID = ("ragmon.request_id", "request_id")
_SCALARS = (str, int, float, bool)
_NO_MODEL = ("unknown", "None")
# These could hold a list of passages that is not the span's result.
_NOT_RESULTS = re.compile("input|prompt|query|filter|metadata|messages|tools", re.IGNORECASE)
_RESULTS = re.compile(r"(?<!where_)doc|(?<!n_)results|chunk|passage|output\.value")
_MOST_SEARCHED = 128
# Past its limit an SDK drops the oldest or the newest attributes, and the kind may be either.
_LEFT_OVER = {
    "retrieval.documents.": SpanRole.RETRIEVER,
    "reranker.output_documents.": SpanRole.RERANKER,
    "llm.output_messages.": SpanRole.LLM,
}


@dataclass(frozen=True)
class Sender:
    """What a resource says of all its spans."""

    pipelines: list[str | None]
    """One for each of `otlp.pipeline_attributes`."""
    tags: Fields
    service: str

    @classmethod
    def of(cls, resource: Attributes, settings: OtlpSettings) -> "Sender":
        names = [_name(resource, (key,)) for key in settings.pipeline_attributes]
        known = [None if name and name.startswith("unknown_service") else name for name in names]
        return cls(known, _tags(resource, settings), next(filter(None, known), DEFAULT_PIPELINE))


class Reading(NamedTuple):
    role: SpanRole
    question: str
    facts: Fields
    """What the span may add to the requests of its trace, under the record's names."""
    retrieval: Fields | None = None
    """What only a retriever's span knows of its request."""


class _Step(NamedTuple):
    convention: Convention
    role: SpanRole
    may_be_asked: bool
    """Whether its input could be what the user typed."""


def read(span: WireSpan, sender: Sender, settings: OtlpSettings) -> Reading:
    step = _step(span)
    convention, role, _ = step
    if role is SpanRole.EMBEDDING:
        return _embedding(span.attributes, convention)
    if role is SpanRole.LLM:
        return _generation(span.attributes, convention, settings)
    if role is SpanRole.RERANKER:
        return _reranking(span, convention, settings)
    if role is SpanRole.RETRIEVER:
        return _retrieval(span, step, _retrieved(span, convention, settings), sender, settings)
    if role is SpanRole.JOINER or role is SpanRole.FALLBACK:
        found = _returned(span, convention, settings, objects_only=role is SpanRole.FALLBACK)
        if found and (role is SpanRole.JOINER or found.texts) and not documents.are_unknown(found):
            return _retrieval(span, step, found, sender, settings)
        step = step._replace(role=SpanRole.OTHER)
    return _surrounding(span.attributes, step, settings)


def query_mark(query: str) -> int:
    """Enough to tell the questions of a trace apart, and too little to give one away."""
    return zlib.crc32(query.encode()) % 0xFFFF + 1 if query else 0


def _step(span: WireSpan) -> _Step:
    attributes = span.attributes
    for mark, convention in _BY_MARK.items():
        if mark in attributes:
            kind = _first(attributes, convention.kind) if convention.kind else attributes[mark]
            kind = kind[:MAX_NAME_LENGTH] if type(kind) is str else ""
            step = _step_by_name(convention, kind, span.name)
            for key, role in convention.having.items():
                if key in attributes and step.role is SpanRole.OTHER:
                    return step._replace(role=role)
            return step
    if span.dropped_attributes:
        for prefix, role in _LEFT_OVER.items():
            if any(key.startswith(prefix) for key in attributes):
                return _Step(OPENINFERENCE, role, False)
    return _Step(PLAIN, SpanRole.OTHER, True)


@lru_cache(2048)
def _step_by_name(convention: Convention, kind: str, name: str) -> _Step:
    kind = kind.strip('"')
    roles = (
        role
        for patterns, text in ((convention.kinds, kind), (convention.names, name))
        for pattern, role in patterns.items()
        if re.fullmatch(pattern, text, re.IGNORECASE)
    )
    is_inner = re.fullmatch(conventions.STEPS, kind.lower()) or re.fullmatch(
        conventions.STEPS, name
    )
    return _Step(convention, next(roles, SpanRole.OTHER), not is_inner)


def _embedding(attributes: Attributes, convention: Convention) -> Reading:
    # Several texts are passages on their way into an index.
    text = ""
    if convention.embedded.format(1) not in attributes:
        text = shown(attributes.get(convention.embedded.format(0))) or ""
        text = _kept(text or _query(attributes, convention))
    facts = {"embedding_model": _model(attributes, convention), "query": text}
    return Reading(SpanRole.EMBEDDING, text, _filled(facts))


def _generation(attributes: Attributes, convention: Convention, settings: OtlpSettings) -> Reading:
    reply, question = _reply(attributes, convention), ""
    facts = _identities(attributes, convention)
    facts |= {"llm_model": _model(attributes, convention), "answer": reply.text}
    if reply.calls_tool:
        question = convention.prompt and messages.flattened_question(attributes, convention.prompt)
        question = _kept(question or messages.last_message(_input(attributes, convention)))
        facts |= {"calls_tool": True, "original_query": question}
    if convention.prompt_variables:
        facts |= _passages_without_ids(attributes, convention.prompt_variables, settings)
    return Reading(SpanRole.LLM, question, _filled(facts))


def _passages_without_ids(attributes: Attributes, prefix: str, settings: OtlpSettings) -> Fields:
    """Those in a prompt, for a retriever whose span has only their ids, and so says nothing."""
    for key, value in attributes.items():
        if key.startswith(prefix) and type(value) is str and value.startswith('[{"id":null'):
            found = documents.listed(value, settings.doc_id_keys, objects_only=True)
            if found and found.texts and "page_content" in value:
                return dict(zip(RESULT_FIELDS, _completed(found), strict=False))
    return {}


def _reranking(span: WireSpan, convention: Convention, settings: OtlpSettings) -> Reading:
    found = _named(span, convention.reranked, settings) or _returned(span, convention, settings)
    ids = with_hashes(found.ids, found.texts) if found else []
    facts = {"reranked_doc_ids": ids} if ids.count(None) < len(ids) else {}
    return Reading(SpanRole.RERANKER, _query(span.attributes, convention), facts)


def _retrieval(
    span: WireSpan, step: _Step, found: Results, sender: Sender, settings: OtlpSettings
) -> Reading:
    attributes, (convention, role, _) = span.attributes, step
    described, facts = _context(attributes, step, sender.tags, settings)
    if pipeline := _pipeline(described, sender, settings):
        facts["pipeline"] = pipeline
    if model := _name(described, ("embedding.model_name", "ls_embedding_model")):
        facts["embedding_model"] = model
    # Bedrock retrieves and answers in one call.
    if "llm.model_name" in attributes:
        answer = _reply(attributes, convention).text
        facts |= _filled({"llm_model": _model(attributes, convention), "answer": answer})
    retrieval: Fields = dict(zip(RESULT_FIELDS, _completed(found), strict=False))
    if role is SpanRole.JOINER:
        # Its request is made when the lists that it joins arrive, and they have the texts.
        return Reading(role, "", facts | {name: retrieval[name] for name in RESULT_FIELDS[:2]})
    if query := _query(attributes, convention):
        retrieval["query"] = query
    if span.failed:
        retrieval["span_failed"] = True
    if span.dropped_attributes:
        retrieval["dropped_attributes"] = span.dropped_attributes
    if documents.are_unknown(found) and query == _kept(query):
        # Another span may know the results, and then the request is made again from this one.
        return Reading(SpanRole.FALLBACK, query, facts | _filled(retrieval))
    if role is SpanRole.FALLBACK and _kept(query):
        facts["query"] = query
    return Reading(role, query, facts, retrieval)


def _surrounding(attributes: Attributes, step: _Step, settings: OtlpSettings) -> Reading:
    convention, role, may_be_asked = step
    described, facts = _context(attributes, step, {}, settings)
    question = ""
    # A graph's steps are given its whole state, which is long, and the graph has the question.
    if may_be_asked and role is not SpanRole.CHECK and "langgraph_step" not in described:
        if question := _kept(messages.question_in(_input(attributes, convention))):
            facts["original_query"] = question
        if role is SpanRole.AGENT and (answer := _reply(attributes, convention, True).text):
            facts["answer"] = answer
    return Reading(role, question, facts)


def _retrieved(span: WireSpan, convention: Convention, settings: OtlpSettings) -> Results:
    """Results that were not recorded, or cannot be read, are one unknown result."""
    found = _named(span, convention.retrieved, settings)
    if found and not (span.dropped_attributes and None in found.ids[:1]):
        return found
    attributes = span.attributes
    if _is_over_one(attributes, convention.several_if):
        return Results([None])
    returned = _returned(span, convention, settings)
    if returned and len(returned.ids) == 1 and _is_over_one(attributes, convention.cut_if):
        return Results._make(part and [*part, None] for part in returned)
    if returned and not (found and documents.are_unknown(returned)):
        return returned
    if found := found or next(_anywhere(attributes, settings), None):
        return found
    is_unread = any(value and _RESULTS.search(key) for key, value in attributes.items())
    is_whole = not (is_unread or span.dropped_attributes or span.events or span.events is None)
    is_empty = is_whole and any(key in attributes for key in convention.empty_if)
    return Results([] if span.failed or is_empty else [None])


def _is_over_one(attributes: Attributes, keys: Keys) -> bool:
    return any(attributes.get(key, 1) != 1 for key in keys)


def _named(span: WireSpan, keys: Keys, settings: OtlpSettings) -> Results | None:
    for key in keys:
        found = documents.flattened(span, key, settings.doc_id_keys)
        if not found and key in span.attributes:
            found = documents.listed(span.attributes[key], settings.doc_id_keys)
        if found:
            return found
    return None


def _returned(
    span: WireSpan, convention: Convention, settings: OtlpSettings, objects_only: bool = False
) -> Results | None:
    if span.events:
        return documents.of_events(span.events, settings.doc_id_keys)
    output = _first(span.attributes, convention.output)
    return documents.listed(output, settings.doc_id_keys, objects_only=objects_only)


def _anywhere(attributes: Attributes, settings: OtlpSettings) -> Iterator[Results]:
    """The lists of passages under names of the application's own."""
    for key, value in attributes.items() if len(attributes) <= _MOST_SEARCHED else ():
        is_list = type(value) is list or (type(value) is str and value.startswith(("[", "{")))
        if is_list and not _NOT_RESULTS.search(key):
            found = documents.listed(value, settings.doc_id_keys, objects_only=True)
            if found and (found.texts or found.scores) and not documents.are_unknown(found):
                yield found


def _completed(found: Results) -> Results:
    """Before any text is redacted. Whatever is not an id is left for validation to name."""
    if found.texts and all(doc is None or type(doc) in (str, int) for doc in found.ids):
        return completed(
            found._replace(ids=[doc if doc is None else str(doc) for doc in found.ids])
        )
    return found


def _query(attributes: Attributes, convention: Convention) -> str:
    return messages.query_in(_first(attributes, convention.query) or _input(attributes, convention))


def _input(attributes: Attributes, convention: Convention) -> Any:
    value = _first(attributes, convention.input)
    return unquoted(value) if convention.quoted else value


def _reply(attributes: Attributes, convention: Convention, is_json: bool = False) -> messages.Reply:
    if convention.reply:
        flat = messages.flattened_reply(attributes, convention.reply.format(0))
        if any(flat):
            return flat
    key = next(filter(attributes.get, convention.output), "")
    value = attributes.get(key)
    if convention.quoted and (text := unquoted(value)) is not value:
        return messages.reply_in(text, is_json)
    is_text = key == "output.value" and attributes.get("output.mime_type") != "application/json"
    return messages.reply_in(None if value == "null" else value, is_json or not is_text)


def _context(
    attributes: Attributes, step: _Step, tags: Fields, settings: OtlpSettings
) -> tuple[Attributes, Fields]:
    """The attributes together with the metadata, and the tags and ids in them."""
    convention = step.convention
    # Not from the metadata: there they are tags, which a privacy rule may name.
    facts = _identities(attributes, convention)
    own = structured(attributes["metadata"]) if "metadata" in attributes else None
    own = own if type(own) is dict else {}
    # Langfuse puts a tool's own arguments there.
    is_inner = step.role is SpanRole.OTHER and not step.may_be_asked
    for prefix in () if is_inner else convention.metadata:
        named = {
            key[len(prefix) :]: attributes[key] for key in attributes if key.startswith(prefix)
        }
        own |= {key: _item(value) for key, value in named.items()}
    if convention.quoted:
        plain = (*settings.tag_attributes, *settings.pipeline_attributes, "request_id")
        named = {key: attributes[key] for key in attributes if key.startswith(("ragmon.", *plain))}
        attributes = attributes | {key: unquoted(value) for key, value in named.items()}
    if own:
        attributes = own | attributes
        tags = tags | {
            key: tag for key, tag in own.items() if not key.startswith(conventions.NOT_TAGS)
        }
    tags = tags | _tags(attributes, settings)
    if usable := tags and [pair for pair in tags.items() if type(pair[1]) in _SCALARS]:
        facts["tags"] = dict(usable[:MAX_TAGS])
    if request_id := _name(attributes, _REQUEST_ID):
        facts["request_id"] = request_id
    return attributes, facts


def _item(value: Any) -> Any:
    is_json = type(value) is str and value.startswith(('"', "[", "{"))
    return found if is_json and (found := structured(value)) is not None else value


def _identities(attributes: Attributes, convention: Convention) -> Fields:
    found: Fields = {}
    for key, field in conventions.IDENTITIES.items():
        if key in attributes and (name := _name(attributes, (key,), convention.quoted)):
            found.setdefault(field, name)
    return found


def _pipeline(attributes: Attributes, sender: Sender, settings: OtlpSettings) -> str | None:
    for key, senders in zip(settings.pipeline_attributes, sender.pipelines, strict=True):
        if name := (key in attributes and _name(attributes, (key,))) or senders:
            return name
    return None


def _model(attributes: Attributes, convention: Convention) -> str | None:
    for key in convention.model:
        name = key in attributes and _name(attributes, (key,), convention.quoted)
        if name and name not in _NO_MODEL:
            return name
    return None


def _name(attributes: Attributes, keys: Keys, quoted: bool = False) -> str | None:
    for key in keys:
        if key not in attributes:
            continue
        name = unquoted(attributes[key]) if quoted else attributes[key]
        if type(name) in (str, int) and shown(text := str(name)):
            return text[:MAX_NAME_LENGTH]
    return None


def _tags(attributes: Attributes, settings: OtlpSettings) -> Fields:
    tags = {}
    if not attributes.keys().isdisjoint(settings.tag_attributes):
        tags = {key: attributes[key] for key in settings.tag_attributes if key in attributes}
    # One search of all the keys is far quicker than a test of each.
    if _TAG in "".join(attributes):
        tags |= {key[len(_TAG) :]: tag for key, tag in attributes.items() if key.startswith(_TAG)}
    return tags


def _first(attributes: Attributes, keys: Keys) -> Any:
    for key in keys:
        if value := attributes.get(key):
            return value
    return None


def _kept(question: str) -> str:
    return question if len(question) <= LONGEST_KEPT_QUESTION else ""


def _filled(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value}
