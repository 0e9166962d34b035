"""Finds and deletes what has expired, a bounded piece at a time."""

from collections.abc import Iterator
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from monitor.limits import MIB
from monitor.store import BATCH_ROWS
from monitor.store.database import Database
from monitor.store.padding import SLOT_BYTES
from monitor.store.traffic import answer_scores, expired, passages, rejects, spans
from monitor.store.traffic.batch import RECORD

_STEP_BYTES = 32 * MIB
_UNSAMPLED = "seq NOT IN (SELECT seq FROM review_requests)"
_CHOSEN = "seq BETWEEN $min AND $max AND seq IN (SELECT seq FROM chosen)"
_ARCHIVED = ["text_hashes" if name == "retrieved_texts" else name for name in RECORD.names]


def oldest_request(db: Database, before: datetime, through_seq: int) -> datetime | None:
    oldest: datetime | None = db.value(
        f"SELECT min(timestamp) FROM request_log WHERE timestamp < ? AND seq <= ? AND {_UNSAMPLED}",
        [before, through_seq],
    )
    return oldest


def choose_requests(db: Database, before: datetime, through_seq: int, small: bool) -> pa.Table:
    """The `seq` of the next ones to go. With `small`, no more than fit in memory whole."""
    where = f"WHERE timestamp < ? AND seq <= ? AND {_UNSAMPLED}"
    first = f"SELECT seq FROM request_log_padded {where} ORDER BY seq LIMIT {BATCH_ROWS}"
    chosen = db.arrow(f"SELECT DISTINCT seq FROM ({first})", [before, through_seq])
    if not (small and len(chosen)):
        return chosen
    # Padding tells how long a row or a text is, without reading it. A text is held only once.
    size = f"if(padding, {SLOT_BYTES}, {SLOT_BYTES // 2}) AS size"
    return db.arrow(
        f"""
        WITH texts AS (
            SELECT text_hash, min(seq) AS seq FROM (
                SELECT seq, unnest(text_hashes) AS text_hash FROM request_log WHERE {_CHOSEN}
            ) GROUP BY text_hash
        ),
        sizes AS (
            SELECT seq, {size} FROM request_log_padded WHERE {_CHOSEN}
            UNION ALL SELECT seq, {size} FROM passage_texts_padded JOIN texts USING (text_hash)
        )
        SELECT seq FROM (SELECT seq, sum(size) AS size FROM sizes GROUP BY seq)
        QUALIFY sum(size) OVER (ORDER BY seq) - size < {_STEP_BYTES}
        """,
        _span(chosen),
        chosen=chosen,
    )


def read_requests(db: Database, chosen: pa.Table) -> pa.Table:
    """As log records. Each distinct passage text is held once, however many requests have it."""
    among = f"request_id IN (SELECT request_id FROM request_log WHERE {_CHOSEN})"
    scored = answer_scores.with_late(f"(FROM requests WHERE {_CHOSEN})", among)
    sql = f"SELECT {', '.join(_ARCHIVED)}, extra, answer_scores, seq FROM {scored}"
    # DuckDB would need them all within its memory limit to sort them.
    table = db.arrow(sql, _span(chosen), chosen=chosen).sort_by("seq").drop_columns("seq")
    hashes = table["text_hashes"].combine_chunks()
    known = passages.text_table(db, pc.unique(hashes.values))
    texts = pa.DictionaryArray.from_arrays(
        pc.index_in(hashes.values, known["text_hash"]), known["text"].combine_chunks()
    )
    lists = pa.ListArray.from_arrays(hashes.offsets, texts, mask=hashes.is_null())
    return table.set_column(_ARCHIVED.index("text_hashes"), "retrieved_texts", lists)


def delete_requests(db: Database, chosen: pa.Table) -> None:
    where = f"WHERE {_CHOSEN} AND {_UNSAMPLED}"
    keys = "request_id, id_hash, pipeline, timestamp, received_at, place"
    with db.transaction():
        going = db.arrow(f"SELECT {keys} FROM request_log {where}", _span(chosen), chosen=chosen)
        expired.add(db, going)
        for table in ("request_log_padded", "traffic_grades"):
            db.execute(f"DELETE FROM {table} {where}", _span(chosen), chosen=chosen)
        db.request_compaction()


def reject_pages(db: Database, before: datetime | None = None) -> Iterator[pa.Table]:
    """The rejects that arrived before then, oldest first, no more at once than fit in memory."""
    columns = "id::VARCHAR AS id, received_at, source, origin, reason, payload, place"
    for page in rejects.pages(
        db, columns, "$before IS NULL OR received_at < $before", before=before
    ):
        yield page.sort_by([("received_at", "ascending"), ("id", "ascending")])


def delete_rejects(db: Database, going: pa.Table) -> None:
    sql = "DELETE FROM rejects_padded WHERE id IN (SELECT id::UUID FROM gone)"
    with db.transaction(), db.narrowed("rejects", id=going["id"]):
        db.execute(sql, gone=going.select(["id"]))
        db.request_compaction()


def delete_spans(db: Database, before: datetime) -> None:
    """A daemon does so within hours, but spans can outlast the daemon that took them."""
    with db.transaction():
        if spans.forget(db, before):
            db.request_compaction()


def delete_feedback(db: Database, before: datetime) -> int:
    """Old thumbs and scores whose request is gone. The newest stays, to number the next from."""
    old = db.arrow(
        """
        SELECT seq FROM late_feedback ANTI JOIN request_log USING (request_id)
        WHERE received_at < ? AND seq < (SELECT max(seq) FROM late_feedback)
        """,
        [before],
    )
    if len(old):
        with db.transaction():
            db.execute("DELETE FROM late_feedback WHERE seq IN (FROM thumbs)", thumbs=old)
            db.request_compaction()
    return len(old)


def _span(chosen: pa.Table) -> dict[str, int]:
    """Bounds that let DuckDB skip the other row groups."""
    span: dict[str, int] = pc.min_max(chosen["seq"]).as_py()
    return span
