"""Tells which convention a span follows, and what it does in its trace."""

import re
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from monitor.ingest.otlp.conventions import OPENINFERENCE, PLAIN, STEPS, Convention
from monitor.ingest.otlp.layouts import Layout
from monitor.ingest.otlp.values import first_of
from monitor.ingest.otlp.wire_span import WireSpan
from monitor.limits import MAX_NAME_LENGTH
from monitor.store.traffic.spans import SpanRole

# Past its limit an SDK drops the oldest or the newest attributes, and the kind may be either.
_LEFT_OVER = {
    "retrieval.documents.": SpanRole.RETRIEVER,
    "reranker.output_documents.": SpanRole.RERANKER,
    "llm.output_messages.": SpanRole.LLM,
}


class Step(Struct, frozen=True):
    convention: Convention
    role: SpanRole
    may_be_asked: bool
    """Whether its input could be what the user typed."""


_UNMARKED = Step(PLAIN, SpanRole.OTHER, True)


def step_of(span: WireSpan, layout: Layout) -> Step:
    attributes, convention = span.attributes, layout.convention
    if layout.mark:
        kind = first_of(attributes, convention.kind) if convention.kind else attributes[layout.mark]
        step = _by_name(convention, kind[:MAX_NAME_LENGTH] if type(kind) is str else "", span.name)
        if convention.having and step.role is SpanRole.OTHER:
            for key, role in convention.having.items():
                if key in attributes:
                    return replace(step, role=role)
        return step
    if span.dropped_attributes:
        for prefix, role in _LEFT_OVER.items():
            if any(key.startswith(prefix) for key in attributes):
                return Step(OPENINFERENCE, role, False)
    return _UNMARKED


@lru_cache(2048)
def _by_name(convention: Convention, kind: str, name: str) -> Step:
    kind = kind.strip('"')
    roles = (
        role
        for patterns, text in ((convention.kinds, kind), (convention.names, name))
        for pattern, role in patterns.items()
        if re.fullmatch(pattern, text, re.IGNORECASE)
    )
    is_inner = re.fullmatch(STEPS, kind.lower()) or re.fullmatch(STEPS, name)
    return Step(convention, next(roles, SpanRole.OTHER), not is_inner)
