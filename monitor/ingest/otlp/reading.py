"""Reads OTLP exports as far as is possible without the store."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from monitor.config.ingest import OtlpSettings
from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.ingest.batching import build_batch
from monitor.ingest.otlp import conventions
from monitor.ingest.otlp.conventions import Sender
from monitor.ingest.otlp.wire import Attributes, WireSpan, decode
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.ingest.privacy import Privacy
from monitor.passages.ids import SPLIT
from monitor.store.traffic.batch import Batch
from monitor.store.traffic.spans import Span, SpanRole

WITHOUT_IDS = "Some spans have no valid trace and span id."

_WITH_QUERY = (SpanRole.RETRIEVER, SpanRole.RERANKER)
_LAST_NANOSECOND = 2**63 - 1


class Arrival(NamedTuple):
    """A span with nothing private left in it."""

    trace_id: bytes
    span: Span
    origin: str
    retrieval: dict[str, Any] | None = None
    """For a retriever, its question and results. They are stored only in the request."""
    problem: str | None = None


@dataclass
class Received:
    arrivals: list[Arrival] = field(default_factory=list)
    without_ids: int = 0
    undecodable: Batch | None = None


def read_export(body: bytes, origin: str, settings: Settings) -> Received:
    """Raises InputError for a body that is not OTLP."""
    received, privacy = Received(), Privacy(settings)
    resource: Attributes = {}
    sender = Sender.of(resource, settings.otlp)
    for span in decode(body):
        if span.resource is not resource:
            resource, sender = span.resource, Sender.of(span.resource, settings.otlp)
        if len(span.trace_id) == 16 and len(span.span_id) == 8 and any(span.trace_id):
            received.arrivals.append(_arrival(span, origin, sender, settings.otlp, privacy))
        else:
            received.without_ids += 1
    return received


def read_exports(payloads: Payloads, settings: Settings, now: datetime) -> Received:
    """For a source that cannot answer its sender: an export that is not OTLP becomes a reject."""
    received, refused = Received(), dict(payloads.refused)
    for position, body in enumerate(payloads.data):
        if position in refused:
            continue
        try:
            export = read_export(body, payloads.origin(position), settings)
        except InputError as error:
            refused[position] = str(error)
            continue
        received.arrivals += export.arrivals
        if export.without_ids:
            refused[position] = WITHOUT_IDS
    if refused:
        # Without their content: it is not text, so it could be neither redacted nor replayed.
        blanks = [b""] * len(payloads.data)
        rejected = replace(payloads, source="otlp", data=blanks, refused=refused, skip_blank=True)
        received.undecodable = build_batch(rejected, RecordParser(settings), now)
    return received


def _arrival(
    wire: WireSpan, origin: str, sender: Sender, settings: OtlpSettings, privacy: Privacy
) -> Arrival:
    role = conventions.role_of(wire)
    facts = conventions.facts(wire, role, sender, settings)
    query = conventions.query_of(wire.attributes) if role in _WITH_QUERY else ""
    retrieval = problem = None
    if role is SpanRole.RETRIEVER:
        retrieval, problem = conventions.retrieval(wire, query, settings)
        ids = retrieval["retrieved_doc_ids"]
        # A reranker's span may come later, and is matched to these.
        if retrieval["retrieved_texts"] and (split := [doc for doc in ids if SPLIT in str(doc)]):
            facts["retrieved_doc_ids"] = split
    if privacy.is_on:
        privacy.clean(facts)
        privacy.clean(retrieval or {})
    span = Span(
        xxh3_64_intdigest(wire.trace_id),
        int.from_bytes(wire.span_id),
        int.from_bytes(wire.parent_id[:8]),
        wire.parent_is_remote,
        SpanRole.UNUSABLE if problem else role,
        wire.start_ns if 0 < wire.start_ns <= _LAST_NANOSECOND else 0,
        wire.end_ns if 0 < wire.end_ns <= _LAST_NANOSECOND else 0,
        conventions.query_mark(query),
        facts,
    )
    return Arrival(wire.trace_id, span, origin, retrieval, problem)
