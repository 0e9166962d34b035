"""Reads OTLP exports as far as is possible without the store."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from monitor import allocators
from monitor.config.ingest import OtlpSettings
from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.ingest.batching import build_batch
from monitor.ingest.mapped_body import Body
from monitor.ingest.otlp import conventions
from monitor.ingest.otlp.assembly import weight_of
from monitor.ingest.otlp.conventions import Sender
from monitor.ingest.otlp.wire import decode
from monitor.ingest.otlp.wire_span import MOST_ATTRIBUTES, Attributes, Malformed, WireSpan
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.ingest.privacy import Privacy
from monitor.limits import MAX_RECORD_BYTES, MIB
from monitor.passages.ids import SPLIT
from monitor.store.traffic.batch import Batch
from monitor.store.traffic.spans import Span, SpanRole

_WITHOUT_IDS = "Some spans have no valid trace and span id."
_TOO_WIDE = f"Some spans have over {MOST_ATTRIBUTES:,} attributes."
_EXPANDS = "The spans expand to over 1 GiB. Send fewer at a time, or with fewer or shorter tags."
_TOO_LARGE = f"the span's question and documents are over {MAX_RECORD_BYTES // MIB} MiB"

# Weights are roughly bytes of memory.
_PART_WEIGHT, _MOST_WEIGHT = 4 * MIB, 1024 * MIB
_SPAN_WEIGHT, _RESULT_WEIGHT = 700, 64
_OF_A_RETRIEVAL = ("input.value", "retrieval.", "gen_ai.retrieval.")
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
    """A part of one or more exports that is small enough to store in one go."""

    arrivals: list[Arrival] = field(default_factory=list)
    weight: int = 0
    refused: Counter[str] = field(default_factory=Counter)
    """How many spans were turned down for each reason."""
    undecodable: Batch | None = None

    @property
    def is_full(self) -> bool:
        return self.weight >= _PART_WEIGHT


def read_in_parts(body: Body, origin: str, settings: Settings) -> Iterator[Received]:
    """Each part but the last is full. Raises InputError, possibly after some parts."""
    part, privacy, earlier_weight = Received(), Privacy(settings), 0
    resource: Attributes = {}
    sender, senders_weight = Sender.of(resource, settings.otlp), 0
    for span in decode(body):
        if isinstance(span, Malformed):
            part.refused[span.value] += 1
            continue
        if span.resource is not resource:
            resource, sender = span.resource, Sender.of(span.resource, settings.otlp)
            senders_weight = weight_of(sender.tags)
        if span.left_out is None:
            part.refused[_TOO_WIDE] += 1
        elif len(span.trace_id) != 16 or len(span.span_id) != 8 or not any(span.trace_id):
            part.refused[_WITHOUT_IDS] += 1
        elif earlier_weight > _MOST_WEIGHT:
            part.refused[_EXPANDS] += 1
        else:
            part.arrivals.append(_arrival(span, origin, sender, settings.otlp, privacy))
            part.weight += span.size + _hidden_weight(part.arrivals[-1], senders_weight)
        del span
        if part.is_full:
            earlier_weight += part.weight
            allocators.release_freed()
            yield part
            part = Received()
    yield part


def read_exports(payloads: Payloads, settings: Settings, now: datetime) -> Iterator[Received]:
    """For a source that cannot answer its sender: an export that is not OTLP becomes a reject."""
    joined, refused = Received(), dict(payloads.refused)
    for position, body in enumerate(payloads.data):
        if position in refused:
            continue
        try:
            for part in read_in_parts(body, payloads.origin(position), settings):
                joined.arrivals += part.arrivals
                joined.weight += part.weight
                if part.refused:
                    refused[position] = next(iter(part.refused))
                if joined.is_full:
                    yield joined
                    joined = Received()
        except InputError as error:
            refused[position] = str(error)
    if refused:
        # Without their content: it is not text, so it could be neither redacted nor replayed.
        blanks = [b""] * len(payloads.data)
        rejected = replace(payloads, source="otlp", data=blanks, refused=refused, skip_blank=True)
        joined.undecodable = build_batch(rejected, RecordParser(settings), now)
    yield joined


def _hidden_weight(arrival: Arrival, senders_weight: int) -> int:
    """What a span's size leaves out: its resource's tags, and the ranks before its last result."""
    if arrival.retrieval:
        listed = arrival.retrieval["retrieved_doc_ids"]
        return _SPAN_WEIGHT + senders_weight + _RESULT_WEIGHT * len(listed)
    return _SPAN_WEIGHT + _RESULT_WEIGHT * len(arrival.span.facts.get("reranked_doc_ids", ()))


def _arrival(
    wire: WireSpan, origin: str, sender: Sender, settings: OtlpSettings, privacy: Privacy
) -> Arrival:
    role = conventions.role_of(wire)
    facts = conventions.facts(wire, role, sender, settings)
    query = conventions.query_of(wire.attributes) if role in _WITH_QUERY else ""
    retrieval = problem = None
    if role is SpanRole.RETRIEVER:
        retrieval, problem = conventions.retrieval(wire, query, settings)
        if any(key.startswith(_OF_A_RETRIEVAL) for key in wire.left_out or ()):
            problem = _TOO_LARGE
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
