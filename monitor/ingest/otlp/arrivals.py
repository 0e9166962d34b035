"""A span as it is stored: read by its convention, and with nothing private left in it."""

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from monitor.ingest.otlp.context import Sender
from monitor.ingest.otlp.conventions import CONVENTIONS, SESSION_TAGS
from monitor.ingest.otlp.facts import query_mark, read
from monitor.ingest.otlp.values import Fields
from monitor.ingest.otlp.wire_span import WireSpan
from monitor.ingest.privacy import Privacy
from monitor.limits import MAX_NAME_LENGTH, MAX_RECORD_BYTES, MIB
from monitor.passages.ids import SPLIT
from monitor.store.traffic.spans import RETRIEVING, Span, SpanRole

_TOO_LARGE = f"the span's question and documents are over {MAX_RECORD_BYTES // MIB} MiB"
_OF_A_RETRIEVAL = tuple(
    {key for one in CONVENTIONS for key in (*one.query, *one.input, *one.retrieved)}
)
_LAST_NANOSECOND = 2**63 - 1
_number = int.from_bytes
# Weights are roughly bytes of memory.
_SPAN_WEIGHT, _RESULT_WEIGHT = 700, 64


class Arrival(Struct):
    trace_id: bytes
    span: Span
    origin: str
    retrieval: Fields | None = None
    """For a retriever, its question and results. They are stored only in the request."""
    problem: str | None = None


def arrival_of(wire: WireSpan, origin: str, sender: Sender, privacy: Privacy) -> Arrival:
    reading = read(wire, sender)
    role, facts, retrieval = reading.role, reading.facts, reading.retrieval
    problem, name, left_out = None, wire.name, wire.left_out
    if left_out and role in RETRIEVING and any(key.startswith(_OF_A_RETRIEVAL) for key in left_out):
        role, problem = SpanRole.UNUSABLE, _TOO_LARGE
    # A reranker's span may come later, and is matched to these.
    named = retrieval["retrieved_doc_ids"] if retrieval and retrieval["retrieved_texts"] else ()
    if split := named and [doc for doc in named if SPLIT in str(doc)]:
        facts["retrieved_doc_ids"] = split
    if privacy.is_on:
        privacy.clean(facts)
        privacy.clean(retrieval or {})
        name = privacy.redacted_text(name)
    if "tags" in facts and "session_id" not in facts:
        facts |= _session(facts["tags"], privacy)
    span = Span(
        xxh3_64_intdigest(wire.trace_id),
        _number(wire.span_id),
        _number(wire.parent_id[:8]) if wire.parent_id else 0,
        wire.parent_is_remote,
        role,
        wire.start_ns if 0 < wire.start_ns <= _LAST_NANOSECOND else 0,
        wire.end_ns if 0 < wire.end_ns <= _LAST_NANOSECOND else 0,
        query_mark(reading.question),
        facts,
        sender.service,
        name,
    )
    return Arrival(wire.trace_id, span, origin, retrieval, problem)


def hidden_weight(arrival: Arrival, senders_weight: int) -> int:
    """What a span's size leaves out: its resource's tags, and the ranks before its last result."""
    fields = arrival.retrieval or arrival.span.facts
    if "retrieved_doc_ids" in fields:
        return _SPAN_WEIGHT + senders_weight + _RESULT_WEIGHT * len(fields["retrieved_doc_ids"])
    return _SPAN_WEIGHT + _RESULT_WEIGHT * len(fields.get("reranked_doc_ids", ()))


def _session(tags: Fields, privacy: Privacy) -> Fields:
    """From tags that are clean already, so that the rules for both names hold."""
    for key in SESSION_TAGS:
        if tags.get(key) and "session_id" not in tags:
            found = {"session_id": str(tags[key])[:MAX_NAME_LENGTH]}
            privacy.clean(found)
            return found
    return {}
