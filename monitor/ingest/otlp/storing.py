"""Stores spans, and with them creates or completes the requests of their traces."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import pyarrow as pa

from monitor import allocators
from monitor.ingest.otlp import joined
from monitor.ingest.otlp.arrivals import Arrival
from monitor.ingest.otlp.assembly import JOINED, assemble
from monitor.ingest.otlp.log_records import TraceRequest, batch_of, payloads_of
from monitor.ingest.otlp.reading import Received
from monitor.ingest.otlp.weights import weight_of
from monitor.ingest.payloads import Payloads
from monitor.limits import MIB
from monitor.records import RESULT_FIELDS
from monitor.store.state import erasures
from monitor.store.traffic import erased, rejects, revisions, spans
from monitor.store.traffic.append import Counts, append
from monitor.store.traffic.batch import REJECT
from monitor.store.traffic.spans import Span
from monitor.workspace import Workspace

_MOST_WEIGHT = 4 * MIB
# A revised request keeps its question and results. These only let the rest be validated.
_NO_RETRIEVAL: dict[str, Any] = {"query": "", "retrieved_doc_ids": []}
# Results that come from other spans can change, and then the request is added again.
_RESULTS = ("retrieved_doc_ids", JOINED)


@dataclass
class _Changes:
    spans: list[Span] = field(default_factory=list)
    added: list[TraceRequest] = field(default_factory=list)
    revised: list[TraceRequest] = field(default_factory=list)
    removed: list[TraceRequest] = field(default_factory=list)
    """Those that turned out to be part of another, and those that are added again."""


@dataclass
class _Outcome:
    counts: Counts = field(default_factory=Counts)
    rejects: list[pa.Table] = field(default_factory=list)
    reasons: dict[int, str] = field(default_factory=dict)
    """By the `id` of its arrival, why each retrieval was rejected."""


def store_spans(ws: Workspace, exports: Sequence[Received], now: datetime) -> list[list[str]]:
    """Returns, for each export, why retrievals were rejected.

    Joins the caller's transaction. Without one, traces that are heavy together commit apart.
    """
    reasons = _store(ws, exports, now).reasons
    return [
        [reasons[id(one)] for one in export.arrivals if id(one) in reasons] if reasons else []
        for export in exports
    ]


def store_counted(ws: Workspace, part: Received, now: datetime) -> tuple[Counts, pa.Table]:
    """As `store_spans`, with the counts of requests, and the rejects."""
    outcome = _store(ws, [part], now)
    return outcome.counts, pa.concat_tables(outcome.rejects or [REJECT.empty_table()])


def as_log_records(arrivals: Sequence[Arrival]) -> Payloads:
    """The requests that these spans make by themselves."""
    changes = _Changes()
    for trace in _by_trace(arrivals).values():
        _compare([], trace, changes)
    return payloads_of(changes.added)


def _store(ws: Workspace, exports: Sequence[Received], now: datetime) -> _Outcome:
    arrived = _by_trace(arrival for export in exports for arrival in export.arrivals)
    outcome = _Outcome()
    while arrived:
        with ws.db.transaction():
            _store_first_traces(ws, arrived, now, outcome)
        if arrived:
            allocators.release_freed()
    for export in exports:
        if export.undecodable:
            outcome.counts += append(ws.db, export.undecodable).counts
            outcome.rejects.append(export.undecodable.rejects)
    return outcome


def _store_first_traces(
    ws: Workspace, arrived: dict[int, dict[int, Arrival]], now: datetime, outcome: _Outcome
) -> None:
    """As many as fit in memory, which it takes out of `arrived`."""
    known = spans.of_first_traces(ws.db, list(arrived))
    changes, weight, resent = _Changes(), 0, 0
    for trace_key, stored in known.items():
        arrivals = arrived.pop(trace_key)
        resent += _drop_resent(stored, arrivals) if stored else 0
        weight += _compare(stored, arrivals, changes) if arrivals else 0
        if weight > _MOST_WEIGHT:
            break
    outcome.counts += Counts(duplicates=resent)
    _apply(ws, changes, known, now, outcome)


def _by_trace(arrivals: Iterable[Arrival]) -> dict[int, dict[int, Arrival]]:
    traces: defaultdict[int, dict[int, Arrival]] = defaultdict(dict)
    for arrival in arrivals:
        traces[arrival.span.trace_key].setdefault(arrival.span.span_id, arrival)
    return traces


def _apply(
    ws: Workspace,
    changes: _Changes,
    known: Mapping[int, list[Span]],
    now: datetime,
    outcome: _Outcome,
) -> None:
    if erased.may_hold_spans(ws.db, changes.spans):
        changes = _without_erased(ws, changes, {key for key in known if known[key]}, now)
    keys = {(one.trace_key, one.span_id): one.key for one in changes.added}
    spans.add(ws.db, changes.spans, now, keys)
    joined.from_store(ws.db, [one.fields for one in changes.added if JOINED in one.fields])
    if changes.removed:
        revisions.remove(ws.db, batch_of(changes.removed, now).requests)
        rejects.withdraw(ws.db, [request.key for request in changes.removed])
    outcome.counts += Counts(stored=-len(changes.removed))
    if changes.added:
        _add(ws, changes.added, now, outcome)
    if changes.revised:
        revisions.revise(ws.db, batch_of(changes.revised, now).requests)


def _add(ws: Workspace, requests: list[TraceRequest], now: datetime, outcome: _Outcome) -> None:
    added = batch_of(requests, now)
    outcome.counts += append(ws.db, added).counts
    if len(added.rejects):
        outcome.rejects.append(added.rejects)
        for reject in added.rejects.select(["position", "reason"]).to_pylist():
            outcome.reasons[id(requests[reject["position"]].arrival)] = reject["reason"]


def _drop_resent(known: list[Span], arrivals: dict[int, Arrival]) -> int:
    """Returns how many requests the dropped spans stand for."""
    resent = [one for span in known if (one := arrivals.pop(span.span_id, None))]
    requests = assemble(resent[0].trace_id, known) if resent else {}
    return sum(one.span.span_id in requests for one in resent)


def _compare(known: list[Span], arrivals: dict[int, Arrival], changes: _Changes) -> int:
    """Returns the weight that the trace's requests add by sharing what its spans hold once."""
    some = next(iter(arrivals.values()))
    fresh = [arrival.span for arrival in arrivals.values()]
    before = assemble(some.trace_id, known) if known else {}
    after = assemble(some.trace_id, known + fresh)
    changes.spans += fresh
    lists = []
    for span_id, fields in after.items():
        earlier = before.pop(span_id, None)
        if earlier and any(earlier.get(name) != fields.get(name) for name in _RESULTS):
            changes.removed.append(TraceRequest(some, span_id, _without_results(earlier)))
        elif earlier:
            if earlier != fields:
                # A null takes away what an inner span had seemed to say.
                gone = dict.fromkeys(earlier.keys() - fields.keys())
                changes.revised.append(TraceRequest(some, span_id, _without_results(gone | fields)))
            continue
        elif span_id not in arrivals and JOINED not in fields:
            continue
        arrival = arrivals.get(span_id)
        whole = {**_NO_RETRIEVAL, **fields, **((arrival and arrival.retrieval) or {})}
        if JOINED in fields:
            lists.append(whole)
        changes.added.append(TraceRequest(arrival or some, span_id, whole))
    for span_id, fields in before.items():
        changes.removed.append(TraceRequest(some, span_id, _without_results(fields)))
    weight = sum(map(weight_of, after.values())) if len(after) > 1 else 0
    if lists:
        weight += joined.from_retrievals(lists, (one.retrieval or {} for one in arrivals.values()))
    return weight


def _without_results(fields: dict[str, Any]) -> dict[str, Any]:
    rest = {name: value for name, value in fields.items() if name not in RESULT_FIELDS}
    return _NO_RETRIEVAL | rest | {"query": fields.get("query") or ""}


def _without_erased(
    ws: Workspace, changes: _Changes, stored: Collection[int], now: datetime
) -> _Changes:
    """A trace can be stored in part before a span shows whose it is. That part is erased soon."""
    requests = changes.added + changes.revised
    rows = batch_of(requests, now).requests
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
