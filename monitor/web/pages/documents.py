"""The documents that need attention."""

from fastapi import APIRouter, Request, Response

from monitor.insights.default_week import choose_week
from monitor.insights.documents import wording
from monitor.insights.documents.operations import weekly_documents
from monitor.pipelines import pipeline_names
from monitor.web.pages.frame import Now, Ws, chosen_pipeline, page
from monitor.weeks import Week

router = APIRouter()


@router.get("/documents")
def show_documents(
    request: Request, ws: Ws, now: Now, pipeline: str = "", week: str = ""
) -> Response:
    names, asked = pipeline_names(ws), Week.parse(week) if week else None
    name = chosen_pipeline(pipeline, names)
    found = weekly_documents(ws, *choose_week(ws, name, asked, now)) if name else None
    return page(
        request,
        "documents.html",
        pipeline=name,
        pipelines=names,
        found=found,
        asked=asked,
        document_wording=wording,
    )
