"""The weekly report, for its page and as one HTML file that needs nothing else."""

from datetime import UTC, datetime
from typing import Any

from monitor.insights.documents import wording as document_wording
from monitor.judge.weekly import WeeklyAnswers
from monitor.judge.wording import MetricRow, metric_rows, weekly_notes
from monitor.quality.diagnosis import STAGES
from monitor.review import wording
from monitor.review.report import weekly_report
from monitor.uptime import describe_unseen
from monitor.web.charts.recall import recall_chart
from monitor.web.rendering import render
from monitor.weeks import Week
from monitor.workspace import Workspace


def report_values(ws: Workspace, pipeline: str, week: Week) -> dict[str, Any]:
    report = weekly_report(ws, pipeline, week)
    baseline = report.result.baseline
    shown = {each.seq for each in report.failures} | {each.seq for each in report.gaps}
    return {
        "pipeline": pipeline,
        "week": week,
        "report": report,
        "unseen": describe_unseen(report.downtime),
        "stages": STAGES.values(),
        "baseline_source": wording.describe_baseline(baseline) if baseline else None,
        "wording": wording,
        "document_wording": document_wording,
        "other_notes": [note for note in report.notes if note.seq not in shown],
        "answer_rows": _answer_rows(report.answers) if report.answers else {},
        "answer_notes": weekly_notes(report.answers) if report.answers else [],
        "recall_chart": recall_chart(report.history, report.target),
    }


def _answer_rows(answers: WeeklyAnswers) -> dict[str, MetricRow]:
    return dict(zip(answers.summary.metrics, metric_rows(answers), strict=True))


def report_html(ws: Workspace, pipeline: str, week: Week) -> str:
    return render(
        "report.html",
        standalone=True,
        zone=ws.settings.schedule.timezone,
        now=datetime.now(UTC),
        **report_values(ws, pipeline, week),
    )
