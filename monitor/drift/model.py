"""What the detector tells its users: incidents, and the findings that make them up."""

import json
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from monitor.alerts.message import Severity

# Findings of one family that overlap in time are taken to have one cause.
Family = Literal["retrieval", "latency", "traffic", "rejects", "model"]
Status = Literal["open", "acknowledged", "silenced", "accepted", "ended"]


class Example(BaseModel):
    seq: int
    request_id: str


class Point(BaseModel):
    at: datetime
    value: float


class Evidence(BaseModel):
    """Plain text and figures. It may hold ids and tag values, and never holds a question."""

    title: str
    sentence: str
    inspect: str
    segment: str | None = None
    coincides_with: str | None = None
    measure: str = "share of requests"
    is_share: bool = True
    usual: float | None = None
    observed: float | None = None
    series: list[Point] = []
    passages: list[str] = []
    sources: list[str] = []
    examples: list[Example] = []


class Finding(BaseModel):
    """One signal out of its usual range, in all traffic or in the segment that was `watched`."""

    signal: str
    family: Family
    severity: Severity
    watched: str | None = None
    # The share of all requests that it touches, beyond the usual.
    strength: float = 0
    began_at: datetime
    detected_at: datetime
    ended_at: datetime | None = None
    evidence: Evidence


class Incident(BaseModel):
    """One fault. Its times are those of the requests, not of the analysis."""

    id: int
    pipeline: str | None
    signal: str
    family: Family
    severity: Severity
    began_at: datetime
    detected_at: datetime
    ended_at: datetime | None
    title: str
    summary: str
    inspect: str
    segment: str | None
    passages: list[str]
    sources: list[str] = []
    examples: list[Example]
    findings: list[Finding]
    acknowledged_at: datetime | None = None
    acknowledged_by: str | None = None
    silenced_until: datetime | None = None
    silenced_by: str | None = None
    accepted_at: datetime | None = None
    accepted_by: str | None = None

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> "Incident":
        return cls.model_validate(row | json.loads(row["details"]))

    def status(self, now: datetime) -> Status:
        if self.accepted_at:
            return "accepted"
        if self.ended_at:
            return "ended"
        if self.silenced_until and now < self.silenced_until:
            return "silenced"
        return "acknowledged" if self.acknowledged_at else "open"
