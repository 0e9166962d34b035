"""Recent OpenTelemetry spans, kept so that a late one can still complete its request."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from enum import IntEnum
from typing import Any, NamedTuple

import pyarrow as pa
from pydantic_core import from_json, to_json

from monitor.limits import MIB
from monitor.store import Between, padding
from monitor.store.database import Database
from monitor.store.traffic import trace_index
from monitor.store.traffic.batch import INSTANT
from monitor.store.traffic.key_lists import key_list

# A longer trace is assembled from its latest spans, so one that never ends stays cheap.
_MOST_SPANS_A_TRACE = 5_000
# Roughly the bytes that a span takes in memory, and the most that is read at once.
_WEIGHT = "500 + coalesce(strlen(facts), 0)"
_MOST_WEIGHT = 6 * MIB
_SETTLES_WITHIN = timedelta(seconds=60)
_LONGEST_TRACE = timedelta(days=1)


class SpanRole(IntEnum):
    """The numbers are stored."""

    OTHER = 0
    RETRIEVER = 1
    RERANKER = 2
    EMBEDDING = 3
    LLM = 4
    CHECK = 5
    """A guardrail or an evaluator."""
    UNUSABLE = 6
    """A retriever whose span is a reject."""
    FALLBACK = 7
    """A retriever with unknown results, or a function that seems to be one. It is a request only
    if no retriever is inside it."""
    JOINER = 8
    """Makes one list out of those of the retrievers before it."""
    AGENT = 9


RETRIEVING = frozenset((SpanRole.RETRIEVER, SpanRole.FALLBACK, SpanRole.UNUSABLE))
REQUESTING = frozenset((SpanRole.RETRIEVER, SpanRole.FALLBACK, SpanRole.JOINER))
"""Those that can be stored as a request."""


class Span(NamedTuple):
    trace_key: int
    span_id: int
    parent_id: int
    parent_is_remote: bool
    role: SpanRole
    start_ns: int
    end_ns: int
    query_mark: int
    facts: dict[str, Any]
    service: str | None = None
    name: str | None = None
    """Only to say what arrived where nothing is a retrieval."""


RequestKeys = Mapping[tuple[int, int], int]
"""By trace key and span id, the `id_hash` of each retriever's request."""

_TYPES = [*[pa.uint64()] * 3, pa.bool_(), pa.uint8(), pa.int64(), pa.int64(), pa.uint16()]
_ROLES = list(SpanRole)
_ASSEMBLED = ", ".join(Span._fields[:-2])


def has_role(roles: Iterable[SpanRole]) -> str:
    return f"role IN ({', '.join(f'{role:d}' for role in sorted(roles))})"


def add(db: Database, spans: Sequence[Span], now: datetime, request_keys: RequestKeys) -> None:
    if spans:
        with db.transaction():
            trace_index.add(db, {span.trace_key for span in spans}, now)
            padding.insert(db, "spans", as_table(spans, now, request_keys))


def as_table(spans: Sequence[Span], now: datetime, request_keys: RequestKeys) -> pa.Table:
    *plain, facts, services, names = zip(*spans, strict=True)
    columns = [pa.array(values, kind) for values, kind in zip(plain, _TYPES, strict=True)]
    # Given bytes for a string, Arrow would decode them, which can take four times their size.
    written = pa.array([to_json(some) if some else None for some in facts], pa.binary())
    columns.append(written.view(pa.string()))
    made = {trace_key for trace_key, _ in request_keys}
    needed = [None if key in made else name for key, name in zip(plain[0], names, strict=True)]
    columns += [pa.array(services, pa.string()), pa.array(needed, pa.string())]
    columns.append(pa.repeat(pa.scalar(now, INSTANT), len(spans)))
    columns.append(pa.array(map(request_keys.get, zip(*plain[:2], strict=True)), pa.uint64()))
    return pa.table(columns, [*Span._fields, "received_at", "request_key"])


def as_requests(table: str) -> str:
    """What each span says of its request, for `SubjectSearch`, with its trace for the key."""
    return f"""
        SELECT trace_key AS key, least(make_timestamptz(start_ns // 1000), received_at) AS dated,
            facts->>'request_id' AS request_id, facts->>'pipeline' AS pipeline,
            (facts->'tags')::MAP(VARCHAR, VARCHAR) AS tags, facts AS extra,
            NULL::VARCHAR[] AS retrieved_doc_ids, NULL::VARCHAR[] AS retrieved_sources
        FROM {table} WHERE facts IS NOT NULL
    """


def of_first_traces(db: Database, trace_keys: list[int]) -> dict[int, list[Span]]:
    """The stored spans of as many of these traces as fit in memory, and of one at least."""
    with db.transaction():
        wanted, since = trace_index.possibly_stored(db, trace_keys)
        if not wanted:
            return {key: [] for key in trace_keys}
        with db.narrowed("spans", trace_key=pa.chunked_array([list(wanted)], pa.uint64())):
            return _of_first_traces(db, trace_keys, wanted, since)


def _of_first_traces(
    db: Database, trace_keys: list[int], wanted: Collection[int], since: datetime
) -> dict[int, list[Span]]:
    listed, tables = key_list(wanted)
    rows = db.rows(
        f"""SELECT trace_key, sum({_WEIGHT}) AS weight, count(*) AS spans FROM spans
            WHERE received_at >= ? AND trace_key IN {listed} GROUP BY trace_key""",
        [since],
        **tables,
    )
    sizes = {row["trace_key"]: row for row in rows}
    traces: dict[int, list[Span]] = {}
    room = _MOST_WEIGHT
    for key in trace_keys:
        if size := sizes.get(key):
            room -= size["weight"]
            if room < 0 or size["spans"] > _MOST_SPANS_A_TRACE:
                if not traces:
                    return _latest_of(db, key)
                break
        traces[key] = []
    if stored := traces.keys() & sizes:
        listed, tables = key_list(stored)
        sql = f"SELECT {_ASSEMBLED} FROM spans WHERE received_at >= ? AND trace_key IN {listed}"
        traces |= _by_trace(db.arrow(sql, [since], **tables))
    return traces


def _latest_of(db: Database, trace_key: int) -> dict[int, list[Span]]:
    """One whose text does not fit is passed over, so that it does not push the others out."""
    outline = db.rows(
        f"""SELECT span_id, {_WEIGHT} AS weight FROM spans WHERE trace_key = ?
            ORDER BY received_at DESC, span_id LIMIT {_MOST_SPANS_A_TRACE}""",
        [trace_key],
    )
    kept, room = [], _MOST_WEIGHT
    for span in outline:
        if span["weight"] <= room:
            kept.append(span["span_id"])
            room -= span["weight"]
    wanted = pa.table({"span_id": pa.array(kept, pa.uint64())})
    sql = f"SELECT {_ASSEMBLED} FROM spans SEMI JOIN wanted USING (span_id) WHERE trace_key = ?"
    return {trace_key: []} | _by_trace(db.arrow(sql, [trace_key], wanted=wanted))


def _by_trace(table: pa.Table) -> dict[int, list[Span]]:
    traces = defaultdict(list)
    columns = table.drop_columns("facts").to_pydict()
    columns["role"] = [_ROLES[role] for role in columns["role"]]
    written = table["facts"].cast(pa.large_binary()).to_pylist()
    columns["facts"] = [from_json(facts) if facts else {} for facts in written]
    for span in map(Span, *columns.values()):
        traces[span.trace_key].append(span)
    return traces


def forget(db: Database, quiet_since: datetime) -> bool:
    """Removes the traces that have had no span since then. False if there were none."""
    sql = """
        DELETE FROM spans_padded WHERE received_at < $since AND (
            received_at < $long_before
            OR trace_key NOT IN (SELECT trace_key FROM spans WHERE received_at >= $since)
        )
    """
    bounds = {"since": quiet_since, "long_before": quiet_since - _LONGEST_TRACE}
    with db.narrowed("spans", received_at=Between(None, quiet_since)):
        old = db.arrow("SELECT DISTINCT trace_key FROM spans WHERE received_at < ?", [quiet_since])
    if not len(old):
        return False
    with db.transaction(), db.narrowed("spans", trace_key=old["trace_key"]):
        db.invalidate(trace_index.CACHED)
        return bool(db.value(sql, bounds))


def settled_seq(db: Database, now: datetime) -> int | None:
    """The last `seq` before the first request whose trace is still arriving; None if none is."""
    recent = {"start": now - _SETTLES_WITHIN, "end": now + _SETTLES_WITHIN}
    with db.narrowed("spans", received_at=Between(*recent.values())):
        unfinished_since = db.value(
            f"""
            WITH recent AS NOT MATERIALIZED (
                SELECT *, parent_id = 0 OR parent_is_remote AS is_entry
                FROM spans WHERE received_at BETWEEN $start AND $end
            )
            SELECT min(received_at)
            FROM (FROM recent WHERE {has_role(REQUESTING)} AND NOT is_entry)
            ANTI JOIN (FROM recent WHERE is_entry) USING (trace_key)
            """,
            recent,
        )
    if unfinished_since is None:
        return None
    last: int | None = db.value(
        "SELECT min(seq) - 1 FROM request_log WHERE received_at BETWEEN ? AND ?",
        [unfinished_since, recent["end"]],
    )
    return last
