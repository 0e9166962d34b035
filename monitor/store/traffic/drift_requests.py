"""What drift detection reads of the traffic: counts, a sample of requests, and names."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import pyarrow as pa

from monitor.quality.query_length import LONG_FROM, SHORT_UNDER
from monitor.store import Between
from monitor.store.database import Database, Row
from monitor.store.traffic import passages, rollups
from monitor.store.traffic.rollups import QUARTER

_MOST_TAGS = 32
# About a thousand tokens. Comparing more of a passage takes long and tells no more.
_LONGEST_TEXT = 4_000
_MODEL = "'embedding_model=' || embedding_model"
_SEGMENTS = f"""
    list_concat(
        [
            CASE WHEN length(query) >= {LONG_FROM} THEN 'query_length=long'
                WHEN length(query) >= {SHORT_UNDER} THEN 'query_length=medium'
                WHEN query != '' THEN 'query_length=short' END,
            {_MODEL},
            'llm_model=' || llm_model
        ],
        [tag.key || '=' || tag.value FOR tag IN map_entries(tags)[:{_MOST_TAGS}]]
    )
"""


def short_hash(text: str) -> str:
    """32 bits, and 0 only for NULL."""
    return f"CASE WHEN {text} IS NULL THEN 0 ELSE (hash({text}) >> 32) | 1 END::UINTEGER"


def _copy_rank(top: int) -> str:
    """The first result with the text of the one above it, or an id such as "a (2)" next to "a".

    Each way of being a copy gives a character, which is a letter or digit unless it is one. One
    pattern then reads them all, since each pattern takes milliseconds to compile.
    """
    signs, ranks = [], []
    for rank in range(2, top + 1):
        above, here = f"retrieved_doc_ids[{rank - 1}]", f"retrieved_doc_ids[{rank}]"
        signs.append(f"if(text_hashes[{rank - 1}] = text_hashes[{rank}], '=', 'a')")
        for long, short in ((here, above), (above, here)):
            signs.append(
                f"if(starts_with({long}, {short}), ({long} || '=')[length({short}) + 1], 'a')"
            )
        ranks += [rank, rank, rank - 1]
    telling = f"nullif(concat({', '.join(signs)}), '{'a' * len(signs)}')"
    return f"coalesce({ranks}[length(regexp_extract({telling}, '^[\\pL\\pN]*')) + 1], 0)"


def hash_edition(db: Database) -> str:
    """DuckDB may change its hash function between releases, which voids stored hashes."""
    return str(db.value("SELECT hash('ragmon', repeat('ragmon', 9))"))


def arrivals(db: Database, after_seq: int, through_seq: int, latest: datetime) -> list[Row]:
    """For each pipeline with new requests: the earliest, and how late the newest came."""
    return db.rows(
        """
        SELECT pipeline, min(timestamp) AS earliest,
            max(timestamp) FILTER (timestamp <= $latest) AS newest,
            arg_max(received_at, timestamp) FILTER (timestamp <= $latest) AS received_at
        FROM request_log WHERE seq > $after AND seq <= $through GROUP BY pipeline
        """,
        {"after": after_seq, "through": through_seq, "latest": latest},
    )


def last_feedback(db: Database) -> int:
    """Of the thumbs. Late answer scores say nothing to drift detection."""
    sql = "SELECT coalesce(max(seq), 0) FROM late_feedback WHERE feedback IS NOT NULL"
    return int(db.value(sql))


def rated_late(db: Database, after_seq: int) -> dict[str, datetime]:
    """For each pipeline, the earliest request that has had feedback since then."""
    rows = db.rows(
        """
        SELECT pipeline, min(timestamp) AS earliest FROM request_log
        WHERE request_id IN (
            SELECT request_id FROM late_feedback WHERE seq > ? AND feedback IS NOT NULL
        ) GROUP BY pipeline
        """,
        [after_seq],
    )
    return {row["pipeline"]: row["earliest"] for row in rows}


def quarters(db: Database, pipelines: Collection[str], since: datetime) -> list[Row]:
    """For each pipeline, its quarters of an hour that had traffic, in order, as parallel lists."""
    sql = f"""
        , counted AS (
            SELECT pipeline, epoch_us(quarter) // {QUARTER} AS quarter,
                sum(requests)::BIGINT AS requests, epoch_us(min(first_at)) AS first_at,
                epoch_us(max(last_at)) AS last_at
            FROM traffic WHERE list_contains($pipelines, pipeline) AND quarter >= $since
            GROUP BY 1, 2
        )
        SELECT pipeline, list(COLUMNS(* EXCLUDE (pipeline)) ORDER BY quarter)
        FROM counted GROUP BY pipeline
    """
    return rollups.query(db, sql, pipelines=list(pipelines), since=since)


def counted_since(db: Database, pipelines: Collection[str], since: datetime) -> Counter[str]:
    """Each one's requests from that quarter of an hour on, with those that retention removed."""
    sql = """
        SELECT pipeline, sum(requests) AS requests FROM traffic
        WHERE list_contains($pipelines, pipeline) AND quarter >= $since GROUP BY pipeline
    """
    rows = rollups.query(db, sql, pipelines=list(pipelines), since=since)
    return Counter({row["pipeline"]: row["requests"] for row in rows})


def stored_since(db: Database, pipelines: Collection[str], since: datetime) -> Counter[str]:
    """Erased requests count, since the rest can be analysed again without them."""
    stored: Counter[str] = Counter()
    for table in ("request_log", "erased_requests"):
        sql = f"""
            SELECT pipeline, count(*) AS requests FROM {table}
            WHERE pipeline IN ? AND timestamp >= ? GROUP BY pipeline
        """
        rows = db.rows(sql, [list(pipelines), since])
        stored.update({row["pipeline"]: row["requests"] for row in rows})
    return stored


def sample(
    db: Database, plan: pa.Table, start: datetime, end: datetime, depth: int, top: int
) -> pa.Table:
    """One in `stride` of the requests in each (pipeline, quarter) of the plan, in no order.

    Those before its `since` are left out. Which are taken depends on the request's id alone, so it
    is the same whenever it is asked.
    """
    return db.arrow(
        f"""
        SELECT plan.place, seq, epoch_us(timestamp) AS time, stride,
            CASE WHEN text_hashes IS NOT NULL THEN lower(left(query, 300)) END AS query,
            [{short_hash("id")} FOR id IN retrieved_doc_ids[:{depth}]] AS ids,
            [coalesce(text, 0) FOR text IN text_hashes[:{depth}]] AS texts,
            [{short_hash("source")} FOR source IN retrieved_sources[:{top}]] AS sources,
            len(retrieved_doc_ids) AS found,
            retrieval_scores[:{top}] AS scores,
            {_copy_rank(top)} AS copy_rank,
            {short_hash("nullif(query, '')")} AS query_hash,
            CASE WHEN reranked_doc_ids[1] IS NULL THEN 0
                ELSE least(coalesce(list_position(retrieved_doc_ids, reranked_doc_ids[1]), 99), 99)
            END AS winner_rank,
            retrieval_latency_ms, generation_latency_ms, total_latency_ms,
            CASE feedback WHEN 'up' THEN 1 WHEN 'down' THEN -1 ELSE 0 END AS feedback,
            {short_hash(_MODEL)} AS model,
            [{short_hash("name")} FOR name IN {_SEGMENTS}] AS segments
        FROM requests r JOIN plan
            ON plan.pipeline = r.pipeline AND plan.quarter = epoch_us(timestamp) // {QUARTER}
            AND plan.since <= epoch_us(timestamp)
        WHERE timestamp >= $start AND timestamp < $end AND (hash(request_id) >> 8) % stride = 0
        """,
        {"start": start, "end": end},
        plan=plan,
    )


def texts(db: Database, hashes: pa.Array) -> dict[int, str]:
    """The start of each of those passage texts that are stored."""
    return passages.texts_by_hash(db, hashes.to_pylist(), _LONGEST_TEXT)


@dataclass(frozen=True)
class Names:
    """Of some requests: their ids, passages and sources by seq, and their segments by hash."""

    request_ids: dict[int, str] = field(default_factory=dict)
    passages: dict[int, list[str | None]] = field(default_factory=dict)
    sources: dict[int, list[str | None]] = field(default_factory=dict)
    segments: dict[int, str] = field(default_factory=dict)


def names(db: Database, seqs: Collection[int]) -> Names:
    if not seqs:
        return Names()
    rows = db.rows(
        f"""
        SELECT seq, request_id, retrieved_doc_ids, coalesce(retrieved_sources, []) AS sources,
            {_SEGMENTS} AS segments, [{short_hash("name")} FOR name IN segments] AS hashes
        FROM request_log WHERE seq IN ({", ".join(map(str, map(int, seqs)))})
        """
    )
    return Names(
        {row["seq"]: row["request_id"] for row in rows},
        {row["seq"]: row["retrieved_doc_ids"] for row in rows},
        {row["seq"]: row["sources"] for row in rows},
        {k: name for row in rows for k, name in zip(row["hashes"], row["segments"], strict=True)},
    )


def before_and_after(db: Database, seqs: Collection[int]) -> list[Row]:
    """Two requests with their first results, in order of time. Nothing if either is gone."""
    if len(seqs) != 2:
        return []
    rows = db.rows(
        """
        SELECT seq, timestamp, query, retrieved_doc_ids[:5] AS ids,
            coalesce(passage_texts_of(text_hashes[:5]), []) AS texts
        FROM request_log WHERE seq IN (?, ?) ORDER BY timestamp, seq
        """,
        list(seqs),
    )
    return rows if len(rows) == 2 else []


def delay(db: Database, pipeline: str, start: datetime, end: datetime) -> timedelta | None:
    """How long the last request in that time took to arrive."""
    row = db.row(
        """
        SELECT timestamp, received_at FROM request_log
        WHERE pipeline = ? AND timestamp BETWEEN ? AND ? ORDER BY timestamp DESC LIMIT 1
        """,
        [pipeline, start, end],
    )
    return row["received_at"] - row["timestamp"] if row else None


def intake_by_minute(db: Database, since: datetime) -> list[Row]:
    """Records rejected and stored in each minute of arrival, in order."""
    with db.narrowed("rejects", received_at=Between(since)):
        return db.rows(
            """
            SELECT minute, sum(rejected)::BIGINT AS rejected, sum(stored)::BIGINT AS stored,
                max(source) AS source, max(last_at) AS last_at
            FROM (
                SELECT time_bucket(INTERVAL 1 MINUTE, received_at) AS minute, count(*) AS rejected,
                    0 AS stored, mode(source) AS source, max(received_at) AS last_at
                FROM rejects WHERE received_at >= $since GROUP BY minute
                UNION ALL
                SELECT time_bucket(INTERVAL 1 MINUTE, received_at) AS minute, 0, count(*), NULL,
                    max(received_at)
                FROM request_log WHERE received_at >= $since GROUP BY minute
            ) GROUP BY minute ORDER BY minute
            """,
            {"since": since},
        )


def rejected_since(db: Database, since: datetime, *, except_source: str = "") -> bool:
    sql = "SELECT 1 FROM rejects WHERE received_at >= ? AND source != ? LIMIT 1"
    with db.narrowed("rejects", received_at=Between(since)):
        return bool(db.value(sql, [since, except_source]))
