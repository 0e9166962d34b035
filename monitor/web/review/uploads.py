"""The review page's workbook: downloading it, and uploading it filled in."""

import asyncio
from typing import Literal

from fastapi import APIRouter, Request, Response

from monitor.review.export import export_queue
from monitor.review.importing import import_labels
from monitor.web.access.roles import Role
from monitor.web.context import services
from monitor.web.pages.frame import Now, Ws, download, page, signed_in
from monitor.web.review.sitting import At

router = APIRouter()


@router.get("/review/workbook")
def download_workbook(ws: Ws, at: At, form: Literal["xlsx", "csv"] = "xlsx") -> Response:
    export = export_queue(ws, at.pipeline, at.week, form)
    return download(export.name, export.data)


@router.post("/review/workbook")
async def upload_workbook(request: Request, ws: Ws, now: Now, at: At, name: str) -> Response:
    user = signed_in(request)
    async with services(request).bodies.read(request) as data:
        imported = await asyncio.to_thread(
            import_labels,
            ws,
            data,
            name,
            now,
            # A reviewer must not be able to label under another's name.
            reviewer=user.name if user and user.role == Role.REVIEWER else None,
            default_reviewer=at.reviewer,
        )
    return page(request, "review_imported.html", imported=imported)
