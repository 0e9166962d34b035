"""Finds and deletes a subject's traffic: requests, thumbs, spans, rejects and passages."""

import re
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from monitor.binary_values import is_binary
from monitor.store.database import Database
from monitor.store.state.erasures import Erasure
from monitor.store.traffic import erased, retention, rollups, spans
from monitor.store.traffic.subject_search import COLUMNS, SOURCED_PASSAGES, SubjectSearch, digest_of
from monitor.subjects import PIPELINE, SOURCE

FOUND = "seq BETWEEN $first AND $last AND seq IN (SELECT key FROM found)"
_WHOLE = (SOURCE, PIPELINE)
_TRACE_ID = re.compile(r"[0-9a-f]{32}")
_RETRIEVER = spans.has_role(spans.REQUESTING)


def requests_among(db: Database, search: SubjectSearch, seqs: range) -> pa.Table:
    """As `SubjectSearch.among`, with `seq` for the key. Also those that were erased before."""
    stretch = f"FROM request_log WHERE seq >= {seqs.start} AND seq < {seqs.stop}"
    # A clock that runs ahead must not hide a request.
    dated = "least(timestamp, received_at) AS dated"
    covered = search.among(db, f"SELECT seq AS key, {dated}, {', '.join(COLUMNS)} {stretch}")
    return db.arrow(
        f"""
        SELECT key, min(erasure) AS erasure FROM (
            FROM covered UNION ALL
            SELECT seq, erasure FROM (SELECT seq, id_hash, pipeline, timestamp {stretch})
            JOIN erased_requests USING (id_hash, pipeline, timestamp)
        ) GROUP BY key ORDER BY key
        """,
        covered=covered,
    )


def archived_among(db: Database, search: SubjectSearch, archived: pa.Table) -> list[int]:
    """The numbers of the rows that are covered. Release 0.1.0 archived no sources."""
    numbered = archived.append_column("key", pa.array(range(len(archived)), pa.int64()))
    no_sources = (
        ""
        if "retrieved_sources" in archived.column_names
        else ", NULL::VARCHAR[] AS retrieved_sources"
    )
    rows = f"SELECT *, timestamp AS dated{no_sources} FROM archived"
    return list(search.among(db, rows, archived=numbered)["key"].to_pylist())


def span_of(found: pa.Table) -> dict[str, int]:
    """The parameters of `FOUND`."""
    return {"first": found["key"][0].as_py(), "last": found["key"][-1].as_py()}


def delete_requests(db: Database, found: pa.Table) -> None:
    """Their counts stay in the rollups, and their traces are marked as erased."""
    span = span_of(found)
    with db.transaction():
        rollups.roll_up(db)
        requests = db.arrow(
            f"""
            SELECT erasure, pipeline, timestamp, id_hash, request_id, place, text_hashes
            FROM request_log JOIN found ON seq = key WHERE {FOUND}
            """,
            span,
            found=found,
        )
        erased.add_requests(db, requests)
        texts = pc.list_flatten(requests["text_hashes"]).unique().drop_null()
        erased.add_keys(db, {*_traces_of(db, requests), *texts.to_pylist()})
        for table in ("request_log_padded", "traffic_grades"):
            db.execute(f"DELETE FROM {table} WHERE {FOUND}", span, found=found)


def _traces_of(db: Database, requests: pa.Table) -> set[int]:
    # Spans stored under schema 1 do not name their request, nor does a joiner that came early.
    traces = db.column(
        f"""
        SELECT trace_key FROM spans WHERE request_key IN (SELECT id_hash FROM requests_found)
            OR request_key IS NULL AND {_RETRIEVER}
            AND start_ns // 1000 IN (SELECT epoch_us(timestamp) FROM requests_found)
        """,
        requests_found=requests,
    )
    # Its spans may be long gone, but a request is usually named after its trace.
    ids = map(_TRACE_ID.match, requests["request_id"].to_pylist())
    return {*traces, *(trace_key(one[0]) for one in ids if one)}


def ids_among(db: Database, request_ids: Collection[str], found: pa.Table) -> set[str]:
    """Those of these ids that belong to the stored requests which a search has found."""
    sql = """
        SELECT request_id FROM request_log
        WHERE seq IN (SELECT key FROM found) AND request_id IN (FROM ids)
    """
    return set(db.column(sql, found=found, ids=pa.table({"id": list(request_ids)})))


def trace_key(trace_id: str) -> int:
    return xxh3_64_intdigest(bytes.fromhex(trace_id))


def traces_naming(db: Database, search: SubjectSearch) -> list[int]:
    return list(search.among(db, spans.as_requests("spans"))["key"].to_pylist())


def delete_spans(db: Database) -> None:
    db.execute("DELETE FROM spans_padded WHERE trace_key IN (FROM erased_keys)")


def delete_thumbs(db: Database, search: SubjectSearch) -> None:
    """Those of erased requests, and those that are covered though their request is not stored."""
    unmatched = search.among(
        db,
        """
        SELECT seq AS key, received_at AS dated, request_id, pipeline, NULL::JSON AS extra,
            NULL::MAP(VARCHAR, VARCHAR) AS tags, NULL::VARCHAR[] AS retrieved_doc_ids,
            NULL::VARCHAR[] AS retrieved_sources
        FROM late_feedback ANTI JOIN request_log USING (request_id)
        """,
    )
    orphaned = erased.ORPHANED_THUMBS.format("late_feedback")
    gone = db.arrow(f"SELECT f.seq {orphaned} UNION ALL SELECT key FROM own", own=unmatched)
    with db.transaction():
        # The newest is only blanked, since the next is numbered from it.
        blanked = "request_id = '', answer_scores = NULL"
        db.execute(f"UPDATE late_feedback SET {blanked} WHERE seq IN (FROM gone)", gone=gone)
        db.execute(
            "DELETE FROM late_feedback"
            " WHERE request_id = '' AND seq < (SELECT max(seq) FROM late_feedback)"
        )


def delete_rejects(db: Database, rejects: pa.Table) -> None:
    """Their totals stay.

    A binary record may have matched by chance. So one from Kafka loses only its bytes, and a
    replay reads it again, when it can be told whose it is.
    """
    rows = rejects.select(["source", "payload"]).to_pylist()
    unsure = [row["source"] == "kafka" and is_binary(row["payload"]) for row in rows]
    emptied, deleted = rejects.select(["id"]).filter(unsure), rejects.filter(pc.invert(unsure))
    keys = map(erased.reject_keys, deleted.select(["place", "payload"]).to_pylist())
    with db.transaction():
        erased.add_keys(db, set().union(*keys))
        retention.delete_rejects(db, deleted)
        with db.narrowed("rejects", id=emptied["id"]):
            db.execute(
                "UPDATE rejects_padded SET payload = '' WHERE id IN (SELECT id::UUID FROM emptied)",
                emptied=emptied,
            )


def passages_of(db: Database, erasures: Collection[Erasure]) -> pa.Table:
    """The `pipeline` and `doc_id` of the passages of whole documents, or of whole pipelines."""
    covered = ["false"]
    for one in erasures:
        fields = {term.field for term in one.terms}
        if fields.issubset(_WHOLE):
            conditions = [f"(NOT imported OR seen_at <= '{one.erased_at.isoformat()}')"]
            for field in fields:
                digests = ", ".join(str(t.digest) for t in one.terms if t.field == field)
                conditions.append(f"{digest_of(field)} IN ({digests})")
            covered.append(" AND ".join(conditions))
    where = " OR ".join(covered)
    return db.arrow(f"SELECT pipeline, doc_id FROM ({SOURCED_PASSAGES}) WHERE {where}")


def delete_passages(db: Database, passages: pa.Table) -> None:
    db.execute(
        """
        DELETE FROM passages p USING gone
        WHERE p.doc_id = gone.doc_id AND p.pipeline IS NOT DISTINCT FROM gone.pipeline
        """,
        gone=passages,
    )
