"""Passage texts. Each distinct text is stored once, under its hash.

Pipelines may use one id for different passages, so each has its own. Those stored without a
pipeline are shared: they serve every pipeline that has no passage of that id.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa
from xxhash import xxh3_64_intdigest

from monitor.store.database import Database
from monitor.store.traffic.batch import INSTANT

SEEN = pa.schema(
    {
        "pipeline": pa.string(),
        "doc_id": pa.string(),
        "text_hash": pa.uint64(),
        "text": pa.large_string(),
        "title": pa.string(),
        "seen_at": INSTANT,
    }
)
# Those of the pipeline $1. Logs carry no titles, so a shared passage of the same text lends its.
_PASSAGES = """
    SELECT doc_id, text, title, text_hash FROM (
        SELECT doc_id, coalesce(own.text_hash, shared.text_hash) AS text_hash,
            coalesce(own.title, if(own.text_hash <> shared.text_hash, NULL, shared.title)) AS title
        FROM (FROM {0} WHERE pipeline = $1) own
        FULL JOIN (FROM {0} WHERE pipeline IS NULL) shared USING (doc_id)
    ) JOIN passage_texts USING (text_hash)
"""


@dataclass(frozen=True)
class Passage:
    doc_id: str
    text: str
    title: str | None = None
    text_hash: int | None = None


def hash_text(text: str) -> int:
    return xxh3_64_intdigest(text.encode())


def remember(db: Database, seen: pa.Table) -> None:
    """Stores new texts, and makes each passage's most recently seen text its current one."""
    if not len(seen):
        return
    with db.transaction():
        db.execute(
            """
            INSERT INTO passage_texts
            SELECT DISTINCT ON (text_hash) text_hash, text
            FROM seen ANTI JOIN passage_texts USING (text_hash)
            """,
            seen=seen,
        )
        # An unchanged passage is touched once a day: updates cost far more than reads.
        db.execute(
            """
            MERGE INTO passages p USING (
                SELECT pipeline, doc_id, arg_max(text_hash, seen_at) AS text_hash,
                    arg_max(title, seen_at) AS title, max(seen_at) AS seen_at
                FROM seen WHERE doc_id IS NOT NULL GROUP BY pipeline, doc_id
            ) s ON p.doc_id = s.doc_id AND p.pipeline IS NOT DISTINCT FROM s.pipeline
            WHEN MATCHED AND s.seen_at >= p.seen_at AND (
                s.text_hash <> p.text_hash OR s.title IS NOT NULL
                OR s.seen_at > p.seen_at + INTERVAL 24 HOURS
            ) THEN UPDATE SET
                text_hash = s.text_hash, title = coalesce(s.title, p.title), seen_at = s.seen_at
            WHEN NOT MATCHED THEN INSERT BY NAME
            """,
            seen=seen.drop_columns("text"),
        )


def put(
    db: Database, passages: Sequence[Passage], now: datetime, pipeline: str | None = None
) -> None:
    same = {"pipeline": pipeline, "seen_at": now}
    rows = [vars(p) | same | {"text_hash": hash_text(p.text)} for p in passages]
    remember(db, pa.Table.from_pylist(rows, SEEN))


def forget(db: Database, doc_ids: Iterable[str], pipeline: str) -> None:
    """Their texts stay for the requests that point to them."""
    sql = "DELETE FROM passages WHERE pipeline = ? AND doc_id IN (FROM gone)"
    db.execute(sql, [pipeline], gone=_ids(doc_ids))


def forget_others(db: Database, doc_ids: Iterable[str], pipeline: str | None) -> None:
    """Drops all but these from a pipeline's own passages, or from the shared ones."""
    sql = "DELETE FROM passages WHERE pipeline IS NOT DISTINCT FROM ? AND doc_id NOT IN (FROM kept)"
    db.execute(sql, [pipeline], kept=_ids(doc_ids))


def current(db: Database, doc_ids: Iterable[str | None], pipeline: str) -> dict[str, Passage]:
    """The newest known text of each passage that has one."""
    sql = "WITH named AS (FROM passages SEMI JOIN wanted USING (doc_id))"
    rows = db.rows(sql + _PASSAGES.format("named"), [pipeline], wanted=_ids(doc_ids))
    return {row["doc_id"]: Passage(**row) for row in rows}


def texts_by_hash(db: Database, hashes: Iterable[int | None]) -> dict[int, str]:
    wanted = pa.table({"text_hash": pa.array(list(hashes), pa.uint64())})
    rows = db.rows("FROM passage_texts SEMI JOIN wanted USING (text_hash)", wanted=wanted)
    return {row["text_hash"]: row["text"] for row in rows}


def search(db: Database, text: str, pipeline: str, limit: int = 20) -> list[Passage]:
    """Passages whose id, title or text holds the most of the words.

    An exact id comes first, and among equals those with the words in their id or title.
    """
    words = text.lower().split()[:12]
    if not words:
        return []
    matches, in_name = (
        " + ".join(f"contains({column}, ${n})::INTEGER" for n in range(4, 4 + len(words)))
        for column in ("haystack", "lower(concat_ws(' ', doc_id, title))")
    )
    rows = db.rows(
        f"""
        SELECT * EXCLUDE (haystack) FROM (
            SELECT *, lower(concat_ws(' ', doc_id, title, text)) AS haystack
            FROM ({_PASSAGES.format("passages")})
        )
        WHERE {matches} > 0
        ORDER BY doc_id = $2 DESC, {matches} DESC, {in_name} DESC, doc_id LIMIT $3
        """,
        [pipeline, text.strip(), limit, *words],
    )
    return [Passage(**row) for row in rows]


def count(db: Database, pipeline: str) -> int:
    sql = "SELECT count(DISTINCT doc_id) FROM passages WHERE pipeline = ? OR pipeline IS NULL"
    return int(db.value(sql, [pipeline]))


def _ids(doc_ids: Iterable[str | None]) -> pa.Table:
    return pa.table({"doc_id": pa.array(list(doc_ids), pa.string())})
