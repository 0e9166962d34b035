"""The weekly reports."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from monitor.pipelines import pipeline_names
from monitor.review.history import histories
from monitor.web.pages.frame import Ws, chosen_pipeline, download, page
from monitor.web.pages.report_file import report_html, report_values
from monitor.weeks import Week

router = APIRouter()


@router.get("/reports")
def list_reports(request: Request, ws: Ws, pipeline: str = "") -> Response:
    """Every week of one pipeline, or the newest weeks of each."""
    names = pipeline_names(ws)
    name = chosen_pipeline(pipeline, names)
    results = [
        result
        for history in histories(ws, name).values()
        for result in (history.weeks if name else history.weeks[-2:])
    ]
    results.sort(key=lambda result: result.week, reverse=True)
    return page(request, "reports.html", pipeline=name, pipelines=names, results=results)


@router.get("/reports/{week}")
def show_report(
    request: Request, ws: Ws, week: str, pipeline: str = "", save: bool = False
) -> Response:
    names, asked = pipeline_names(ws), Week.parse(week)
    name = chosen_pipeline(pipeline, names)
    if name is None:
        return RedirectResponse("/reports", 303)
    if save:
        return download(f"report-{name}-{asked}.html", report_html(ws, name, asked).encode())
    values = report_values(ws, name, asked)
    return page(request, "report.html", standalone=False, pipelines=names, **values)
