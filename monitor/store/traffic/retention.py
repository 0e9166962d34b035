"""Finds and deletes what has expired, a bounded piece at a time."""

from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from monitor.limits import MIB
from monitor.store import BATCH_ROWS
from monitor.store.database import Database
from monitor.store.traffic.batch import RECORD

_STEP_BYTES = 128 * MIB
_BYTES_A_RESULT, _BYTES_A_TEXT = 100, 1000
_UNSAMPLED = "seq NOT IN (SELECT seq FROM review_requests)"
_CHOSEN = "seq BETWEEN $min AND $max AND seq IN (SELECT seq FROM chosen)"
_ARCHIVED = ["text_hashes" if name == "retrieved_texts" else name for name in RECORD.names]
_TEXTS_KEPT_FOR_GOOD = """
    SELECT text_hash FROM passages
    UNION ALL SELECT unnest(text_hashes) FROM review_requests
    UNION ALL SELECT unnest(map_values(text_hashes)) FROM review_labels
"""


def oldest_request(db: Database, before: datetime, through_seq: int) -> datetime | None:
    oldest: datetime | None = db.value(
        f"SELECT min(timestamp) FROM request_log WHERE timestamp < ? AND seq <= ? AND {_UNSAMPLED}",
        [before, through_seq],
    )
    return oldest


def choose_requests(db: Database, before: datetime, through_seq: int, small: bool) -> pa.Table:
    """The `seq` of the next ones to go. With `small`, no more than fit in memory whole."""
    where = f"WHERE timestamp < ? AND seq <= ? AND {_UNSAMPLED}"
    first = f"SELECT seq FROM request_log {where} ORDER BY seq LIMIT {BATCH_ROWS}"
    chosen = db.arrow(first, [before, through_seq])
    if not (small and len(chosen)):
        return chosen
    return db.arrow(
        f"""
        SELECT seq FROM (
            SELECT seq, strlen(concat(query, answer, extra))
                + {_BYTES_A_RESULT} * len(retrieved_doc_ids)
                + {_BYTES_A_TEXT} * coalesce(len(text_hashes), 0) AS size
            FROM request_log WHERE {_CHOSEN}
        )
        QUALIFY sum(size) OVER (ORDER BY seq) - size < {_STEP_BYTES}
        """,
        _span(chosen),
        chosen=chosen,
    )


def read_requests(db: Database, chosen: pa.Table) -> pa.Table:
    """As log records. Each distinct passage text is held once, however many requests have it."""
    table = db.arrow(
        f"""
        SELECT {", ".join(_ARCHIVED)}, extra
        FROM requests WHERE {_CHOSEN} ORDER BY seq
        """,
        _span(chosen),
        chosen=chosen,
    )
    hashes = table["text_hashes"].combine_chunks()
    wanted = pa.table({"text_hash": pc.unique(hashes.values)})
    known = db.arrow("FROM passage_texts SEMI JOIN wanted USING (text_hash)", wanted=wanted)
    texts = pa.DictionaryArray.from_arrays(
        pc.index_in(hashes.values, known["text_hash"]), known["text"].combine_chunks()
    )
    lists = pa.ListArray.from_arrays(hashes.offsets, texts, mask=hashes.is_null())
    return table.set_column(_ARCHIVED.index("text_hashes"), "retrieved_texts", lists)


def delete_requests(db: Database, chosen: pa.Table) -> None:
    sql = f"DELETE FROM request_log WHERE {_CHOSEN} AND {_UNSAMPLED}"
    db.execute(sql, _span(chosen), chosen=chosen)


def expired_rejects(db: Database, before: datetime) -> pa.Table:
    chosen = db.arrow(
        f"""
        SELECT id FROM (
            SELECT id, received_at, coalesce(octet_length(payload), 0) AS size
            FROM rejects WHERE received_at < ? ORDER BY received_at, id LIMIT {BATCH_ROWS}
        )
        QUALIFY sum(size) OVER (ORDER BY received_at, id) - size < {_STEP_BYTES // 4}
        """,
        [before],
    )
    return db.arrow(
        """
        SELECT id::VARCHAR AS id, received_at, source, origin, reason, payload FROM rejects
        WHERE id IN (SELECT id::UUID FROM chosen) ORDER BY received_at, id
        """,
        chosen=chosen,
    )


def delete_rejects(db: Database, expired: pa.Table) -> None:
    sql = "DELETE FROM rejects WHERE id IN (SELECT id::UUID FROM expired)"
    db.execute(sql, expired=expired.select(["id"]))


def delete_feedback(db: Database, before: datetime) -> int:
    """Old thumbs whose request is gone. The newest stays, since the next is numbered from it."""
    expired = db.arrow(
        """
        SELECT seq FROM late_feedback ANTI JOIN request_log USING (request_id)
        WHERE received_at < ? AND seq < (SELECT max(seq) FROM late_feedback)
        """,
        [before],
    )
    if len(expired):
        db.execute("DELETE FROM late_feedback WHERE seq IN (FROM expired)", expired=expired)
    return len(expired)


def superseded_texts(db: Database) -> pa.Table:
    """The hashes of texts that only a request could still need."""
    return db.arrow(
        f"""
        SELECT text_hash FROM passage_texts ANTI JOIN ({_TEXTS_KEPT_FOR_GOOD}) USING (text_hash)
        """
    )


def unused_by(db: Database, texts: pa.Table, seqs: range) -> pa.Table:
    """Those of the texts that none of these requests has."""
    used = db.arrow(
        "SELECT DISTINCT unnest(text_hashes) AS hash FROM request_log WHERE seq >= ? AND seq < ?",
        [seqs.start, seqs.stop],
    )
    return texts.filter(pc.invert(pc.is_in(texts["text_hash"], used["hash"])))


def delete_texts(db: Database, unused: pa.Table, checked_through: int) -> int:
    """Spares any that came back into use while the requests were being searched."""
    with db.transaction():
        return len(
            db.column(
                f"""
                DELETE FROM passage_texts WHERE text_hash IN (
                    FROM unused ANTI JOIN (
                        {_TEXTS_KEPT_FOR_GOOD}
                        UNION ALL SELECT unnest(text_hashes) FROM request_log WHERE seq > ?
                    ) USING (text_hash)
                ) RETURNING text_hash
                """,
                [checked_through],
                unused=unused,
            )
        )


def stored_seqs(db: Database, through_seq: int) -> list[range]:
    """Stretches of `seq` that together hold every stored request up to `through_seq`."""
    starts = db.column(
        f"SELECT DISTINCT seq // {BATCH_ROWS} * {BATCH_ROWS} FROM request_log WHERE seq <= ?",
        [through_seq],
    )
    return [range(start, start + BATCH_ROWS) for start in sorted(starts, reverse=True)]


def _span(chosen: pa.Table) -> dict[str, int]:
    """Bounds that let DuckDB skip the other row groups."""
    span: dict[str, int] = pc.min_max(chosen["seq"]).as_py()
    return span
