"""Empties sampled requests and their labels and grades, and keeps what the week's figures need."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count

import pyarrow as pa

from monitor.passages.passage import Passage
from monitor.quality.labels import settle
from monitor.store.database import Database
from monitor.store.state import review_labels, review_queue
from monitor.store.state.review_queue import SampledRequest
from monitor.store.state.reviewed import Reviewed, reviewed_requests
from monitor.store.traffic.subject_search import SubjectSearch
from monitor.subjects import digest
from monitor.text import ERASED

ERASED_PASSAGE = "erased-"
"""Begins the id that stands for a passage which may no longer be named."""

_ID_LISTS = ("relevant", "not_relevant", "missing")


def covered(db: Database, search: SubjectSearch) -> dict[int, str]:
    """By seq, the erasure of each sample that its own copy shows to be covered."""
    copies = """
        SELECT seq AS key, timestamp AS dated, request_id, pipeline, tags, NULL::JSON AS extra,
            retrieved_doc_ids, retrieved_sources
        FROM review_requests
    """
    return among_found(db, search.among(db, copies))


def among_found(db: Database, found: pa.Table) -> dict[int, str]:
    """The same, of the requests that a search has found. Those already erased are left out."""
    sampled = "SELECT seq FROM review_requests WHERE erasure IS NULL"
    rows = db.rows(f"FROM found WHERE key IN ({sampled})", found=found)
    return {row["key"]: row["erasure"] for row in rows}


def blank(db: Database, requests: Sequence[SampledRequest], erasures: Mapping[int, str]) -> None:
    """For requests of one pipeline and week."""
    with db.transaction():
        week = reviewed_requests(db, requests[0].pipeline, requests[0].week, extras=True)
        reviews = {each.request.seq: each for each in week}
        for request in requests:
            _blank(db, request, reviews.get(request.seq), erasures[request.seq])
        db.execute(
            f"""
            UPDATE answer_grades SET error = if(error IS NULL, NULL, $erased),
                claims = [{{'text': $erased, 'support': claim.support}} FOR claim IN claims]
            WHERE {review_queue.seq_among([request.seq for request in requests])}
            """,
            {"erased": ERASED},
        )


class _Numbered(dict[str | None, str | None]):
    def __init__(self) -> None:
        super().__init__({None: None})
        self._numbers = count(1)

    def __missing__(self, name: str) -> str:
        self[name] = numbered = f"{ERASED_PASSAGE}{next(self._numbers)}"
        return numbered


def _blank(db: Database, request: SampledRequest, review: Reviewed | None, erasure: str) -> None:
    """Recall needs only which result was which, so each passage keeps a number for its id."""
    ids, sources = _Numbered(), _Numbered()
    final = review.final_doc_ids if review else request.final_doc_ids
    db.execute(
        """
        UPDATE review_requests_padded SET erasure = $erasure, request_id = $erased, query = $erased,
            answer = if(seq IN (SELECT seq FROM answer_grades), '', NULL),
            retrieved_doc_ids = $retrieved, reranked_doc_ids = $reranked,
            retrieved_sources = $sources, text_hashes = NULL, tags = NULL
        WHERE seq = $seq
        """,
        {
            "erasure": erasure,
            "erased": ERASED,
            "seq": request.seq,
            "retrieved": [ids[doc] for doc in request.retrieved_doc_ids],
            "reranked": [ids[doc] for doc in final] if request.reranked_doc_ids else None,
            "sources": request.retrieved_sources
            and [sources[s] for s in request.retrieved_sources],
        },
    )
    sql = f"SELECT id, {', '.join(_ID_LISTS)} FROM review_labels WHERE seq = ?"
    labels = db.rows(sql, [request.seq])
    # Without their texts, passages that were named under other ids could not be placed again.
    if review and (settled := settle(review.labels)) and settled.relevant != review.relevant:
        stored = review_labels.stored_labels(db, [request.seq])[request.seq]
        counted = {one.id for one in stored if one.label.reviewed}
        for label in labels:
            if label["id"] in counted:
                label.update(relevant=sorted(review.relevant), missing=[])
    for label in labels:
        db.execute(
            """
            UPDATE review_labels SET relevant = ?, not_relevant = ?, missing = ?, notes = '',
                text_hashes = MAP {}
            WHERE id = ?
            """,
            [*([ids[doc] for doc in label[name]] for name in _ID_LISTS), label["id"]],
        )


def unname_missing(db: Database, passages: pa.Table) -> None:
    """Where the label of another request names one of these, it still counts as missed."""
    gone = {(row["pipeline"], row["doc_id"]) for row in passages.to_pylist()}
    rows = db.rows(
        """
        SELECT id, missing, pipeline FROM review_labels
        JOIN (SELECT seq, pipeline FROM review_requests) USING (seq) WHERE len(missing) > 0
        """
    )
    for row in rows:
        if named := [doc for doc in row["missing"] if {(row["pipeline"], doc), (None, doc)} & gone]:
            missing = [f"{ERASED_PASSAGE}{digest(d)}" if d in named else d for d in row["missing"]]
            db.execute(
                """
                UPDATE review_labels SET missing = ?, text_hashes = map_from_entries(
                    [one FOR one IN map_entries(text_hashes) IF NOT list_contains(?, one.key)]
                ) WHERE id = ?
                """,
                [missing, named, row["id"]],
            )


def among(db: Database, seqs: Sequence[int]) -> dict[int, str]:
    """By seq, the erasure of each that has one."""
    where = f"erasure IS NOT NULL AND {review_queue.seq_among(seqs)}"
    rows = db.rows(f"SELECT seq, erasure FROM review_requests WHERE {where}")
    return {row["seq"]: row["erasure"] for row in rows}


def sheet_keys(db: Database, erasures: Iterable[str]) -> set[str]:
    sql = "SELECT sheet_key FROM review_requests WHERE list_contains(?, erasure)"
    return set(db.column(sql, [list(erasures)]))


def is_unnamed(passage: Passage) -> bool:
    return passage.id.startswith(ERASED_PASSAGE) and passage.text_hash is None
