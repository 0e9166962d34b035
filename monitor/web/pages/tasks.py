"""What needs doing, as the overview lists it."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from monitor.alerts.events import Alert
from monitor.drift.model import Incident
from monitor.review.history import WeekResult
from monitor.review.queues import Queue
from monitor.text import duration
from monitor.web.rendering import counted, url

_STATES = ("bad", "warn", "acknowledged", "silenced", "info")
"""The most urgent first."""


@dataclass(frozen=True)
class Task:
    state: str
    title: str
    detail: str
    link: str | None
    incident: Incident | None = None

    @property
    def tone(self) -> str:
        return {"acknowledged": "warn", "silenced": "quiet"}.get(self.state, self.state)

    @property
    def share(self) -> float:
        """Of the pipeline's requests that it touches. All of them, where that is not measured."""
        findings = self.incident.findings if self.incident else []
        return max((finding.strength for finding in findings), default=0) or 1


def by_urgency(tasks: Iterable[Task]) -> list[Task]:
    """An incident is happening now, so it comes before last week's verdict."""
    return sorted(tasks, key=lambda t: (_STATES.index(t.state), not t.incident, -t.share))


def incident_task(incident: Incident, now: datetime) -> Task:
    status = incident.status(now)
    state = status if status != "open" else "bad" if incident.pipeline else "warn"
    detail = f"Began {duration(now - incident.began_at)} ago. {incident.inspect}"
    return Task(state, incident.title, detail, f"/incidents/{incident.id}", incident)


def alert_task(alert: Alert) -> Task:
    message = alert.message
    link = message.links[0][1] if message.links else None
    state = "bad" if alert.severity == "alert" else "warn"
    return Task(state, message.title, " ".join(message.lines[:2]), link)


def drop_task(week: WeekResult) -> Task:
    state = "bad" if week.verdict == "drop" else "warn"
    link = url(f"/reports/{week.week}", pipeline=week.pipeline)
    return Task(state, f"{week.headline.capitalize()} in {week.week}", week.explanation, link)


def queue_task(queue: Queue, now: datetime) -> Task:
    title = f"Review {counted(queue.remaining, 'request')} from {queue.week}"
    link = url("/review", pipeline=queue.pipeline, week=queue.week)
    if queue.is_overdue(now):
        return Task("warn", title, f"Overdue by {duration(now - queue.due_at)}.", link)
    if queue.verdict == "possible_drop":
        return Task("info", title, "Optional: more labels may settle the verdict.", link)
    return Task("info", title, f"Due in {duration(queue.due_at - now)}.", link)


def extras_task(queue: Queue) -> Task:
    title = f"Review {counted(queue.extras - queue.extras_reviewed, 'extra request')}"
    link = url("/review", pipeline=queue.pipeline, week=queue.week)
    return Task("info", title, "They were queued for a gap or a comparison.", link)
