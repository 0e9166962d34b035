"""Stores a filled-in sheet, all of it or none, and posts what follows from it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

from monitor.quality.labels import Label
from monitor.review.history import WeekResult
from monitor.review.labelling import check_label, store_labels, with_redacted_notes
from monitor.review.replacing import Clash, fingerprint, plan_import
from monitor.review.sheet import read_sheet
from monitor.review.uploads import post_queues
from monitor.store.state import review_extras, review_labels, review_uploads
from monitor.store.state.review_queue import REPLACED, SampledRequest
from monitor.store.traffic import passages
from monitor.weeks import Week
from monitor.workspace import Workspace

MAX_FILE_NAME_LENGTH = 255


@dataclass(frozen=True)
class Imported:
    requests: int
    changed: int
    reviewers: list[str]
    warnings: list[str]
    weeks: list[WeekResult]
    replaced: list[Clash]
    kept: list[Clash]
    """Newer than the sheet, and so left as they were."""
    outvoted: list[Clash]
    upload: int | None
    """The number by which it can be undone. None where nothing was stored."""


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
    replace_through: int = 0,
    dry_run: bool = False,
    by_job: bool = False,
) -> Imported:
    """Each marked request replaces that reviewer's label. Those left blank keep theirs, and so do
    those with a label newer than the sheet, unless its id is at most `replace_through`.

    `reviewer` overrides the names in the sheet, and `default_reviewer` stands in where it has none.
    That is also who the upload is recorded under.
    `by_job` leaves the verdict's message to the daemon's job, so that a page need not wait for it.
    """
    sheet = read_sheet(ws, data, name, reviewer, default_reviewer, pipeline, week)
    # Before they are compared with what is stored, or every repeat would look like a change.
    sheet = replace(sheet, labels=with_redacted_notes(ws, sheet.labels))
    upload, weeks = None, []
    with ws.db.transaction():
        plan = plan_import(ws, sheet, replace_through)
        for _, label in plan.labels:
            check_label(label)
        before = review_labels.last_id(ws.db)
        if plan.labels and not dry_run:
            store_labels(ws, plan.labels, "file", now)
            stored = range(before + 1, review_labels.last_id(ws.db) + 1)
            upload = review_uploads.add_upload(
                ws.db,
                name[:MAX_FILE_NAME_LENGTH],
                default_reviewer,
                now,
                fingerprint(sheet),
                stored,
            )
    if not dry_run:
        queues = [(request.pipeline, request.week) for request, _ in sheet.labels]
        weeks = post_queues(ws, queues, now, changed=bool(plan.labels), by_job=by_job)
    reviewed = {request.seq for request, label in sheet.labels if label.reviewed}
    reviewers = sorted({label.reviewer for _, label in sheet.labels})
    warnings = sheet.warnings + _unknown_passages(ws, sheet.labels)
    uncounted = {request.seq for request, _ in sheet.labels if request.batch == REPLACED}
    if replaced := uncounted.difference(review_extras.seqs(ws.db)):
        warnings.append(
            f"{len(replaced)} requests are from a sample drawn before its week was over, and since "
            "replaced. Their labels are kept, but do not count. Export the queue again."
        )
    if not reviewed:
        warnings.append(f"{name} has no marks in it.")
    clashes = plan.replaced, plan.kept, plan.outvoted
    return Imported(len(reviewed), len(plan.labels), reviewers, warnings, weeks, *clashes, upload)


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
