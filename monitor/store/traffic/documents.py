"""Requests' results, by the document that each came from.

A result's document is its logged source, or else the source that is known for its id or its text.
Without one, the passage is a document by itself, and is known by its text where there is one, so
that renewed ids count together. A document's `key` is the hash of whichever it is known by.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from monitor.passages.passage import Passage
from monitor.store.database import Database, Row
from monitor.store.traffic.expressions import FINAL_LIST, numbered

TOP = 5
EXAMPLES = 5

_IN_SCOPE = "pipeline = $pipeline AND timestamp >= $start AND timestamp < $end"
# A signed URL is another one each time.
_UNSIGNED = r"""
    if(contains({0}, '?'), regexp_replace({0}, '(?i)\?(.*&)?([a-z-]*signature|sig)=.*', ''), {0})
"""
_KNOWN = """
    known AS (
        SELECT doc_id, coalesce(own.text_hash, shared.text_hash) AS text_hash,
            coalesce(own.source, shared.source) AS source
        FROM (FROM passages WHERE pipeline = $pipeline) own
        FULL JOIN (FROM passages WHERE pipeline IS NULL) shared USING (doc_id)
    ),
    corpus AS (
        FROM passages WHERE imported AND (pipeline IS NULL OR pipeline = $pipeline)
        QUALIFY row_number() OVER (PARTITION BY doc_id ORDER BY pipeline NULLS LAST) = 1
    ),
    imported_texts AS (SELECT text_hash, min(source) AS source FROM corpus GROUP BY text_hash)
"""


@dataclass(frozen=True)
class Scope:
    pipeline: str
    start: datetime
    end: datetime


@dataclass(frozen=True)
class Totals:
    requests: int
    rated: int
    down: int
    digest: int | None
    """Changes with any of the requests or their thumbs."""


def totals(db: Database, scope: Scope) -> Totals:
    sql = f"""
        SELECT count(*) AS requests, count(feedback) AS rated,
            count(*) FILTER (feedback = 'down') AS down, bit_xor(hash(seq, feedback)) AS digest
        FROM requests WHERE {_IN_SCOPE}
    """
    return Totals(**db.rows(sql, vars(scope))[0])


def passages_digest(db: Database, pipeline: str) -> int | None:
    sql = """
        SELECT bit_xor(hash(pipeline, doc_id, text_hash, source, if(imported, seen_at, NULL)))
        FROM passages WHERE pipeline IS NULL OR pipeline = ?
    """
    digest: int | None = db.value(sql, [pipeline])
    return digest


def latest(db: Database, scope: Scope, requests: int, among: int) -> Scope:
    """Cut to its last so many requests, and any of the same instant. It has about `among`."""
    sql = f"""
        SELECT timestamp FROM request_log WHERE {_IN_SCOPE}
        ORDER BY timestamp DESC LIMIT 1 OFFSET {requests - 1}
    """
    # They are most likely near its end, and then the rest need not be read.
    likely = scope.end - (scope.end - scope.start) * min(3 * requests / among, 1)
    for start in dict.fromkeys([likely, scope.start]):
        if first := db.value(sql, vars(scope) | {"start": start}):
            return Scope(scope.pipeline, first, scope.end)
    return scope


def thumbs(db: Database, scope: Scope, *, unrated_too: bool, least_down: int) -> pa.Table:
    """Each document's `requests` and how many were `down`.

    Every row has the same of all requests with results, and as `tests` how many documents could
    have had `least_down`.
    """
    requests = f"requests WHERE {_IN_SCOPE} AND ({unrated_too} OR feedback IS NOT NULL)"
    sql = f"""
        WITH {_KNOWN},
        once AS (
            SELECT key, seq, bool_or(feedback = 'down') AS down, min(rank) = 1 AS first
            FROM ({_with_documents(_top_results(requests, "feedback"))}) GROUP BY key, seq
        ),
        counted AS (
            SELECT key, count(*) AS requests, count(*) FILTER (down) AS down,
                count(*) FILTER (first) AS firsts, count(*) FILTER (first AND down) AS firsts_down,
                max(seq, {EXAMPLES}) FILTER (down) AS examples
            FROM once GROUP BY key
        )
        -- As a window, count(*) FILTER takes time by the square of the rows.
        FROM (
            SELECT key, requests, down, examples, sum(firsts) OVER ()::BIGINT AS all_requests,
                sum(firsts_down) OVER ()::BIGINT AS all_down,
                count_if(requests >= {least_down}) OVER ()::BIGINT AS tests
            FROM counted
        ) WHERE key IS NOT NULL AND down >= {least_down} ORDER BY key
    """
    return db.arrow(sql, vars(scope))


def retrievals(db: Database, scope: Scope, keys: Collection[int]) -> dict[int, Row]:
    """For those of the keys that were retrieved: by how many `requests`, and as what last."""
    if not keys:
        return {}
    sql = f"""
        WITH {_KNOWN}
        SELECT key, count(DISTINCT seq) AS requests, arg_max_null(doc_id, seq) AS doc_id,
            arg_max_null(text_hash, seq) AS text_hash, max(source) AS source
        FROM ({_with_documents(_top_results(f"request_log WHERE {_IN_SCOPE}"))})
        SEMI JOIN wanted USING (key) GROUP BY key
    """
    wanted = pa.table({"key": pa.array(keys, pa.uint64())})
    return {row["key"]: row for row in db.rows(sql, vars(scope), wanted=wanted)}


def sampled_results(db: Database, scope: Scope, one_in: int) -> pa.Table:
    """The top results of a share of the requests, in order."""
    requests = f"request_log WHERE {_IN_SCOPE} AND hash(id_hash, timestamp) % {one_in} = 0"
    sql = f"""
        WITH {_KNOWN}
        SELECT seq, epoch_us(timestamp) AS micros, doc_id, text_hash, source
        FROM ({_with_documents(_top_results(requests, "timestamp"))})
        WHERE key IS NOT NULL ORDER BY seq, rank
    """
    return db.arrow(sql, vars(scope))


def documents_of(db: Database, pipeline: str, passages: Sequence[Passage]) -> list[Row]:
    """The `key`, `source`, `doc_id` and `text_hash` of each."""
    given = pa.table(
        {
            "doc_id": pa.array([one.id for one in passages], pa.string()),
            "text_hash": pa.array([one.text_hash for one in passages], pa.uint64()),
            "source": pa.array([one.source for one in passages], pa.string()),
        }
    )
    sql = f"WITH {_KNOWN} FROM ({_with_documents('FROM given')}) ORDER BY row"
    return db.rows(sql, {"pipeline": pipeline}, given=numbered(given))


def retrieving(requests: str) -> str:
    """The seq and time of those with a top result from `$document`, a source or a passage."""
    named = "SELECT $document::VARCHAR AS doc_id, NULL::UBIGINT AS text_hash, NULL::VARCHAR source"
    return f"""
        WITH {_KNOWN}
        SELECT DISTINCT seq, timestamp FROM ({_with_documents(_top_results(requests, "timestamp"))})
        WHERE $document IN (source, doc_id)
            OR key = (SELECT key FROM ({_with_documents(named)}) WHERE source IS NULL)
    """


def shared_texts(db: Database, results: pa.Table) -> list[Row]:
    """Texts that came from several sources, with when each source was `first` and `last` seen."""
    sql = """
        SELECT text_hash, source, min(micros) AS first, max(micros) AS last FROM given
        WHERE source IS NOT NULL GROUP BY text_hash, source
        QUALIFY count(*) OVER (PARTITION BY text_hash) > 1 ORDER BY text_hash, first, source
    """
    return db.rows(sql, given=results)


def imported_copies(db: Database, pipeline: str, limit: int) -> list[Row]:
    """Imported passages whose text another one has too."""
    sql = f"""
        WITH {_KNOWN}
        SELECT doc_id, text_hash, {_UNSIGNED.format("source")} AS source, seen_at FROM corpus
        QUALIFY count(*) OVER (PARTITION BY text_hash) > 1 ORDER BY text_hash, doc_id LIMIT {limit}
    """
    return db.rows(sql, {"pipeline": pipeline})


def has_corpus(db: Database, pipeline: str) -> bool:
    sql = "SELECT 1 FROM passages WHERE imported AND (pipeline IS NULL OR pipeline = ?) LIMIT 1"
    return bool(db.value(sql, [pipeline]))


def share_in_corpus(db: Database, pipeline: str, results: pa.Table) -> float | None:
    """Of these results, by their id, text or source."""
    sql = f"""
        WITH {_KNOWN} SELECT avg(coalesce(
            doc_id IN (SELECT doc_id FROM corpus) OR text_hash IN (SELECT text_hash FROM corpus)
            OR source IN (SELECT {_UNSIGNED.format("source")} FROM corpus), false
        )::INTEGER) FROM given
    """
    share: float | None = db.value(sql, {"pipeline": pipeline}, given=results)
    return share


def corpus_use(db: Database, scope: Scope, limit: int) -> list[Row]:
    """The imported documents, those never retrieved at any rank first, and of them the largest.

    Each row has the totals: `documents` and `unused`.
    """

    def seen(column: str) -> str:
        return f"SELECT DISTINCT unnest({column}) AS logged FROM request_log WHERE {_IN_SCOPE}"

    source = _UNSIGNED.format("source")
    sql = f"""
        WITH {_KNOWN},
        used AS (
            SELECT if(source IS NULL, text_hash, hash({source})) AS key,
                min({source}) AS source, min(doc_id) AS doc_id, min(text_hash) AS text_hash,
                count(*) AS passages, bool_or(coalesce(
                    doc_id IN ({seen("retrieved_doc_ids")}) OR text_hash IN ({seen("text_hashes")})
                    OR {source} IN (
                        SELECT {_UNSIGNED.format("logged")} FROM ({seen("retrieved_sources")})
                    ), false
                )) AS retrieved
            FROM corpus GROUP BY key
        )
        SELECT *, count(*) OVER () AS documents, count_if(NOT retrieved) OVER ()::BIGINT AS unused
        FROM used ORDER BY retrieved, passages DESC, source, doc_id LIMIT {limit}
    """
    return db.rows(sql, vars(scope))


def _top_results(requests: str, also: str = "") -> str:
    """A row for each of the first results of each final list."""
    return f"""
        SELECT seq, rank, doc_id, text_hashes[position] AS text_hash,
            retrieved_sources[position] AS source, {also}
        FROM (
            SELECT *, CASE WHEN len(reranked_doc_ids) > 0
                THEN list_position(retrieved_doc_ids, doc_id) ELSE rank END AS position
            FROM (
                SELECT *, unnest(top) AS doc_id, generate_subscripts(top, 1) AS rank
                FROM (SELECT *, ({FINAL_LIST})[:{TOP}] AS top FROM {requests})
            )
        )
    """


def _with_documents(results: str) -> str:
    """Adds `key`, which is NULL for a result that is unknown, and fills in sources and texts."""
    return f"""
        SELECT * EXCLUDE (newest_hash), CASE
            WHEN source IS NOT NULL THEN hash(source)
            WHEN doc_id IS NOT NULL THEN coalesce(newest_hash, text_hash, hash(doc_id))
        END AS key
        FROM (
            SELECT r.* EXCLUDE (source, text_hash), k.text_hash AS newest_hash,
                coalesce(r.text_hash, k.text_hash) AS text_hash,
                {_UNSIGNED.format("coalesce(r.source, k.source, t.source)")} AS source
            FROM ({results}) r
            LEFT JOIN known k
                ON k.doc_id = if(r.source IS NULL OR r.text_hash IS NULL, r.doc_id, NULL)
            LEFT JOIN imported_texts t ON t.text_hash = if(r.source IS NULL, r.text_hash, NULL)
        )
    """
