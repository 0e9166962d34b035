"""Changes stored requests after a late span, and keeps their rollups exact."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from monitor.store import padding
from monitor.store.database import Database, Row
from monitor.store.traffic import rollups

_REVISABLE = (
    *("request_id", "answer", "reranked_doc_ids", "generation_latency_ms", "total_latency_ms"),
    *("embedding_model", "llm_model", "tags"),
)
_SAME = """
    r.id_hash = c.id_hash AND r.timestamp = c.timestamp AND r.timestamp BETWEEN $min AND $max
"""
_DELETE = f"DELETE FROM request_log_padded r USING c WHERE {_SAME}"


def revise(db: Database, requests: pa.Table) -> None:
    """Each stored request with the `id_hash` and `timestamp` of one of these takes its values."""
    if not len(requests):
        return
    values = ", ".join(f"c.{column} AS {column}" for column in _REVISABLE)
    # The question is given only for a retriever whose own span has none.
    values += ", if(c.query = '', r.query, c.query) AS query"
    # A late span may name the user. What the retriever's span put in `extra` stays.
    patched = "json_merge_patch(coalesce(r.extra, '{}'), coalesce(c.extra, '{}'))"
    values += f", nullif({patched}::VARCHAR, '{{}}') AS extra"
    with _rolled_up_again(db, requests) as span:
        # Written anew, as an update of a list would be, but with padding for their new width.
        merged = f"SELECT r.* REPLACE ({values}) FROM request_log r JOIN c ON {_SAME}"
        revised = db.arrow(merged, span, c=requests)
        db.execute(_DELETE, span, c=requests)
        padding.insert(db, "request_log", revised)


def remove(db: Database, requests: pa.Table) -> None:
    if not len(requests):
        return
    with db.transaction():
        last = rollups.progress(db)[1]
        found = f"SELECT max(seq) FROM request_log r SEMI JOIN c ON {_SAME}"
        # Past the rollup's mark, a `seq` is never given out again.
        if db.value(found, _span(requests), c=requests) == last:
            rollups.roll_up(db)
        with _rolled_up_again(db, requests) as span:
            db.execute(_DELETE, span, c=requests)


@contextmanager
def _rolled_up_again(db: Database, requests: pa.Table) -> Iterator[dict[str, object]]:
    """Redoes, after the block, the few rollup rows that count these requests."""
    span = _span(requests)
    with db.transaction():
        stretches = db.rows(
            f"""
            WITH changed AS (
                SELECT seq, {rollups.QUARTER_START} AS quarter
                FROM request_log r SEMI JOIN c ON {_SAME}
            ),
            roll_ups AS (
                SELECT through_seq, lag(through_seq, 1, 0) OVER (ORDER BY through_seq) AS after_seq
                FROM traffic_rollups GROUP BY through_seq
            )
            SELECT after_seq, through_seq, min(quarter) AS start,
                max(quarter) + to_microseconds({rollups.QUARTER}) AS stop
            FROM changed JOIN roll_ups ON seq > after_seq AND seq <= through_seq GROUP BY ALL
            """,
            span,
            c=requests,
        )
        yield span
        for stretch in stretches:
            _redo(db, stretch)


def _redo(db: Database, stretch: Row) -> None:
    """Not where requests were erased, whose counts would be lost."""
    erased = "SELECT 1 FROM erased_requests WHERE timestamp >= ? AND timestamp < ? LIMIT 1"
    if db.value(erased, [stretch["start"], stretch["stop"]]):
        return
    db.execute(
        "DELETE FROM traffic_rollups WHERE through_seq = ? AND quarter >= ? AND quarter < ?",
        [stretch["through_seq"], stretch["start"], stretch["stop"]],
    )
    rollups.add(db, stretch, "timestamp >= $start AND timestamp < $stop")


def _span(requests: pa.Table) -> dict[str, object]:
    """The first and last time, which let DuckDB skip the rest of the table."""
    return dict(pc.min_max(requests["timestamp"]).as_py())
