"""Passage texts. Each distinct text is stored once, under its hash.

Pipelines may use one id for different passages, so each has its own. Those stored without a
pipeline are shared: they serve every pipeline that has no passage of that id.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import zip_longest

import pyarrow as pa
import pyarrow.compute as pc

from monitor.passages.ids import hash_text
from monitor.passages.passage import Passage
from monitor.search import patterns
from monitor.store import padding
from monitor.store.database import Database, Row
from monitor.store.traffic.batch import INSTANT
from monitor.store.traffic.expressions import FINAL_LIST

SEEN = pa.schema(
    {
        "pipeline": pa.string(),
        "doc_id": pa.string(),
        "text_hash": pa.uint64(),
        "text": pa.large_string(),
        "title": pa.string(),
        "source": pa.string(),
        "seen_at": INSTANT,
    }
)
RESULTS_ARE_KNOWN = f"""
    len(list_filter(({FINAL_LIST})[:5], lambda id, rank:
        id IS NULL AND (len(reranked_doc_ids) > 0 OR text_hashes[rank] IS NULL)
    )) = 0
"""
"""Whether a request has an id or a text for each of its first five results."""
# Those of the pipeline $1. Logs carry no titles, so a shared passage of the same text lends its.
_PASSAGES = """
    SELECT doc_id AS id, coalesce(own.text_hash, shared.text_hash) AS text_hash,
        coalesce(own.title, if(own.text_hash <> shared.text_hash, NULL, shared.title)) AS title,
        coalesce(own.source, shared.source) AS source,
        greatest(own.seen_at, shared.seen_at) AS seen_at
    FROM (FROM {0} WHERE pipeline = $1) own
    FULL JOIN (FROM {0} WHERE pipeline IS NULL) shared USING (doc_id)
"""


def used_by(seen: pa.Table, requests: pa.Table) -> pa.Table:
    """Those of a batch's passages that these of its requests have."""
    texts = pc.is_in(seen["text_hash"], pc.list_flatten(requests["text_hashes"]))
    ids = pc.is_in(seen["doc_id"], pc.list_flatten(requests["retrieved_doc_ids"]))
    return seen.filter(pc.and_(texts, ids))


def remember(db: Database, seen: pa.Table, *, imported: bool = False) -> None:
    """Stores new texts, and makes each passage's most recently seen text its current one.

    One that is not `imported` lasts only as long as a request uses it.
    """
    if not len(seen):
        return
    with (
        db.transaction(),
        db.narrowed("passage_texts", text_hash=seen["text_hash"]),
        db.narrowed("passages", doc_id=seen["doc_id"]),
    ):
        new = "SELECT DISTINCT text_hash FROM seen ANTI JOIN passage_texts USING (text_hash)"
        firsts = pc.index_in(db.arrow(new, seen=seen)["text_hash"], seen["text_hash"])
        padding.insert(db, "passage_texts", seen.select(["text_hash", "text"]).take(firsts))
        # An unchanged passage is touched once a day: updates cost far more than reads.
        db.execute(
            """
            MERGE INTO passages p USING (
                SELECT pipeline, doc_id, arg_max(text_hash, seen_at) AS text_hash,
                    arg_max(title, seen_at) AS title, arg_max(source, seen_at) AS source,
                    max(seen_at) AS seen_at, ?::BOOLEAN AS imported
                FROM seen WHERE doc_id IS NOT NULL GROUP BY pipeline, doc_id
            ) s ON p.doc_id = s.doc_id AND p.pipeline IS NOT DISTINCT FROM s.pipeline
            WHEN MATCHED AND s.seen_at >= p.seen_at AND (
                s.text_hash <> p.text_hash OR s.imported
                OR (s.source IS NOT NULL AND s.source IS DISTINCT FROM p.source)
                OR s.seen_at > p.seen_at + INTERVAL 24 HOURS
            ) THEN UPDATE SET
                text_hash = s.text_hash, title = coalesce(s.title, p.title),
                source = coalesce(s.source, p.source), seen_at = s.seen_at,
                imported = s.imported OR (p.imported AND s.text_hash = p.text_hash)
            WHEN NOT MATCHED THEN INSERT BY NAME
            """,
            [imported],
            seen=seen.drop_columns("text"),
        )


def put(
    db: Database, passages: Sequence[Passage], now: datetime, pipeline: str | None = None
) -> None:
    same = {"pipeline": pipeline, "seen_at": now}
    rows = [
        same
        | {"doc_id": p.id, "text": p.text, "title": p.title, "source": p.source}
        | {"text_hash": hash_text(p.text or "")}
        for p in passages
    ]
    remember(db, pa.Table.from_pylist(rows, SEEN), imported=True)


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
    wanted = _ids(doc_ids)
    with db.narrowed("passages", doc_id=wanted["doc_id"]):
        rows = db.rows(sql + _PASSAGES.format("named"), [pipeline], wanted=wanted)
    return {passage.id: passage for passage in _with_texts(db, rows)}


def every(db: Database, pipeline: str) -> list[Passage]:
    """Each known text once, under the id that it had last."""
    sql = f"""
        FROM ({_PASSAGES.format("passages")})
        QUALIFY row_number() OVER (PARTITION BY text_hash ORDER BY seen_at DESC, id) = 1
    """
    return _with_texts(db, db.rows(sql, [pipeline]))


def logged_passages(
    ids: Sequence[str | None],
    hashes: Sequence[int | None] | None,
    sources: Sequence[str | None] | None,
) -> list[Passage]:
    """From a request's columns, without their texts."""
    return [
        Passage(doc or "", source=source, text_hash=text_hash)
        for doc, text_hash, source in zip_longest(ids, hashes or (), sources or ())
    ]


def texts_by_hash(
    db: Database, hashes: Iterable[int | None], length: int | None = None
) -> dict[int, str]:
    found = text_table(db, pa.array(list(hashes), pa.uint64()), length)
    return dict(zip(found["text_hash"].to_pylist(), found["text"].to_pylist(), strict=True))


def text_table(db: Database, hashes: pa.Array, length: int | None = None) -> pa.Table:
    """The `text_hash` and `text` of those that are stored, cut to `length` if it is given."""
    text = f"left(text, {length:d})" if length else "text"
    sql = f"SELECT text_hash, {text} AS text FROM passage_texts SEMI JOIN wanted USING (text_hash)"
    with db.narrowed("passage_texts", text_hash=hashes):
        return db.arrow(sql, wanted=pa.table({"text_hash": hashes}))


def search(db: Database, text: str, pipeline: str, limit: int = 20) -> list[Passage]:
    """Passages whose id, title, source or text holds the most of the words, each text once.

    An exact id comes first, and among equals those with the words in their id or title.
    """
    terms = patterns(text)
    if not terms:
        return []
    name = "concat_ws(' ', id, title, source)"
    in_name, anywhere = (
        " + ".join(f"regexp_matches({column}, ${n})::INTEGER" for n in range(4, 4 + len(terms)))
        for column in (name, "haystack")
    )
    rows = db.rows(
        f"""
        WITH counted AS MATERIALIZED (
            SELECT * EXCLUDE (haystack, text), {anywhere} AS terms
            FROM (
                SELECT *, {name} || ' ' || text AS haystack
                FROM ({_PASSAGES.format("passages")}) JOIN passage_texts USING (text_hash)
            )
        )
        SELECT * EXCLUDE (terms) FROM counted WHERE terms > 0 OR id = $2
        QUALIFY 1 = row_number() OVER (PARTITION BY text_hash ORDER BY id <> $2, seen_at DESC, id)
        ORDER BY id = $2 DESC, terms DESC, {in_name} DESC, id LIMIT $3
        """,
        [pipeline, text.strip(), limit, *terms],
    )
    return _with_texts(db, rows)


def _with_texts(db: Database, rows: list[Row]) -> list[Passage]:
    texts = texts_by_hash(db, (row["text_hash"] for row in rows))
    for row in rows:
        del row["seen_at"]
    return [
        Passage(**row, text=texts[row["text_hash"]]) for row in rows if row["text_hash"] in texts
    ]


def _ids(doc_ids: Iterable[str | None]) -> pa.Table:
    return pa.table({"doc_id": pa.array(list(doc_ids), pa.string())})
