"""One stored request in full."""

import json
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal

from monitor.errors import NotFound
from monitor.judge.request_grade import RequestGrade, request_grade
from monitor.passages.matching import final_list
from monitor.passages.passage import Passage
from monitor.quality.labels import settle
from monitor.store.database import Row
from monitor.store.state import review_labels
from monitor.store.traffic import browsing, passages
from monitor.workspace import Workspace

_LISTS = (
    "retrieved_doc_ids",
    "retrieval_scores",
    "text_hashes",
    "retrieved_sources",
    "reranked_doc_ids",
)


@dataclass(frozen=True)
class RetrievedPassage:
    doc_id: str | None
    rank: int | None
    """As retrieved. None for a passage that only the reranker's list holds."""
    score: float | None
    text: str | None
    text_is_logged: bool
    """Otherwise `text` is the newest that is known for the id."""
    source: str | None
    relevant: bool
    """Whether reviewers marked it so."""


@dataclass(frozen=True)
class RequestLabel:
    reviewer: str
    relevant: list[str]
    missing: list[str]
    unanswerable: bool
    notes: str


@dataclass(frozen=True)
class StoredRecord:
    seq: int
    request_id: str
    timestamp: datetime
    received_at: datetime
    pipeline: str
    query: str
    original_query: str | None
    answer: str | None
    retrieved_doc_ids: list[str | None]
    retrieval_scores: list[float | None] | None
    reranked_doc_ids: list[str | None] | None
    retrieval_latency_ms: float | None
    generation_latency_ms: float | None
    total_latency_ms: float | None
    embedding_model: str | None
    llm_model: str | None
    user_id: str | None
    session_id: str | None
    tags: dict[str, str] | None
    feedback: Literal["up", "down"] | None
    answer_scores: dict[str, float] | None


@dataclass(frozen=True)
class RequestDetail(StoredRecord):
    extra: dict[str, Any] | None
    passages: list[RetrievedPassage]
    """The final list."""
    dropped: list[RetrievedPassage]
    """Those that the reranker left out."""
    labels: list[RequestLabel]
    grade: RequestGrade | None


def read_request(ws: Workspace, seq: int, most_results: int | None = None) -> RequestDetail:
    row = browsing.request(ws.db, seq)
    if row is None:
        raise NotFound(f"There is no request {seq}. Retention may have removed it.")
    labels = review_labels.labels_of(ws.db, [seq]).get(seq, [])
    settled = settle(labels)
    final, dropped = _results(ws, row, settled.relevant if settled else frozenset(), most_results)
    return RequestDetail(
        **{field.name: row[field.name] for field in fields(StoredRecord)},
        extra=json.loads(row["extra"] or "null"),
        passages=final,
        dropped=dropped,
        labels=[
            RequestLabel(
                one.reviewer, sorted(one.relevant), sorted(one.missing), one.unanswerable, one.notes
            )
            for one in labels
            if one.reviewed
        ],
        grade=request_grade(ws, row),
    )


def _results(
    ws: Workspace, row: Row, relevant: frozenset[str], most: int | None
) -> tuple[list[RetrievedPassage], list[RetrievedPassage]]:
    ids, scores, hashes, sources, reranked = ((row[name] or [])[:most] for name in _LISTS)
    logged = passages.texts_by_hash(ws.db, hashes)
    known = passages.current(ws.db, [*ids, *reranked], row["pipeline"])
    retrieved = passages.logged_passages(ids, hashes, sources)
    ranks = {id(passage): rank for rank, passage in enumerate(retrieved, 1)}

    def shown(passage: Passage) -> RetrievedPassage:
        rank, newest = ranks.get(id(passage)), known.get(passage.id, passage)
        text = logged.get(passage.text_hash or 0)
        return RetrievedPassage(
            doc_id=passage.id or None,
            rank=rank,
            score=scores[rank - 1] if rank and scores else None,
            text=text or newest.text,
            text_is_logged=bool(text),
            source=passage.source or newest.source,
            relevant=passage.id in relevant,
        )

    final = [passage for _, passage in final_list(retrieved, reranked)]
    kept = {passage.id for passage in final}
    return list(map(shown, final)), [shown(one) for one in retrieved if one.id not in kept]
