"""Lists the sheets that were imported, and takes one back."""

from dataclasses import dataclass
from datetime import datetime

from monitor.errors import InputError
from monitor.review.history import WeekResult
from monitor.review.labelling import count_again
from monitor.review.posting import post_new_verdicts, withdraw_verdict
from monitor.store.state import review_uploads
from monitor.store.state.review_uploads import Upload
from monitor.weeks import Week
from monitor.workspace import Workspace


@dataclass(frozen=True)
class Undone:
    upload: Upload
    weeks: list[WeekResult]


def list_uploads(
    ws: Workspace, pipeline: str | None = None, week: Week | None = None
) -> list[Upload]:
    """Newest first."""
    return [
        upload
        for upload in review_uploads.uploads(ws.db)
        if any(pipeline in (None, name) and week in (None, own) for name, own in upload.queues)
    ]


def undo_upload(
    ws: Workspace,
    upload_id: int,
    now: datetime,
    only_by: str | None = None,
    *,
    by_job: bool = False,
) -> Undone:
    """Brings back the labels that it replaced. Those changed since then stay as they are."""
    with ws.db.transaction():
        uploads = list_uploads(ws)
        upload = next((each for each in uploads if each.id == upload_id), None)
        if upload is None:
            listing = "`ragmon review uploads` lists them."
            raise InputError(f"There is no upload {upload_id}.", in_terminal=listing)
        if only_by not in (None, upload.uploaded_by):
            raise InputError(f"Only {upload.uploaded_by} or an admin can undo upload {upload.id}.")
        if not upload.undone:
            _refuse_if_built_on(upload, uploads)
            review_uploads.undo(ws.db, upload.id)
            for pipeline, week in upload.queues:
                count_again(ws, pipeline, week, "file", now)
            for pipeline, week in reversed(upload.queues):
                withdraw_verdict(ws, pipeline, week, now)
    return Undone(
        upload, post_queues(ws, upload.queues, now, changed=not upload.undone, by_job=by_job)
    )


def post_queues(
    ws: Workspace,
    queues: list[tuple[str, Week]],
    now: datetime,
    *,
    changed: bool,
    by_job: bool = False,
) -> list[WeekResult]:
    """Posts the verdicts of the queues that a sheet was for, and returns them."""
    results = []
    for pipeline in sorted({pipeline for pipeline, _ in queues}):
        weeks = {week for name, week in queues if name == pipeline}
        history = post_new_verdicts(ws, pipeline, weeks if changed else (), now, by_job=by_job)
        results += [result for result in history.weeks if result.week in weeks]
    return results


def _refuse_if_built_on(upload: Upload, uploads: list[Upload]) -> None:
    """A corrected sheet stores only what it changed, and would lose the rest."""
    for later in uploads:
        shares = {*later.queues} & {*upload.queues} and {*later.reviewers} & {*upload.reviewers}
        if later.id > upload.id and shares and not later.undone:
            raise InputError(f"Upload {later.id} ({later.name}) builds on it. Undo that one first.")
