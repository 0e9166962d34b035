"""What golden sets take from the stored requests."""

from collections.abc import Sequence
from datetime import datetime

import pyarrow as pa

from monitor.passages.matching import hash_of
from monitor.passages.passage import Passage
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
    rows = db.rows(
        f"""
        SELECT seq, query, tags, ({FINAL_LIST})[:10] AS final FROM request_log
        WHERE seq IN (SELECT unnest(?::BIGINT[]))
        """,
        [seqs],
    )
    by_seq = {row.pop("seq"): row for row in rows}
    return [by_seq[seq] for seq in seqs if seq in by_seq]


def retrieved_since(
    db: Database, pipeline: str, passages: Sequence[Passage], since: datetime
) -> set[str | int]:
    """Those of these passages' ids and text hashes that any request has retrieved since then."""
    wanted = {
        "retrieved_doc_ids": pa.array([passage.id for passage in passages], pa.string()),
        "text_hashes": pa.array(map(hash_of, passages), pa.uint64()),
    }
    return {
        found
        for column, keys in wanted.items()
        for found in db.column(
            f"""
            SELECT DISTINCT key FROM (
                SELECT unnest({column}) AS key FROM request_log
                WHERE pipeline = ? AND timestamp >= ?
            ) SEMI JOIN wanted USING (key)
            """,
            [pipeline, since],
            wanted=pa.table({"key": keys}),
        )
    }
