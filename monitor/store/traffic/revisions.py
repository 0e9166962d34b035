"""Changes stored requests after a late span, and keeps their rollups exact."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json, to_json

from monitor.store import padding
from monitor.store.database import Database, Row
from monitor.store.traffic import rollups
from monitor.store.traffic.key_lists import key_list

_REVISABLE = (
    *("request_id", "answer", "reranked_doc_ids", "generation_latency_ms", "total_latency_ms"),
    *("embedding_model", "llm_model", "tags"),
)
_WHEN = "timestamp BETWEEN $min AND $max"


def revise(db: Database, requests: pa.Table) -> None:
    """Each stored request with the `id_hash` and `timestamp` of one of these takes its values."""
    with db.transaction():
        stored, given = _stored(db, requests, f"* EXCLUDE ({', '.join(_REVISABLE)})")
        if not len(stored):
            return
        columns = {name: stored[name] for name in stored.column_names}
        columns |= {name: given[name] for name in _REVISABLE}
        # The question is given only for a retriever whose own span has none.
        columns["query"] = pc.if_else(pc.equal(given["query"], ""), stored["query"], given["query"])
        extras = map(_patched, stored["extra"].to_pylist(), given["extra"].to_pylist())
        columns["extra"] = pa.array(extras, pa.string())
        # Written anew, as an update of a list would be, but with padding for their new width.
        _delete(db, stored)
        padding.insert(db, "request_log", pa.table(columns))
        _roll_up_again(db, stored)


def remove(db: Database, requests: pa.Table) -> None:
    with db.transaction():
        stored, _ = _stored(db, requests, "seq, id_hash, timestamp")
        if not len(stored):
            return
        # Past the rollup's mark, a `seq` is never given out again.
        if pc.max(stored["seq"]).as_py() == rollups.progress(db)[1]:
            rollups.roll_up(db)
        _delete(db, stored)
        _roll_up_again(db, stored)


def _stored(db: Database, requests: pa.Table, columns: str) -> tuple[pa.Table, pa.Table]:
    """The stored requests that these name, and beside each the one that names it."""
    if not len(requests):
        return requests, requests
    rows = {key: row for row, key in enumerate(_keys(requests))}
    listed, tables = key_list(requests["id_hash"].to_pylist())
    sql = f"SELECT {columns} FROM request_log WHERE {_WHEN} AND id_hash IN {listed}"
    stored = db.arrow(sql, _span(requests), **tables)
    naming = pa.array(map(rows.get, _keys(stored)), pa.int64())
    if naming.null_count:
        stored = stored.filter(naming.is_valid())
    return stored, requests.take(naming.drop_null())


def _keys(requests: pa.Table) -> Iterator[tuple[int, int]]:
    times = requests["timestamp"].cast(pa.int64())
    return zip(requests["id_hash"].to_pylist(), times.to_pylist(), strict=True)


def _patched(extra: str | None, patch: str | None) -> str | bytes | None:
    """A late span may name the user, and a null takes a field away. The others stay."""
    if not patch:
        return extra
    changes = from_json(patch)
    fields = from_json(extra or "{}") | changes
    kept = {name: value for name, value in fields.items() if changes.get(name, name) is not None}
    return to_json(kept) if kept else None


def _delete(db: Database, stored: pa.Table) -> None:
    listed, tables = key_list(stored["seq"].to_pylist())
    sql = f"DELETE FROM request_log_padded WHERE {_WHEN} AND seq IN {listed}"
    db.execute(sql, _span(stored), **tables)


def _roll_up_again(db: Database, stored: pa.Table) -> None:
    """Redoes the few rollup rows that count these requests."""
    if pc.min(stored["seq"]).as_py() > db.value("SELECT through_seq FROM rollup_mark"):
        return
    stretches = db.rows(
        f"""
        WITH roll_ups AS (
            SELECT through_seq, lag(through_seq, 1, 0) OVER (ORDER BY through_seq) AS after_seq
            FROM traffic_rollups GROUP BY through_seq
        )
        SELECT after_seq, through_seq, min(quarter) AS start,
            max(quarter) + to_microseconds({rollups.QUARTER}) AS stop
        FROM (SELECT seq, {rollups.QUARTER_START} AS quarter FROM changed)
        JOIN roll_ups ON seq > after_seq AND seq <= through_seq GROUP BY ALL
        """,
        changed=stored.select(["seq", "timestamp"]),
    )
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
