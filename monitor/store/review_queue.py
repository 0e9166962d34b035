"""The requests drawn for review, and each batch's progress."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import pyarrow as pa
from xxhash import xxh3_64_intdigest

from monitor.quality.tally import Recalls, Tally
from monitor.store.database import Database
from monitor.weeks import Week

SAMPLE, TOP_UP = 1, 2
SHOWN_RANKS = 10

_COPIED = """
    seq, pipeline, request_id, timestamp, query, answer, retrieved_doc_ids, reranked_doc_ids,
    retrieval_scores, top_score, text_hashes, embedding_model, llm_model, tags
"""
_SAME_QUESTION = r"regexp_replace(lower({}), '\s+|[?.!\s]+$', '', 'g')"


@dataclass(frozen=True)
class SampledRequest:
    seq: int
    pipeline: str
    week: Week
    batch: int
    position: int
    sheet_key: str
    """Names the request in a sheet, in a form that no spreadsheet takes for a number or date."""
    request_id: str
    timestamp: datetime
    query: str
    answer: str | None
    retrieved_doc_ids: list[str | None]
    reranked_doc_ids: list[str | None] | None
    retrieval_scores: list[float | None] | None
    top_score: float | None
    text_hashes: list[int | None] | None
    embedding_model: str | None
    llm_model: str | None
    tags: dict[str, str]

    @property
    def final_doc_ids(self) -> list[str | None]:
        return self.reranked_doc_ids or self.retrieved_doc_ids

    @cached_property
    def shown_doc_ids(self) -> list[str]:
        """What a reviewer sees, in an order that is always the same and hides the ranks."""
        leading = {*self.retrieved_doc_ids[:SHOWN_RANKS], *self.final_doc_ids[:SHOWN_RANKS]}
        return sorted(
            filter(None, leading),
            key=lambda doc: xxh3_64_intdigest((self.sheet_key + doc).encode()),
        )


@dataclass(frozen=True)
class Batch:
    pipeline: str
    week: Week
    number: int
    drawn_at: datetime
    tally: Tally


def random_pool(
    db: Database, pipeline: str, week: Week, span: tuple[datetime, datetime], seed: int, size: int
) -> pa.Table:
    """The seq, top and fifth score of requests not yet drawn, in an order that `seed` decides."""
    seqs = db.column(
        """
        SELECT seq FROM request_log WHERE pipeline = ? AND timestamp >= ? AND timestamp < ?
        ORDER BY hash(xor(hash(id_hash, timestamp), ?::UBIGINT)), seq LIMIT ?
        """,
        [pipeline, *span, seed, size + len(sampled_requests(db, pipeline, week))],
    )
    return db.arrow(
        f"""
        SELECT seq, top_score AS top, retrieval_scores[:5][-1] AS fifth
        FROM request_log JOIN pool USING (seq) ANTI JOIN review_requests USING (seq)
        WHERE {seq_among(seqs)} ORDER BY place_in_pool LIMIT {size}
        """,
        pool=pa.table({"seq": pa.array(seqs, pa.int64()), "place_in_pool": range(len(seqs))}),
    )


def add_batch(
    db: Database, pipeline: str, week: Week, number: int, seqs: Sequence[int], now: datetime
) -> bool:
    """Queues the requests in this order. False if another call drew the batch first."""
    copies = _copy_requests(db, seqs)
    batch = {"pipeline": pipeline, "week": week.monday, "batch": number}
    with db.transaction():
        if any(known.number == number for known in batches(db, pipeline, week)):
            return False
        db.insert("review_batches", [batch | {"drawn_at": now, "sampled": len(copies)}])
        db.execute(
            """
            INSERT INTO review_requests BY NAME
            SELECT *, ? AS week, ? AS batch, list_position(?::BIGINT[], seq) AS position,
                'k' || md5(concat_ws('/', pipeline, request_id, epoch_us(timestamp)))[:12]
                    AS sheet_key
            FROM copies
            """,
            [week.monday, number, list(seqs)],
            copies=copies,
        )
    return True


def batches(db: Database, pipeline: str | None = None, week: Week | None = None) -> list[Batch]:
    """Oldest first."""
    rows = db.rows(
        """
        FROM review_batches WHERE ($1 IS NULL OR pipeline = $1) AND ($2 IS NULL OR week = $2)
        ORDER BY pipeline, week, batch
        """,
        [pipeline, week and week.monday],
    )
    return [
        Batch(
            row["pipeline"],
            Week(row["week"]),
            row["batch"],
            row["drawn_at"],
            Tally(
                row["sampled"],
                row["reviewed"],
                row["skipped"],
                row["misses"],
                Recalls(row["answerable"], row["recall_total"], row["recall_squares"]),
            ),
        )
        for row in rows
    ]


def save_tally(db: Database, pipeline: str, week: Week, number: int, tally: Tally) -> None:
    sums = [tally.recalls.count, tally.recalls.total, tally.recalls.squares]
    db.execute(
        """
        UPDATE review_batches SET reviewed = ?, skipped = ?, misses = ?,
            answerable = ?, recall_total = ?, recall_squares = ?
        WHERE pipeline = ? AND week = ? AND batch = ?
        """,
        [tally.reviewed, tally.skipped, tally.misses, *sums, pipeline, week.monday, number],
    )


def sampled_requests(db: Database, pipeline: str, week: Week | None = None) -> list[SampledRequest]:
    """In queue order, oldest week first."""
    return _select(
        db, "pipeline = $1 AND ($2 IS NULL OR week = $2)", pipeline, week and week.monday
    )


def sampled_request(db: Database, seq: int) -> SampledRequest | None:
    return next(iter(_select(db, "seq = ?", seq)), None)


def named_in_sheet(
    db: Database, keys: Collection[str], request_ids: Collection[str], *, numeric_ids: bool
) -> list[SampledRequest]:
    """Those with one of the keys or ids, and with `numeric_ids` all whose id is a number."""
    where = """
        sheet_key IN (FROM keys)
        OR lower(nfc_normalize(trim(request_id))) IN (SELECT lower(nfc_normalize(id)) FROM ids)
        OR (? AND try_cast(request_id AS DOUBLE) IS NOT NULL)
    """
    keyed, named = (pa.table({"id": pa.array(each, pa.string())}) for each in (keys, request_ids))
    return _select(db, where, numeric_ids, keys=keyed, ids=named)


def same_questions(db: Database, seqs: Sequence[int]) -> dict[int, list[int]]:
    """For each request, the others of its pipeline that ask the same, but for case and spaces."""
    rows = db.rows(
        f"""
        SELECT own.seq, list(other.seq ORDER BY other.timestamp, other.seq) AS others
        FROM (FROM review_requests WHERE {seq_among(seqs)}) own JOIN review_requests other
            ON own.pipeline = other.pipeline AND own.seq <> other.seq
            AND {_SAME_QUESTION.format("own.query")} = {_SAME_QUESTION.format("other.query")}
        GROUP BY own.seq
        """
    )
    return {row["seq"]: row["others"] for row in rows}


def _copy_requests(db: Database, seqs: Sequence[int]) -> pa.Table:
    # A scan for each is several times quicker than one for all, which unpacks whole blocks.
    scans = [f"SELECT {_COPIED} FROM request_log WHERE seq = {seq:d}" for seq in seqs or [-1]]
    groups = (scans[start : start + 100] for start in range(0, len(scans), 100))
    return pa.concat_tables(db.arrow(" UNION ALL ".join(group)) for group in groups)


def _select(db: Database, where: str, *params: Any, **tables: pa.Table) -> list[SampledRequest]:
    rows = db.rows(
        f"FROM review_requests WHERE {where} ORDER BY pipeline, week, batch, position",
        params,
        **tables,
    )
    for row in rows:
        row.update(week=Week(row["week"]), tags=row["tags"] or {})
    return [SampledRequest(**row) for row in rows]


def seq_among(seqs: Sequence[int]) -> str:
    """A literal list, which lets the scan pass over every block that holds none of them."""
    return f"seq IN ({', '.join(str(int(seq)) for seq in seqs) or 'NULL'})"
