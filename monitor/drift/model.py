"""What the detector tells its users: incidents, and the findings that make them up."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import BaseModel

from monitor.alerts.message import Severity

# Each aspect of the requests has its own reference, and is accepted by itself.
Aspect = Literal["results", "empty", "feedback", "latency"]
Family = Literal["retrieval", "latency", "traffic", "rejects", "model"]
Status = Literal["open", "acknowledged", "silenced", "recovering", "accepted", "ended"]
# A surge of rejected records is over after this long without one.
REJECTS_OVER_AFTER = timedelta(minutes=30)


class Example(BaseModel):
    seq: int
    request_id: str


class Point(BaseModel):
    at: datetime
    value: float


@dataclass(frozen=True)
class LoggedChange:
    """One that the logs give away. It becomes a mark once its segment has a name."""

    time: int
    noticed: int  # the time of the request that made it certain
    seq: int  # of that request
    segment: int = 0  # a new one. Otherwise the passages have new ids


class Mark(BaseModel):
    """A deploy, a re-index or another change. Without a pipeline it is for all of them."""

    at: datetime
    text: str
    pipeline: str | None = None
    automatic: bool = False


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
    # One question before and after, or nothing.
    pair: list[Example] = []


class Finding(BaseModel):
    """One signal out of its usual range, in all traffic or in the segment that was `watched`."""

    signal: str
    # Which of the signal's tests found it, where it has several.
    test: str = ""
    aspect: Aspect | None = None
    family: Family
    severity: Severity
    watched: str | None = None
    # How far it moved all traffic, on a scale that all signals share.
    strength: float = 0
    # The share of the segment's requests that it touches, beyond the usual.
    excess: float = 0
    excess_error: float = 0
    sudden: bool = False
    # It cannot well have begun before this.
    earliest_at: datetime | None = None
    began_at: datetime
    detected_at: datetime
    recovering_since: datetime | None = None
    ended_at: datetime | None = None
    evidence: Evidence

    @property
    def kind(self) -> str:
        """Findings of one kind that overlap in time usually have one cause."""
        return self.aspect or ("results" if self.family == "retrieval" else self.family)


class IncidentFacts(BaseModel):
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
    pair: list[Example] = []
    mark: Mark | None = None
    recovering_since: datetime | None = None
    acknowledged_at: datetime | None = None
    acknowledged_by: str | None = None
    silenced_until: datetime | None = None
    silenced_by: str | None = None
    accepted_at: datetime | None = None
    accepted_by: str | None = None


class Incident(IncidentFacts):
    findings: list[Finding]

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> "Incident":
        return cls.model_validate(row | json.loads(row["details"]))

    def status(self, now: datetime) -> Status:
        response = self.response(now)
        waiting = response in ("open", "acknowledged")
        return "recovering" if waiting and self.recovering_since else response

    def response(self, now: datetime) -> Status:
        """The status, whether or not it is recovering."""
        if self.accepted_at:
            return "accepted"
        if self.ended_at:
            return "ended"
        if self.silenced_until and now < self.silenced_until:
            return "silenced"
        return "acknowledged" if self.acknowledged_at else "open"
