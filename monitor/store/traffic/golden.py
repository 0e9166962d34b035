"""What golden sets take from the stored requests."""

from collections.abc import Iterable
from datetime import datetime

import pyarrow as pa

from monitor.store.database import Database, Row
from monitor.store.traffic.expressions import FINAL_LIST, question_key


def distinct_questions(
    db: Database, pipeline: str, since: datetime, until: datetime, size: int
) -> list[Row]:
    """The first distinct questions of the shuffled traffic, so common ones are likelier."""
    seqs: list[int] = []
    # Looking at a thin share of the requests first gives the same draw, at a fraction of the cost.
    for share in (2**-10, 2**-5, 1):
        seqs = db.column(
            f"""
            SELECT arg_min(seq, hash(seq)) FROM request_log
            WHERE pipeline = ? AND timestamp BETWEEN ? AND ? AND hash(seq) <= ?::UBIGINT
                AND length(trim(query)) > 0
            GROUP BY hash({question_key("query")}) ORDER BY min(hash(seq)) LIMIT ?
            """,
            [pipeline, since, until, int(2**64 * share) - 1, size],
        )
        if len(seqs) == size:
            break
    return db.rows(
        f"""
        SELECT query, tags, ({FINAL_LIST})[:10] AS final FROM request_log
        WHERE seq IN (SELECT unnest(?::BIGINT[])) ORDER BY hash(seq)
        """,
        [seqs],
    )


def retrieved_since(
    db: Database, pipeline: str, doc_ids: Iterable[str], since: datetime
) -> set[str]:
    """Those of these passages that any request has retrieved since then."""
    return set(
        db.column(
            """
            SELECT DISTINCT doc_id FROM (
                SELECT unnest(retrieved_doc_ids) AS doc_id FROM request_log
                WHERE pipeline = ? AND timestamp >= ?
            ) SEMI JOIN wanted USING (doc_id)
            """,
            [pipeline, since],
            wanted=pa.table({"doc_id": pa.array(list(doc_ids), pa.string())}),
        )
    )
