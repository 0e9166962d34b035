"""Keeps of a span what a request needs, wherever its convention says that it is."""

import zlib
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from monitor.ingest.otlp import documents, messages, span_results
from monitor.ingest.otlp.context import EMBEDDING_MODEL, GRAPH_STEP, Sender, context_of, identities
from monitor.ingest.otlp.conventions import Convention
from monitor.ingest.otlp.layouts import Layout, layout_of
from monitor.ingest.otlp.steps import Step, step_of
from monitor.ingest.otlp.values import Fields, first_of, name_in, shown, structured, unquoted
from monitor.ingest.otlp.wire_span import Attributes, WireSpan
from monitor.passages.ids import with_hashes
from monitor.passages.results import Results
from monitor.records import RESULT_FIELDS
from monitor.store.traffic.spans import SpanRole
from monitor.tabular.fields import Names

LONGEST_KEPT_QUESTION = 32_000
"""Of those that wait in a span for the rest of their trace."""

_NO_MODEL = ("unknown", "None")
# Python 3.11 is slow to look up a member.
_RETRIEVER, _FALLBACK, _JOINER = SpanRole.RETRIEVER, SpanRole.FALLBACK, SpanRole.JOINER
_LLM, _EMBEDDING, _RERANKER = SpanRole.LLM, SpanRole.EMBEDDING, SpanRole.RERANKER
_CHECK, _AGENT = SpanRole.CHECK, SpanRole.AGENT


class Reading(Struct):
    role: SpanRole
    question: str
    facts: Fields
    """What the span may add to the requests of its trace, under the record's names."""
    retrieval: Fields | None = None
    """What only a retriever's span knows of its request."""


def read(span: WireSpan, sender: Sender) -> Reading:
    layout = layout_of(span.attributes, sender.context_keys)
    step, id_keys = step_of(span, layout), sender.id_keys
    convention, role = step.convention, step.role
    if role is _RETRIEVER:
        found = span_results.retrieved(span, layout, convention, id_keys)
        return _retrieval(span, layout, step, found, sender)
    if role is _LLM:
        return _generation(span.attributes, layout, convention, id_keys)
    if role is _EMBEDDING:
        return _embedding(span.attributes, convention)
    if role is _RERANKER:
        return _reranking(span, layout, convention, id_keys)
    if role is _JOINER or role is _FALLBACK:
        is_joiner = role is _JOINER
        listed = span_results.returned(span, convention, id_keys, objects_only=not is_joiner)
        if listed and (is_joiner or listed.texts) and not documents.are_unknown(listed):
            return _retrieval(span, layout, step, listed, sender)
        step = replace(step, role=SpanRole.OTHER)
    return _surrounding(span.attributes, layout, step, sender)


def query_mark(query: str) -> int:
    """Enough to tell the questions of a trace apart, and too little to give one away."""
    return zlib.crc32(query.encode()) % 0xFFFF + 1 if query else 0


def _embedding(attributes: Attributes, convention: Convention) -> Reading:
    # Several texts are passages on their way into an index.
    text = ""
    if convention.embedded.format(1) not in attributes:
        text = shown(attributes.get(convention.embedded.format(0))) or ""
        text = _kept(text or _query(attributes, convention))
    facts = {"embedding_model": _model(attributes, convention), "query": text}
    return Reading(_EMBEDDING, text, _filled(facts))


def _generation(
    attributes: Attributes, layout: Layout, convention: Convention, id_keys: Names
) -> Reading:
    reply, question = _reply(attributes, convention), ""
    facts = identities(attributes, layout)
    facts |= {"llm_model": _model(attributes, convention), "answer": reply.text}
    if reply.calls_tool:
        question = convention.prompt and messages.flattened_question(attributes, convention.prompt)
        question = _kept(question or messages.last_message(_input(attributes, convention)))
        facts |= {"calls_tool": True, "original_query": question}
    if convention.prompt_variables:
        facts |= _passages_without_ids(attributes, convention.prompt_variables, id_keys)
    return Reading(_LLM, question, _filled(facts))


def _passages_without_ids(attributes: Attributes, prefix: str, id_keys: Names) -> Fields:
    """Those in a prompt, for a retriever whose span has only their ids, and so says nothing."""
    for value in _prompt_variables(attributes, prefix):
        match value:
            case [{"page_content": _} as first, *_] if first.get("id") is None:
                found = documents.listed(value, id_keys, objects_only=True)
                if found and found.texts:
                    return span_results.as_fields(found)
    return {}


def _prompt_variables(attributes: Attributes, prefix: str) -> Iterator[Any]:
    """An instrumentor sends one map of them all, or an attribute for each."""
    for key, value in attributes.items():
        if key.startswith(prefix):
            read = structured(value)
            yield from read.values() if type(read) is dict else [read]


def _reranking(span: WireSpan, layout: Layout, convention: Convention, id_keys: Names) -> Reading:
    found = span_results.named(span, layout, convention.reranked, id_keys)
    found = found or span_results.returned(span, convention, id_keys)
    ids = with_hashes(found.ids, found.texts) if found else []
    facts = {"reranked_doc_ids": ids} if ids.count(None) < len(ids) else {}
    return Reading(_RERANKER, _query(span.attributes, convention), facts)


def _retrieval(
    span: WireSpan, layout: Layout, step: Step, found: Results, sender: Sender
) -> Reading:
    attributes, convention, role = span.attributes, step.convention, step.role
    described, facts = context_of(attributes, layout, step, sender, sender.tags)
    if pipeline := sender.pipeline_of(described) if described else sender.pipeline:
        facts["pipeline"] = pipeline
    if model := described and name_in(described, EMBEDDING_MODEL):
        facts["embedding_model"] = model
    # Bedrock retrieves and answers in one call.
    if "llm.model_name" in attributes:
        answer = _reply(attributes, convention).text
        facts |= _filled({"llm_model": _model(attributes, convention), "answer": answer})
    retrieval = span_results.as_fields(found)
    if role is _JOINER:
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
        return Reading(_FALLBACK, query, facts | _filled(retrieval))
    if role is _FALLBACK and _kept(query):
        facts["query"] = query
    return Reading(role, query, facts, retrieval)


def _surrounding(attributes: Attributes, layout: Layout, step: Step, sender: Sender) -> Reading:
    convention, role = step.convention, step.role
    described, facts = context_of(attributes, layout, step, sender, {})
    question = ""
    # A graph's steps are given its whole state, which is long, and the graph has the question.
    if step.may_be_asked and role is not _CHECK and GRAPH_STEP not in described:
        if question := _kept(messages.question_in(_input(attributes, convention))):
            facts["original_query"] = question
        if role is _AGENT and (answer := _reply(attributes, convention, True).text):
            facts["answer"] = answer
    return Reading(role, question, facts)


def _query(attributes: Attributes, convention: Convention) -> str:
    return messages.query_in(
        first_of(attributes, convention.query) or _input(attributes, convention)
    )


def _input(attributes: Attributes, convention: Convention) -> Any:
    value = first_of(attributes, convention.input)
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


def _model(attributes: Attributes, convention: Convention) -> str | None:
    for key in convention.model:
        name = key in attributes and name_in(attributes, (key,), convention.quoted)
        if name and name not in _NO_MODEL:
            return name
    return None


def _kept(question: str) -> str:
    return question if len(question) <= LONGEST_KEPT_QUESTION else ""


def _filled(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value}
