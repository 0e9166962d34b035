"""Weeks of traffic, and a simulated reviewer who fills in sheets."""

import csv
import io
from datetime import UTC, datetime, timedelta

from monitor.insights.extra_review import add_to_queue, copies_to_queue
from monitor.review.export import export_queue
from monitor.review.importing import import_labels
from monitor.review.sampling import draw_sample
from monitor.weeks import Week
from tests.support.workspace import store

WEEK = Week.parse("2026-W10")
NOW = datetime(2026, 9, 7, 9, tzinfo=UTC)
DOCS = [f"d{rank}" for rank in range(1, 9)]


def week_of_requests(week=WEEK, count=200, **fields):
    """Each retrieves d1 to d8, in that order."""
    return [
        {
            "request_id": f"{week}-{n}",
            "timestamp": (week.start(UTC) + timedelta(days=7) * n / count).isoformat(),
            "query": f"question {n} of {week}",
            "retrieved_doc_ids": DOCS,
            "retrieval_scores": [(n + 1) / count * (1 - rank / 20) for rank in range(len(DOCS))],
        }
        | fields
        for n in range(count)
    ]


def queue(ws, records=None, week=WEEK, pipeline="default"):
    store(ws, records or week_of_requests(week, pipeline=pipeline))
    draw_sample(ws, pipeline, week, NOW)


def sheet_rows(ws, week=WEEK, pipeline="default", remaining=False):
    data = export_queue(ws, pipeline, week, "csv", remaining=remaining).data
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def send(ws, rows, **options):
    """Imports rows, or a file's text or bytes."""
    data = as_csv(rows) if isinstance(rows, list) else rows
    data = data.encode() if isinstance(data, str) else data
    return import_labels(ws, data, "sheet.csv", NOW, **options)


def filled(rows, misses, yes="1", no="0"):
    """The first `misses` requests have no relevant passage, and for the others it is d1."""
    missed = list(dict.fromkeys(row["request_id"] for row in rows))[:misses]
    return [
        row | {"relevant": yes if row["doc_id"] == "d1" and row["request_id"] not in missed else no}
        for row in rows
    ]


def review_week(ws, week, misses, pipeline="default"):
    """Draws and labels a week, and returns its result."""
    queue(ws, week=week, pipeline=pipeline)
    return send(ws, filled(sheet_rows(ws, week, pipeline), misses)).weeks[0]


def queue_for_review(ws, pipeline, seqs, now):
    return add_to_queue(ws, pipeline, copies_to_queue(ws, pipeline, seqs), now)
