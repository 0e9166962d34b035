"""Stores a filled-in sheet, all of it or none, and posts what follows from it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

from monitor.quality.labels import Label
from monitor.review.history import WeekResult
from monitor.review.labelling import save_labels
from monitor.review.posting import post_new_verdicts
from monitor.review.sheet import read_sheet
from monitor.store.state import review_labels
from monitor.store.state.review_queue import REPLACED, SampledRequest
from monitor.store.traffic import passages
from monitor.weeks import Week
from monitor.workspace import Workspace


@dataclass(frozen=True)
class Imported:
    requests: int
    changed: int
    reviewers: list[str]
    warnings: list[str]
    weeks: list[WeekResult]


def import_labels(
    ws: Workspace,
    data: bytes,
    name: str,
    now: datetime,
    *,
    reviewer: str | None = None,
    default_reviewer: str = "reviewer",
    pipeline: str | None = None,
    week: Week | None = None,
) -> Imported:
    """Each marked request replaces that reviewer's label. Those left blank keep theirs.

    `reviewer` overrides the names in the sheet, and `default_reviewer` stands in where it has none.
    """
    sheet = read_sheet(ws, data, name, reviewer, default_reviewer, pipeline, week)
    with ws.db.transaction():
        changed = save_labels(ws, _keeping_marks_under_notes(ws, sheet.labels), "file", now)
    queues = {(request.pipeline, request.week) for request, _ in sheet.labels}
    weeks = [
        result
        for each in sorted({each for each, _ in queues})
        for result in post_new_verdicts(
            ws, each, [w for p, w in queues if changed and p == each], now
        ).weeks
        if (result.pipeline, result.week) in queues
    ]
    reviewed = {request.seq for request, label in sheet.labels if label.reviewed}
    reviewers = sorted({label.reviewer for _, label in sheet.labels})
    warnings = sheet.warnings + _unknown_passages(ws, sheet.labels)
    if replaced := {request.seq for request, _ in sheet.labels if request.batch == REPLACED}:
        warnings.append(
            f"{len(replaced)} requests are from a sample drawn before its week was over, and since "
            "replaced. Their labels are kept, but do not count. Export the queue again."
        )
    if not reviewed:
        warnings.append(f"{name} has no marks in it.")
    return Imported(len(reviewed), changed, reviewers, warnings, weeks)


def _unknown_passages(ws: Workspace, labels: list[tuple[SampledRequest, Label]]) -> list[str]:
    """A mistyped id counts as a passage that retrieval missed, and so lowers recall."""
    named = defaultdict[str, set[str]](set)
    for request, label in labels:
        named[request.pipeline] |= label.missing - {
            *request.retrieved_doc_ids,
            *request.final_doc_ids,
        }
    unknown = sorted(
        doc
        for pipeline, docs in named.items()
        for doc in docs - passages.current(ws.db, docs, pipeline).keys()
    )
    if not unknown:
        return []
    listed = ", ".join(repr(doc[:40]) for doc in unknown[:5]) + (", ..." if unknown[5:] else "")
    return [f"Counted as missed, but of no known passage, so check the ids: {listed}"]


def _keeping_marks_under_notes(
    ws: Workspace, labels: list[tuple[SampledRequest, Label]]
) -> list[tuple[SampledRequest, Label]]:
    """A note on an otherwise blank request must not wipe the marks that it already has."""
    stored = review_labels.labels_of(ws.db, [request.seq for request, _ in labels])
    own = {(seq, label.reviewer): label for seq in stored for label in stored[seq]}
    return [
        (request, label)
        if label.reviewed
        else (request, replace(own.get((request.seq, label.reviewer), label), notes=label.notes))
        for request, label in labels
    ]
