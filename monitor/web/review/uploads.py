"""The review page's workbook: downloading it, uploading it filled in, and undoing that."""

import asyncio
from functools import partial
from typing import Literal

from fastapi import APIRouter, Request, Response

from monitor.review.export import export_queue
from monitor.review.importing import import_labels
from monitor.review.uploads import Undone, list_uploads, undo_upload
from monitor.web.access.roles import Role
from monitor.web.context import services
from monitor.web.pages.frame import Now, Ws, download, page, signed_in
from monitor.web.review.sitting import At, Sitting
from monitor.workspace import Workspace

router = APIRouter()


@router.get("/review/workbook")
def download_workbook(ws: Ws, at: At, form: Literal["xlsx", "csv"] = "xlsx") -> Response:
    export = export_queue(ws, at.pipeline, at.week, form)
    return download(export.name, export.data)


@router.post("/review/workbook")
async def upload_workbook(
    request: Request, ws: Ws, now: Now, at: At, name: str, replace_through: int | None = None
) -> Response:
    """Asks first where anything is at stake. The answer names the newest label that may go."""
    async with services(request).bodies.read(request) as data:
        read = partial(
            import_labels,
            ws,
            data,
            name,
            now,
            reviewer=_confined_to(request),
            default_reviewer=at.reviewer,
            pipeline=at.pipeline,
            week=at.week,
            by_job=True,
        )
        asking = False
        if replace_through is None:
            imported = await asyncio.to_thread(read, dry_run=True)
            doubtful = imported.replaced or imported.outvoted or imported.warnings
            asking = bool(imported.kept or (imported.changed and doubtful))
        if not asking:
            imported = await asyncio.to_thread(read, replace_through=replace_through or 0)
    values = {"imported": imported, "name": name, "asking": asking}
    return page(request, "review_imported.html", status=409 if asking else 200, **values)


@router.get("/review/uploads")
def earlier_uploads(request: Request, ws: Ws, at: At) -> Response:
    return _listing(request, ws, at, None)


@router.post("/review/uploads")
def undo_an_upload(request: Request, ws: Ws, now: Now, at: At, undo: int) -> Response:
    undone = undo_upload(ws, undo, now, _confined_to(request), by_job=True)
    return _listing(request, ws, at, undone)


def _listing(request: Request, ws: Workspace, at: Sitting, undone: Undone | None) -> Response:
    uploads, only_by = list_uploads(ws, at.pipeline, at.week), _confined_to(request)
    return page(request, "review_uploads.html", uploads=uploads, undone=undone, only_by=only_by)


def _confined_to(request: Request) -> str | None:
    """A reviewer may neither label under another's name nor undo another's upload."""
    user = signed_in(request)
    return user.name if user and user.role == Role.REVIEWER else None
