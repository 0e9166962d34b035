"""The requests drawn for review, and each batch's progress."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from monitor.passages.matching import Ranked, final_list
from monitor.passages.passage import Passage
from monitor.passages.results import Results, named_by_text
from monitor.quality.tally import Recalls, Tally
from monitor.store import padding
from monitor.store.database import Database
from monitor.store.traffic.expressions import question_key
from monitor.store.traffic.passages import RESULTS_ARE_KNOWN, logged_passages
from monitor.weeks import Week

REPLACED, SAMPLE, TOP_UP = 0, 1, 2
"""No weekly figure reads batch 0, so it also holds the extra requests."""
IS_EXTRA = f"(batch = {REPLACED} AND seq IN (SELECT seq FROM review_extras))"
SHOWN_RANKS = 10
COPYING = "samples"
"""The lease held while requests are copied to a sample or a sheet, which an erasure waits for."""

# A whole sample is held in memory, and no reviewer or judge reads this far.
_LONGEST_COPY = 250_000
# A scan for one request costs at least as much as reading this many.
_ROWS_A_SCAN = 2_048
_COPIED = f"""
    left(query, {_LONGEST_COPY}) AS query, left(answer, {_LONGEST_COPY}) AS answer,
    seq, pipeline, request_id, timestamp, retrieved_doc_ids, reranked_doc_ids,
    retrieval_scores, top_score, text_hashes, retrieved_sources, embedding_model, llm_model, tags
"""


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
    retrieved_sources: list[str | None] | None
    embedding_model: str | None
    llm_model: str | None
    tags: dict[str, str]
    erasure: str | None = None
    """Once it is set, only the marks on numbered passages are left."""

    @cached_property
    def retrieved(self) -> list[Passage]:
        return logged_passages(self.retrieved_doc_ids, self.text_hashes, self.retrieved_sources)

    @cached_property
    def final(self) -> Ranked:
        return final_list(self.retrieved, self.reranked_doc_ids)

    @property
    def final_doc_ids(self) -> list[str | None]:
        return [passage.id or None for _, passage in self.final]

    @cached_property
    def shown_doc_ids(self) -> list[str]:
        """What a reviewer sees, in an order that is always the same and hides the ranks."""
        reranked = (passage.id for rank, passage in self.final if rank <= SHOWN_RANKS)
        leading = {*self.retrieved_doc_ids[:SHOWN_RANKS], *reranked}
        return sorted(
            filter(None, leading),
            key=lambda doc: xxh3_64_intdigest((self.sheet_key + doc).encode()),
        )


@dataclass(frozen=True)
class ReviewBatch:
    pipeline: str
    week: Week
    number: int
    drawn_at: datetime
    drawn_from: int
    tally: Tally


def random_pool(
    db: Database,
    pipeline: str,
    span: tuple[datetime, datetime],
    seed: int,
    size: int,
    taken: Collection[int],
) -> pa.Table:
    """The seq, top and fifth score of requests not taken, in an order that `seed` decides."""
    # Reading every list of the week is slow, so that is done only where the pool calls for it.
    for condition in ("true", RESULTS_ARE_KNOWN):
        seqs = db.column(
            f"""
            SELECT seq FROM request_log
            WHERE pipeline = ? AND timestamp >= ? AND timestamp < ? AND {condition}
            ORDER BY hash(xor(hash(id_hash, timestamp), ?::UBIGINT)), seq LIMIT ?
            """,
            [pipeline, *span, seed, size + len(taken)],
        )
        seqs = [seq for seq in seqs if seq not in taken][:size]
        pool = db.arrow(
            f"""
            SELECT seq, top_score AS top, retrieval_scores[:5][-1] AS fifth
            FROM request_log JOIN pool USING (seq)
            WHERE {seq_among(seqs)} AND {RESULTS_ARE_KNOWN} ORDER BY place_in_pool
            """,
            pool=pa.table({"seq": pa.array(seqs, pa.int64()), "place_in_pool": range(len(seqs))}),
        )
        if len(pool) == len(seqs):
            break
    return pool


def add_batch(db: Database, batch: ReviewBatch, copies: pa.Table) -> None:
    key = {"pipeline": batch.pipeline, "week": batch.week.monday, "batch": batch.number}
    drawn = {"drawn_at": batch.drawn_at, "drawn_from": batch.drawn_from, "sampled": len(copies)}
    with db.transaction():
        db.insert("review_batches", [key | drawn])
        add_copies(db, batch.week, batch.number, copies)


def add_copies(db: Database, week: Week, batch: int, copies: pa.Table) -> None:
    """Queues the copies in their order, taking over any that are in batch 0."""
    seqs = copies["seq"].to_pylist()
    with db.transaction():
        db.execute(f"DELETE FROM review_requests_padded WHERE {seq_among(seqs)}")
        queued = db.arrow(
            """
            SELECT *, ? AS week, ? AS batch, list_position(?::BIGINT[], seq) AS position,
                'k' || md5(concat_ws('/', pipeline, request_id, epoch_us(timestamp)))[:12]
                    AS sheet_key
            FROM copies
            """,
            [week.monday, batch, seqs],
            copies=copies,
        )
        padding.insert(db, "review_requests", queued)


def retire_batches(db: Database, pipeline: str, week: Week) -> None:
    """Empties the queue. Its requests stay, for their labels and for sheets that are still out."""
    where, key = "WHERE pipeline = ? AND week = ?", [pipeline, week.monday]
    with db.transaction():
        db.execute(f"DELETE FROM review_batches {where}", key)
        db.execute(f"UPDATE review_requests_padded SET batch = {REPLACED} {where}", key)


def seqs_of_other_weeks(db: Database, pipeline: str, week: Week) -> list[int]:
    """Those drawn for the weeks either side, whose edges move if the time zone is changed."""
    where = f"pipeline = ? AND abs(week - ?::DATE) = 7 AND NOT {IS_EXTRA}"
    return db.column(f"SELECT seq FROM review_requests WHERE {where}", [pipeline, week.monday])


def queued_seqs(db: Database, pipeline: str) -> list[int]:
    """In a sample, a top-up or among the extra requests."""
    where = f"pipeline = ? AND (batch <> {REPLACED} OR {IS_EXTRA})"
    return db.column(f"SELECT seq FROM review_requests WHERE {where}", [pipeline])


def reviewable(db: Database, pipeline: str, seqs: Sequence[int]) -> set[int]:
    where = f"pipeline = ? AND {seq_among(seqs)} AND {RESULTS_ARE_KNOWN}"
    return set(db.column(f"SELECT seq FROM request_log WHERE {where}", [pipeline]))


def batches(
    db: Database, pipeline: str | None = None, week: Week | None = None
) -> list[ReviewBatch]:
    """Oldest first."""
    rows = db.rows(
        """
        FROM review_batches WHERE ($1 IS NULL OR pipeline = $1) AND ($2 IS NULL OR week = $2)
        ORDER BY pipeline, week, batch
        """,
        [pipeline, week and week.monday],
    )
    return [
        ReviewBatch(
            row["pipeline"],
            Week(row["week"]),
            row["batch"],
            row["drawn_at"],
            row["drawn_from"],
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
    counts = [tally.sampled, tally.reviewed, tally.skipped, tally.misses]
    sums = [tally.recalls.count, tally.recalls.total, tally.recalls.squares]
    db.execute(
        """
        UPDATE review_batches SET sampled = ?, reviewed = ?, skipped = ?, misses = ?,
            answerable = ?, recall_total = ?, recall_squares = ?
        WHERE pipeline = ? AND week = ? AND batch = ?
        """,
        [*counts, *sums, pipeline, week.monday, number],
    )


def sampled_requests(db: Database, pipeline: str, week: Week | None = None) -> list[SampledRequest]:
    """In queue order, oldest week first."""
    where = f"pipeline = $1 AND ($2 IS NULL OR week = $2) AND batch <> {REPLACED}"
    return select(db, where, pipeline, week and week.monday)


def sampled_request(db: Database, seq: int) -> SampledRequest | None:
    return next(iter(select(db, "seq = ?", seq)), None)


def with_seqs(db: Database, seqs: Sequence[int]) -> list[SampledRequest]:
    """By pipeline and week."""
    return select(db, seq_among(seqs))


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
    return select(db, where, numeric_ids, keys=keyed, ids=named)


def same_questions(db: Database, seqs: Sequence[int]) -> dict[int, list[int]]:
    """For each request, the others of its pipeline that ask the same, but for case and spaces."""
    rows = db.rows(
        f"""
        WITH asked AS MATERIALIZED (
            SELECT seq, pipeline, timestamp, erasure, md5({question_key("query")}) AS question
            FROM review_requests
        )
        SELECT own.seq, list(other.seq ORDER BY other.timestamp, other.seq) AS others
        FROM (FROM asked WHERE {seq_among(seqs)}) own JOIN asked other USING (pipeline, question)
        WHERE own.seq <> other.seq AND other.erasure IS NULL
        GROUP BY own.seq
        """
    )
    return {row["seq"]: row["others"] for row in rows}


def copy_requests(db: Database, seqs: Sequence[int]) -> pa.Table:
    """In the order given."""
    between = f"seq BETWEEN {min(seqs, default=0):d} AND {max(seqs, default=0):d}"
    rows = db.value(f"SELECT count(*) FROM request_log_padded WHERE {between}")
    # One scan for all unpacks every row between them, so those far apart each get their own.
    wanted = [f"seq = {seq:d}" for seq in seqs]
    if not seqs or rows < _ROWS_A_SCAN * len(seqs):
        wanted = [f"{between} AND {seq_among(seqs)}"]
    scans = [f"SELECT {_COPIED} FROM request_log WHERE {where}" for where in wanted]
    groups = (scans[start : start + 100] for start in range(0, len(scans), 100))
    copies = pa.concat_tables(db.arrow(" UNION ALL ".join(group)) for group in groups)
    order = pc.index_in(pa.array(seqs, pa.int64()), copies["seq"]).drop_null()
    return _named_by_text(copies.take(order))


def _named_by_text(copies: pa.Table) -> pa.Table:
    """Requests stored under schema 1 may have texts without ids, or several under one id."""
    rows = copies.to_pylist()
    for row in rows:
        if row["text_hashes"]:
            logged = Results(row["retrieved_doc_ids"], sources=row["retrieved_sources"])
            named = named_by_text(logged, row["text_hashes"])
            row.update(retrieved_doc_ids=named.ids, retrieved_sources=named.sources)
    return pa.Table.from_pylist(rows, copies.schema)


def select(db: Database, where: str, *params: Any, **tables: pa.Table) -> list[SampledRequest]:
    rows = db.rows(f"FROM review_requests WHERE {where}", params, **tables)
    # DuckDB would need all of their texts within its memory limit to sort them.
    rows.sort(key=itemgetter("pipeline", "week", "batch", "position"))
    for row in rows:
        row.update(week=Week(row["week"]), tags=row["tags"] or {})
    return [SampledRequest(**row) for row in rows]


def seq_among(seqs: Sequence[int]) -> str:
    """A literal list, which lets the scan pass over every block that holds none of them."""
    return f"seq IN ({', '.join(str(int(seq)) for seq in seqs) or 'NULL'})"
