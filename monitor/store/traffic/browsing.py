"""Stored requests as the pages look through them, never more than a bounded stretch at a time."""

import time
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from monitor.records import EXTRA_FIELDS
from monitor.search import patterns
from monitor.store.database import Database, Row
from monitor.store.traffic import answer_scores, documents, extra_fields, rollups

# The first stretch of a search holds about this many requests, of all pipelines.
STRETCH = 10_000
SEARCH_SECONDS = 0.12
_MOST_STRETCHES = 1_000
_LISTED = """
    seq, request_id, timestamp, pipeline, left(query, 20000) AS query, top_score,
    if(retrieved_doc_ids IS NOT DISTINCT FROM [NULL], NULL, len(retrieved_doc_ids)) AS results,
    coalesce(total_latency_ms, retrieval_latency_ms) AS latency
"""
_MICROS = "make_timestamptz(${}::BIGINT)"


@dataclass(frozen=True)
class Activity:
    name: str
    requests: int
    last_at: datetime | None
    """Of the newest request that is not dated in the future."""


@dataclass(frozen=True)
class Place:
    """A search goes on with the requests before this one, by time and then by arrival."""

    micros: int
    seq: int = 0


@dataclass(frozen=True)
class Search:
    pipeline: str | None = None
    text: str = ""
    doc_id: str = ""
    tag: tuple[str, str] | None = None
    thumbs_down: bool = False
    empty: bool = False
    user_id: str = ""
    session_id: str = ""
    document: str = ""
    """A source or a passage, among the final top five."""
    since: Place | None = None


@dataclass(frozen=True)
class SearchPage:
    requests: list[Row]
    stopped_at: Place | None
    """None where everything has been searched."""


def activity(db: Database, now: datetime) -> list[Activity]:
    sql = """
        SELECT pipeline AS name, sum(requests) AS requests,
            max(least(last_at, $now)) FILTER (first_at <= $now + INTERVAL 5 MINUTES) AS last_at
        FROM traffic GROUP BY name ORDER BY name
    """
    return [Activity(**row) for row in rollups.query(db, sql, now=now)]


def request(db: Database, seq: int) -> Row | None:
    if not 0 < seq < 2**63:
        return None
    # Naming the id spares the view from merging the late feedback of every other request.
    request_id = db.value("SELECT request_id FROM request_log WHERE seq = ?", [seq])
    logged = [extra_fields.column(field) for field in EXTRA_FIELDS if field != "answer_scores"]
    own = f"(SELECT *, {', '.join(logged)} FROM requests WHERE seq = $1 AND request_id = $2)"
    sql = f"FROM {answer_scores.with_late(own, 'request_id = $2')}"
    return db.row(sql, [seq, request_id])


def with_id(db: Database, request_id: str, limit: int) -> list[Row]:
    """Of any age. It cannot go by `id_hash`, which for a traced request is that of its span."""
    # Each block notes the lengths of its ids, which spares reading them for most words.
    sql = """
        SELECT seq FROM request_log WHERE request_id = $1 AND strlen(request_id) = strlen($1)
        ORDER BY seq DESC LIMIT $2
    """
    return listed(db, db.column(sql, [request_id, limit]))


def search(
    db: Database, wanted: Search, before: Place, limit: int, seconds: float = SEARCH_SECONDS
) -> SearchPage:
    """Newest first, in widening stretches, until it has `limit` requests or the time is used up."""
    edges, since = _edges(db, wanted.pipeline, before), wanted.since
    edges = [edge for edge in edges if not since or edge.micros > since.micros]
    began, searched, width = time.monotonic(), 0, 1
    found: list[Place] = []
    while True:
        searched = min(searched + width, _MOST_STRETCHES)
        edge = edges[searched - 1] if searched <= len(edges) else None
        found += _matches(db, wanted, edge or since, before, limit + 1 - len(found))
        spent = time.monotonic() - began
        if len(found) > limit:
            return SearchPage(listed(db, [place.seq for place in found[:limit]]), found[limit - 1])
        if edge is None or spent >= seconds or searched == _MOST_STRETCHES:
            return SearchPage(listed(db, [place.seq for place in found]), edge)
        before = edge
        width = max(1, min(3 * searched, int(searched * (seconds - spent) / spent)))


def _edges(db: Database, pipeline: str | None, before: Place) -> list[Place]:
    """Where each stretch begins, going back. Time in which the pipeline was idle is skipped."""
    sql = f"""
        , pieces AS (
            SELECT epoch_us(min(first_at)) AS micros, sum(requests) AS requests FROM traffic
            WHERE first_at < {_MICROS.format("before")} GROUP BY through_seq, quarter
            HAVING $pipeline IS NULL OR bool_or(pipeline = $pipeline)
        ),
        running AS (
            SELECT micros, sum(requests) OVER (ORDER BY micros DESC) // $stretch AS stretch
            FROM pieces
        )
        SELECT max(micros) AS micros FROM running WHERE stretch > 0
        GROUP BY stretch ORDER BY stretch LIMIT {_MOST_STRETCHES}
    """
    rows = rollups.query(db, sql, pipeline=pipeline, before=before.micros, stretch=STRETCH)
    return [Place(row["micros"]) for row in rows]


def _matches(
    db: Database, wanted: Search, edge: Place | None, before: Place, limit: int
) -> list[Place]:
    end = _MICROS.format("end")
    conditions = [f"timestamp <= {end} AND (timestamp < {end} OR seq < $seq)"]
    params: dict[str, Any] = {"end": before.micros, "seq": before.seq}

    def require(condition: str, **values: object) -> None:
        conditions.append(condition)
        params.update(values)

    if edge:
        require(f"timestamp >= {_MICROS.format('start')}", start=edge.micros)
    if wanted.pipeline:
        require("pipeline = $pipeline", pipeline=wanted.pipeline)
    for n, term in enumerate(patterns(wanted.text)):
        require(f"regexp_matches(query, $term{n})", **{f"term{n}": term})
    for field, value in (("user_id", wanted.user_id), ("session_id", wanted.session_id)):
        if value:
            require(extra_fields.equals(field, f"${field}"), **{field: value})
    if wanted.doc_id:
        require("list_contains(retrieved_doc_ids, $doc_id)", doc_id=wanted.doc_id)
    if wanted.tag:
        require("tags[$key] = $value", key=wanted.tag[0], value=wanted.tag[1])
    if wanted.thumbs_down:
        require("feedback = 'down'")
    if wanted.empty:
        require("len(retrieved_doc_ids) = 0")
    table = "requests" if wanted.thumbs_down else "request_log"
    found = f"{table} WHERE {' AND '.join(conditions)}"
    if wanted.document:
        found = f"({documents.retrieving(found)})"
        params.update(document=wanted.document, pipeline=wanted.pipeline)
    rows = db.rows(
        f"""
        SELECT epoch_us(timestamp) AS micros, seq FROM {found}
        ORDER BY timestamp DESC, seq DESC LIMIT {limit}
        """,
        params,
    )
    return [Place(**row) for row in rows]


def listed(db: Database, seqs: list[int]) -> list[Row]:
    if not seqs:
        return []
    return db.rows(
        f"""
        SELECT {_LISTED} FROM request_log WHERE seq IN ({", ".join(map(str, seqs))})
        ORDER BY timestamp DESC, seq DESC
        """
    )
