"""What the search for gaps reads. A request's id and time alone decide whether it is drawn."""

from collections.abc import Mapping
from datetime import datetime

import pyarrow as pa

from monitor.quality.diagnosis import TOP
from monitor.quality.refusals import OPENING, REFUSAL
from monitor.store.database import Database, Row
from monitor.store.traffic.expressions import FINAL_LIST

Span = tuple[datetime, datetime]

_LONGEST_QUESTION = 400
_IN_SPAN = "pipeline = $pipeline AND timestamp >= $start AND timestamp < $end"
_LUCK = "hash(id_hash, timestamp)"
_OWN_LUCK = "hash(request_id, timestamp)"


def _span(pipeline: str, span: Span) -> dict[str, object]:
    return {"pipeline": pipeline, "start": span[0], "end": span[1]}


def amounts(db: Database, pipeline: str, span: Span) -> tuple[int, ...]:
    """The stored requests, then the late thumbs and the passages that could bear on them."""
    sql = f"""
        SELECT [count(*), (SELECT count(*) FROM late_feedback),
            (SELECT count(*) FROM passage_texts), (SELECT count(*) FROM passages)]
        FROM request_log WHERE {_IN_SPAN}
    """
    return tuple(db.value(sql, _span(pipeline, span)))


def strata(
    db: Database, pipeline: str, span: Span, signs: Mapping[str, int], marked: pa.Array, most: int
) -> pa.Table:
    """Sorts every request by its evidence, and gives each kind's count and `most` of its seqs.

    `signs` says, by embedding model, whether a higher score is better (1) or worse (-1). `weak`
    is about the worst fiftieth of a model's scores.
    """
    models = pa.table(
        {"model": pa.array(signs, pa.string()), "sign": pa.array(signs.values(), pa.int8())}
    )
    return db.arrow(
        f"""
        WITH floors AS (
            SELECT model, sign, quantile_disc(sign * top_score, 0.02) AS floor
            FROM request_log JOIN models ON model = coalesce(embedding_model, '')
            WHERE {_IN_SPAN} AND {_LUCK} % 32 = 0 GROUP BY model, sign
        )
        SELECT len(retrieved_doc_ids) = 0 AND coalesce(len(reranked_doc_ids), 0) = 0 AS empty,
            regexp_matches(lower(left(answer, {OPENING})), $refusal) AS refused, feedback,
            coalesce(sign * top_score < floor, false) AS weak, seq IN (FROM marked) AS is_marked,
            count(*) AS requests, min_by(seq, {_OWN_LUCK}, {most:d}) AS seqs
        FROM requests LEFT JOIN floors ON model = coalesce(embedding_model, '')
        WHERE {_IN_SPAN} GROUP BY ALL ORDER BY empty, refused, feedback, weak, is_marked
        """,
        _span(pipeline, span) | {"refusal": REFUSAL},
        models=models,
        marked=pa.table({"seq": marked}),
    )


def details(db: Database, pipeline: str, span: Span, seqs: pa.Array) -> pa.Table:
    """With the start of each final list, in no order."""
    return db.arrow(
        f"""
        SELECT seq, request_id, left(query, {_LONGEST_QUESTION}) AS query, top_score,
            coalesce(embedding_model, '') AS model, ({FINAL_LIST})[:{TOP}] AS ids,
            [text_hashes[list_position(retrieved_doc_ids, id)] FOR id IN ids] AS text_hashes,
            [retrieved_sources[list_position(retrieved_doc_ids, id)] FOR id IN ids] AS sources
        FROM request_log SEMI JOIN drawn USING (seq) WHERE {_IN_SPAN}
        """,
        _span(pipeline, span),
        drawn=pa.table({"seq": seqs}),
    )


def questions(db: Database, pipeline: str, span: Span, most: int) -> tuple[int, list[Row]]:
    """How many requests are stored, and about `most` of them at random."""
    stored = db.value(f"SELECT count(*) FROM request_log WHERE {_IN_SPAN}", _span(pipeline, span))
    rows = db.rows(
        f"""
        SELECT left(query, {_LONGEST_QUESTION}) AS query, top_score,
            coalesce(embedding_model, '') AS model
        FROM request_log WHERE {_IN_SPAN} AND {_LUCK} % {max(stored, 1)} < {most:d}
        """,
        _span(pipeline, span),
    )
    return stored, rows


def current_hashes(db: Database, pipeline: str, doc_ids: pa.Array) -> dict[str, int]:
    """Of the passages' newest texts, for requests that logged none."""
    sql = """
        SELECT doc_id, arg_max(text_hash, pipeline IS NOT NULL) AS text_hash
        FROM passages SEMI JOIN wanted USING (doc_id)
        WHERE pipeline = ? OR pipeline IS NULL GROUP BY doc_id
    """
    rows = db.rows(sql, [pipeline], wanted=pa.table({"doc_id": doc_ids}))
    return {row["doc_id"]: row["text_hash"] for row in rows}
