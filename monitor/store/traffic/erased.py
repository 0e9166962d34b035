"""Knows erased data again, so that sending it a second time does not bring it back."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from monitor.store import Between
from monitor.store.database import Database, Row
from monitor.store.state import erasures
from monitor.store.traffic import spans
from monitor.store.traffic.expressions import numbered
from monitor.store.traffic.spans import Span
from monitor.store.traffic.subject_search import COLUMNS, SubjectSearch, digest_of
from monitor.subjects import Mentions

# A trace that was under way at an erasure may go on for this long.
_LONGEST_TRACE = timedelta(hours=1)
_KEYS = ["pipeline", "timestamp", "id_hash", "place"]
_ERASED_BETWEEN = "FROM erased_requests WHERE timestamp BETWEEN $min AND $max"
ORPHANED_THUMBS = f"""
    FROM (FROM {{}} WHERE {digest_of("request_id")} IN (SELECT id_digest FROM erased_requests)) f
    ANTI JOIN request_log r
        ON r.request_id = f.request_id AND r.pipeline = coalesce(f.pipeline, r.pipeline)
"""
"""The thumbs of a table that name an erased request, and no other that has the same id."""


@dataclass(frozen=True)
class _Erased:
    through: datetime
    """The time of the last erasure."""
    ahead: pa.ChunkedArray
    """The times of erased requests that are later still, as from a clock that is wrong."""
    search: SubjectSearch
    mentions: Mentions


def among_requests(db: Database, requests: pa.Table) -> dict[int, str]:
    """By row, the erasure of each incoming request that has one."""
    erased = _erased(db)
    if not (erased and len(requests)):
        return {}
    # Without a time of its own a request looks new, however often it has been sent.
    undated = pc.and_not(
        pc.equal(requests["timestamp"], requests["received_at"]), requests["timed"]
    )
    suspect = pc.or_(undated, pc.less_equal(requests["timestamp"], erased.through))
    if len(erased.ahead):
        suspect = pc.or_(suspect, pc.is_in(requests["timestamp"], erased.ahead))
    if not pc.any(suspect).as_py():
        return {}
    rows = numbered(requests.select(list({*_KEYS, *COLUMNS})))
    rows = rows.append_column("undated", undated).filter(suspect)
    if pc.any(undated).as_py():
        known = db.arrow(
            """
            SELECT row, erasure, e.timestamp = k.timestamp AS same
            FROM keys k JOIN erased_requests e USING (id_hash, pipeline)
            UNION ALL SELECT row, erasure, true FROM keys JOIN erased_requests USING (place)
            """,
            keys=rows.select(["row", *_KEYS]),
        )
    else:
        span = pc.min_max(rows["timestamp"]).as_py()
        with db.narrowed("erased_requests", timestamp=Between(span["min"], span["max"])):
            known = db.arrow(
                f"""
                SELECT row, erasure, true AS same
                FROM keys JOIN ({_ERASED_BETWEEN}) USING (id_hash, pipeline, timestamp)
                """,
                span,
                keys=rows.select(["row", *_KEYS]),
            )
    same = known.filter(known["same"])
    found = dict(zip(same["row"].to_pylist(), same["erasure"].to_pylist(), strict=True))
    sent_before = pc.and_(rows["undated"], pc.is_in(rows["row"], known["row"]))
    rows = rows.append_column("sent_before", sent_before)
    rows = rows.filter(pc.or_(sent_before, pc.less_equal(rows["timestamp"], erased.through)))
    if len(rows):
        dated = "if(sent_before, '-infinity', timestamp)"
        query = f"SELECT *, row AS key, {dated} AS dated FROM incoming"
        found |= _by_key(erased.search.among(db, query, incoming=rows))
    return found


def may_hold_spans(db: Database, arrived: Iterable[Span]) -> bool:
    erased = _erased(db)
    if not erased:
        return False
    last_ns = (erased.through + _LONGEST_TRACE).timestamp() * 1e9
    return any(span.start_ns <= last_ns for span in arrived)


def among_traces(db: Database, arrived: Sequence[Span]) -> dict[int, str | None]:
    """By key, the erased traces, each with its erasure if these spans name its subject."""
    erased = _erased(db)
    if not erased:
        return {}
    table = spans.as_table(arrived, erased.through, {})
    named = erased.search.among(db, spans.as_requests("incoming"), incoming=table)
    known = known_keys(db, table["trace_key"].unique().to_pylist())
    return {**dict.fromkeys(known), **_by_key(named)}


def among_thumbs(db: Database, thumbs: pa.Table) -> list[int]:
    """The rows of the incoming thumbs whose request was erased."""
    if not (len(thumbs) and _erased(db) and known_ids(db, thumbs["request_id"].to_pylist())):
        return []
    return db.column(f"SELECT row {ORPHANED_THUMBS.format('thumbs')}", thumbs=numbered(thumbs))


def among_rejects(db: Database, rejects: pa.Table) -> list[int]:
    """The rows of the incoming rejects that are covered."""
    if not (len(rejects) and (erased := _erased(db))):
        return []
    rows = rejects.select(["source", "payload", "place", "source_time"]).to_pylist()
    keys = list(map(reject_keys, rows))
    known = known_keys(db, set().union(*keys))

    def may_be_older(row: Row) -> bool:
        sent_at = row["source_time"]
        return bool(sent_at <= erased.through if sent_at else row["source"] == "file")

    return [
        number
        for number, (row, own) in enumerate(zip(rows, keys, strict=True))
        if own & known or (may_be_older(row) and erased.mentions.in_payload(row["payload"]))
    ]


def add_requests(db: Database, requests: pa.Table) -> None:
    """Each has a column that names its `erasure`."""
    with db.transaction():
        db.execute(
            f"""
            INSERT INTO erased_requests BY NAME
            SELECT erasure, {", ".join(_KEYS)}, {digest_of("request_id")} AS id_digest
            FROM covered ANTI JOIN ({_ERASED_BETWEEN}) USING (id_hash, pipeline, timestamp)
            """,
            pc.min_max(requests["timestamp"]).as_py(),
            covered=requests.select(["erasure", "request_id", *_KEYS]),
        )
        db.invalidate(erasures.CACHED)


def add_keys(db: Database, keys: Collection[int]) -> None:
    if keys:
        db.insert("erased_keys", _key_table(set(keys) - known_keys(db, keys)))


def known_keys(db: Database, keys: Collection[int]) -> set[int]:
    wanted = _key_table(keys)
    with db.narrowed("erased_keys", key=wanted["key"]):
        return set(db.column("FROM keys SEMI JOIN erased_keys USING (key)", keys=wanted))


def known_ids(db: Database, request_ids: Collection[str]) -> set[str]:
    """Those of these ids that an erased request had."""
    sql = f"FROM ids WHERE {digest_of('id')} IN (SELECT id_digest FROM erased_requests)"
    return set(db.column(sql, ids=pa.table({"id": pa.array(request_ids, pa.string())})))


def reject_keys(reject: Row) -> set[int]:
    keys = {reject.get("place"), reject["payload"] and xxh3_64_intdigest(reject["payload"])}
    return set(filter(None, keys))


def _erased(db: Database) -> _Erased | None:
    def read() -> _Erased | None:
        if not (every := erasures.every(db)):
            return None
        last = every[-1].erased_at
        ahead = db.arrow(
            "SELECT DISTINCT timestamp FROM erased_requests WHERE timestamp > ?", [last]
        )
        mentions = Mentions(one.terms for one in every)
        return _Erased(last, ahead["timestamp"], SubjectSearch(every), mentions)

    return db.cached(erasures.CACHED, read)


def _by_key(found: pa.Table) -> dict[int, str]:
    return dict(zip(found["key"].to_pylist(), found["erasure"].to_pylist(), strict=True))


def _key_table(keys: Collection[int]) -> pa.Table:
    return pa.table({"key": pa.array(list(keys), pa.uint64())})
