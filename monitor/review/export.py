"""A week's queue as a sheet with a row for each passage."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from xxhash import xxh32_hexdigest

from monitor.config.settings import Settings
from monitor.review.cards import Card, ShownPassage, queue_entries, review_cards
from monitor.review.queues import queued_requests
from monitor.store.state import review_labels
from monitor.tabular.writer import write_csv
from monitor.text import start_of
from monitor.weeks import Week
from monitor.workspace import Workspace

Form = Literal["xlsx", "csv", "jsonl"]
SheetRow = dict[str, str]

COLUMNS = [
    *("request_id", "query", "original_query", "doc_id", "title", "source", "passage"),
    *("relevant", "earlier_label", "missing_doc_ids", "unanswerable", "notes", "reviewer"),
    *("link", "reviewed_by", "session_id", "pipeline", "week", "labels_seen", "row_key"),
]
_LEFT_OUT_WHEN_EMPTY = {
    *("original_query", "session_id", "earlier_label", "title", "source", "link"),
    *("reviewed_by", "labels_seen"),
}
# About what a spreadsheet's cell holds. Longer ones would make a sheet too large to import.
_LONGEST_TEXT = 32_000
NOTHING_FOUND = "(Nothing was found. Choose no, or mark the question as unanswerable.)"
NO_TEXT = "(The text of this passage is not known.)"


@dataclass(frozen=True)
class Export:
    name: str
    data: bytes
    requests: int
    without_text: int
    """Passages that have neither a text nor a link."""


def export_queue(
    ws: Workspace, pipeline: str, week: Week, form: Form = "xlsx", *, remaining: bool = False
) -> Export:
    """Marks are left blank, so a second reviewer is not led by the first."""
    reviewers = {entry.seq: entry.reviewers for entry in queue_entries(ws, pipeline, week)}
    requests = [
        r for r in queued_requests(ws, pipeline, week) if not (remaining and reviewers[r.seq])
    ]
    # What is left to do comes first.
    requests.sort(key=lambda request: bool(reviewers[request.seq]))
    # By this an import tells the labels that the sheet may replace from those made after it.
    stored = review_labels.stored_labels(ws.db, [request.seq for request in requests])
    seen = {seq: f"v{own[-1].id}" for seq, own in stored.items()}
    rows = [
        row
        | {"reviewed_by": ", ".join(reviewers[card.request.seq])}
        | {"labels_seen": seen.get(card.request.seq, "")}
        for card in review_cards(ws, requests, reviewer="")
        for row in _rows(card)
    ]
    columns = [c for c in COLUMNS if c not in _LEFT_OUT_WHEN_EMPTY or any(row[c] for row in rows)]
    without_text = sum(row["passage"] == NO_TEXT for row in rows)
    return Export(
        file_name(pipeline, week, form), encode(columns, rows, form), len(requests), without_text
    )


def sheet_folder(settings: Settings) -> Path | None:
    """Where the daemon leaves each week's workbook. Nobody could find one in a replica's folder."""
    own = None if settings.store.is_shared else settings.data_dir / "exports"
    return settings.review.export_dir or own


def file_name(pipeline: str, week: Week, form: Form) -> str:
    name = re.sub(r"[^a-z0-9_-]+", "-", pipeline.lower())[:60]
    if name != pipeline:
        name += "-" + xxh32_hexdigest(pipeline.encode())
    return f"review-{name}-{week}.{form}"


def _rows(card: Card) -> list[SheetRow]:
    request = card.request
    shared = dict.fromkeys(COLUMNS, "") | {
        "request_id": request.request_id,
        "query": start_of(request.query, _LONGEST_TEXT),
        "pipeline": request.pipeline,
        "week": str(request.week),
    }
    if card.turn and card.turn.original_query:
        shared["original_query"] = card.turn.original_query
        shared["session_id"] = start_of(card.turn.session_id or "", _LONGEST_TEXT)
    rows = [
        shared
        | {
            "doc_id": passage.doc_id,
            "passage": start_of(passage.text or passage.link or NO_TEXT, _LONGEST_TEXT),
            "title": passage.title or "",
            "source": passage.source or "",
            "link": passage.link or "",
            "earlier_label": {True: "yes", False: "no", None: ""}[passage.earlier],
            "row_key": f"{request.sheet_key}-{place}",
        }
        for place, passage in enumerate(
            card.passages or [ShownPassage("", NOTHING_FOUND, None, None, None)]
        )
    ]
    if card.offered and card.offered.unanswerable:
        rows[0]["earlier_label"] = "unanswerable"
    elif card.offered and card.offered.missing:
        missing = "missing: " + ", ".join(sorted(card.offered.missing))
        rows[0]["earlier_label"] = "; ".join(filter(None, [rows[0]["earlier_label"], missing]))
    return rows


def encode(columns: list[str], rows: list[SheetRow], form: Form) -> bytes:
    if form == "csv":
        return write_csv(columns, ([row[column] for column in columns] for row in rows))
    if form == "jsonl":
        lines = (json.dumps({column: row[column] for column in columns}) + "\n" for row in rows)
        return "".join(lines).encode()
    from monitor.review.workbook import write_workbook

    return write_workbook(columns, rows)
