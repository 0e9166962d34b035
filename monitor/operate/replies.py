"""What `--json` prints and the API sends, where that is not an operation's own result."""

from dataclasses import dataclass, fields
from datetime import datetime

from pydantic import BaseModel

from monitor.alerts.message import Severity
from monitor.config.settings import Settings
from monitor.drift import model
from monitor.drift.model import Finding, Incident, IncidentFacts
from monitor.operate.status import Status
from monitor.quality.intervals import Estimate
from monitor.quality.verdict import Verdict, WeeklyBaseline
from monitor.quality.weekly_verdict import Reason
from monitor.review.history import TopUp, WeekResult
from monitor.review.report import Report, ReportDetails
from monitor.review.segments import Segment
from monitor.review.settled import K
from monitor.store.state.review_state import CitedIncident
from monitor.weeks import Week


class AlertLink(BaseModel):
    label: str
    url: str


class FiringAlert(BaseModel):
    key: str
    pipeline: str | None
    severity: Severity
    since: datetime
    title: str
    lines: list[str]
    links: list[AlertLink]


@dataclass(frozen=True, kw_only=True)
class StatusReply(Status):
    working: bool
    firing: list[FiringAlert]  # type: ignore[assignment]


class ListedIncident(IncidentFacts):
    status: model.Status


class IncidentReply(ListedIncident):
    findings: list[Finding]


@dataclass(frozen=True)
class RecallAtK(Estimate):
    k: int


@dataclass(frozen=True)
class UnanswerableShare(Estimate):
    baseline: float | None


@dataclass(frozen=True)
class VerdictEvidence:
    weeks: tuple[Week, ...]
    incident: CitedIncident | None


@dataclass(frozen=True)
class WeekSummary:
    week: Week
    pipeline: str
    sampled: int
    reviewed: int
    unanswerable: int
    recall: RecallAtK | None
    baseline: WeeklyBaseline | None
    change: float | None
    """Relative to the baseline: -0.05 is 5% under it."""
    verdict: Verdict
    reason: Reason | None
    explanation: str
    evidence: VerdictEvidence
    unanswerable_share: UnanswerableShare | None
    top_up: TopUp | None


@dataclass(frozen=True)
class ReportReply(ReportDetails, WeekSummary):
    history: list[WeekSummary]
    unanswerable_segments: list[Segment]


def status_reply(status: Status, settings: Settings) -> StatusReply:
    url = status.url or settings.http.base_url
    alerts = [FiringAlert.model_validate(alert.as_json(url)) for alert in status.firing]
    return StatusReply(**{**vars(status), "firing": alerts}, working=not status.problems)


def listed_incident(incident: Incident, now: datetime) -> ListedIncident:
    return ListedIncident(**dict(incident), status=incident.status(now))


def incident_reply(incident: Incident, now: datetime) -> IncidentReply:
    return IncidentReply(**dict(incident), status=incident.status(now))


def week_summary(result: WeekResult) -> WeekSummary:
    recall, share, usual = result.recall, result.unanswerable_share, result.unanswerable_baseline
    return WeekSummary(
        week=result.week,
        pipeline=result.pipeline,
        sampled=result.sampled,
        reviewed=result.reviewed,
        unanswerable=result.unanswerable,
        recall=RecallAtK(**vars(recall), k=K) if recall else None,
        baseline=result.baseline,
        change=result.change,
        verdict=result.verdict,
        reason=result.reason,
        explanation=result.explanation,
        evidence=VerdictEvidence(result.judgement.deciding.evidence, result.cited_incident),
        unanswerable_share=UnanswerableShare(**vars(share), baseline=usual) if share else None,
        top_up=result.top_up,
    )


def report_reply(report: Report) -> ReportReply:
    details = {field.name: getattr(report, field.name) for field in fields(ReportDetails)}
    details["segments"] = [segment for segment in report.segments if segment.recall]
    return ReportReply(
        **vars(week_summary(report.result)),
        **details,
        history=list(map(week_summary, report.history)),
        unanswerable_segments=[segment for segment in report.segments if not segment.recall],
    )
