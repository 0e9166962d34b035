"""Stores spans, and with them creates or completes the requests of their traces."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa
from pydantic_core import to_json
from xxhash import xxh3_64_intdigest

from monitor.config.settings import Settings
from monitor.ingest.batching import build_batch
from monitor.ingest.otlp.assembly import assemble, weight_of
from monitor.ingest.otlp.reading import Arrival, Received
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.limits import MIB
from monitor.store.state import erasures
from monitor.store.traffic import erased, rejects, revisions, spans
from monitor.store.traffic.append import append
from monitor.store.traffic.batch import Batch
from monitor.store.traffic.spans import Span
from monitor.workspace import Workspace

_MOST_WEIGHT = 4 * MIB
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A stored request keeps its question and results. These only let the rest be validated.
_NO_RETRIEVAL = {"query": "", "retrieved_doc_ids": []}


class _Request(NamedTuple):
    arrival: Arrival
    """The retriever's span if it is new, else any new span of the trace."""
    span_id: int
    fields: dict[str, Any]

    @property
    def trace_key(self) -> int:
        return self.arrival.span.trace_key

    @property
    def key(self) -> int:
        """Stays the same when a late span changes the request's id."""
        return xxh3_64_intdigest(self.arrival.trace_id + self.span_id.to_bytes(8))


@dataclass
class _Changes:
    spans: list[Span] = field(default_factory=list)
    added: list[_Request] = field(default_factory=list)
    revised: list[_Request] = field(default_factory=list)
    removed: list[_Request] = field(default_factory=list)
    """Those of retrievers that turned out to be inside another one."""


def store_spans(ws: Workspace, exports: Sequence[Received], now: datetime) -> list[list[str]]:
    """Returns, for each export, why retrievals were rejected.

    Joins the caller's transaction. Without one, traces that are heavy together commit apart.
    """
    arrived: defaultdict[int, dict[int, Arrival]] = defaultdict(dict)
    for export in exports:
        for arrival in export.arrivals:
            arrived[arrival.span.trace_key].setdefault(arrival.span.span_id, arrival)
    reasons: dict[int, str] = {}
    while arrived:
        with ws.db.transaction():
            known = spans.of_first_traces(ws.db, list(arrived))
            changes, weight = _Changes(), 0
            for trace_key, stored in known.items():
                weight += _compare(stored, arrived.pop(trace_key), changes)
                if weight > _MOST_WEIGHT:
                    break
            reasons |= _apply(ws, changes, known, now)
    for export in exports:
        if export.undecodable:
            append(ws.db, export.undecodable)
    return [
        [reasons[id(one)] for one in export.arrivals if id(one) in reasons] if reasons else []
        for export in exports
    ]


def _apply(
    ws: Workspace, changes: _Changes, known: Mapping[int, list[Span]], now: datetime
) -> dict[int, str]:
    """By the `id` of its arrival, why each retrieval was rejected."""
    if erased.may_hold_spans(ws.db, changes.spans):
        changes = _without_erased(ws, changes, {key for key in known if known[key]}, now)
    keys = {(one.trace_key, one.span_id): one.key for one in changes.added}
    spans.add(ws.db, changes.spans, now, keys)
    added = _batch(changes.added, now)
    append(ws.db, added)
    if changes.revised:
        revisions.revise(ws.db, _batch(changes.revised, now).requests)
    if changes.removed:
        revisions.remove(ws.db, _batch(changes.removed, now).requests)
        rejects.withdraw(ws.db, [request.key for request in changes.removed])
    return {
        id(changes.added[reject["position"]].arrival): reject["reason"]
        for reject in added.rejects.select(["position", "reason"]).to_pylist()
    }


def _compare(known: list[Span], arrivals: dict[int, Arrival], changes: _Changes) -> int:
    """Returns the weight that the trace's requests add by sharing what its spans hold once."""
    for span in known:
        arrivals.pop(span.span_id, None)
    if not arrivals:
        return 0
    some = next(iter(arrivals.values()))
    fresh = [arrival.span for arrival in arrivals.values()]
    changes.spans += fresh
    before = assemble(some.trace_id, known) if known else {}
    after = assemble(some.trace_id, known + fresh)
    for span_id, fields in after.items():
        if arrival := arrivals.get(span_id):
            changes.added.append(_Request(arrival, span_id, fields | (arrival.retrieval or {})))
        elif before.pop(span_id, fields) != fields:
            changes.revised.append(_Request(some, span_id, fields | _NO_RETRIEVAL))
    for span_id, fields in before.items():
        changes.removed.append(_Request(some, span_id, fields | _NO_RETRIEVAL))
    return sum(map(weight_of, after.values())) if len(after) > 1 else 0


def _without_erased(
    ws: Workspace, changes: _Changes, stored: Collection[int], now: datetime
) -> _Changes:
    """A trace can be stored in part before a span shows whose it is. That part is erased soon."""
    requests = changes.added + changes.revised
    rows = _batch(requests, now).requests
    covered = erased.among_requests(ws.db, rows)
    traces = erased.among_traces(ws.db, changes.spans)
    positions = rows["position"].to_pylist()
    traces |= {requests[positions[row]].trace_key: erasure for row, erasure in covered.items()}
    if covered:
        found = rows.take(list(covered)).append_column("erasure", pa.array(covered.values()))
        erased.add_requests(ws.db, found)
    erased.add_keys(ws.db, traces)
    if unfinished := {erasure for key, erasure in traces.items() if erasure and key in stored}:
        erasures.reopen(ws.db, unfinished)
    return _Changes(
        *([one for one in part if one.trace_key not in traces] for part in vars(changes).values())
    )


def _batch(requests: list[_Request], now: datetime) -> Batch:
    def origin(position: int) -> str:
        arrival, span_id, _ = requests[position]
        return f"{arrival.origin}, trace {arrival.trace_id.hex()} span {span_id:016x}"

    keys = [request.key for request in requests]
    payloads = Payloads(
        "otlp",
        [_as_log_record(request.fields) for request in requests],
        origin,
        keys.__getitem__,
        refused={
            position: arrival.problem
            for position, (arrival, span_id, _) in enumerate(requests)
            if arrival.problem and arrival.span.span_id == span_id
        },
    )
    batch = build_batch(payloads, _plain_parser(), now)
    rows = batch.requests
    id_hashes = pa.array(keys, pa.uint64()).take(rows["position"])
    column = rows.schema.get_field_index("id_hash")
    return replace(batch, requests=rows.set_column(column, "id_hash", id_hashes))


def _as_log_record(fields: dict[str, Any]) -> bytes:
    fields["timestamp"] = _EPOCH + timedelta(microseconds=fields["timestamp"] // 1000)
    return to_json(fields)


@cache
def _plain_parser() -> RecordParser:
    """The mapping is for logs, and spans were made private as they were read."""
    return RecordParser(Settings())
