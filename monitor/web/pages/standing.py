"""Is a pipeline's retrieval healthy now, and what needs doing?"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from monitor.alerts.events import Alert, firing
from monitor.drift import operations as drift
from monitor.drift.detector import WARM_UP
from monitor.drift.model import Incident
from monitor.review.history import History, histories
from monitor.review.queues import Queue, queues_in
from monitor.store.state import drift_state
from monitor.store.traffic.browsing import Activity
from monitor.text import duration
from monitor.visibility import Visibility, visibilities
from monitor.web.rendering import counted, url
from monitor.workspace import Workspace

_COUNTED_A_PAGE = 3
_QUIET_AFTER = timedelta(days=1)
_ANALYSIS_BEHIND_AFTER = timedelta(hours=1)
TONES = ("bad", "warn", "info", "quiet", "good")
"""The most urgent first."""


@dataclass(frozen=True)
class Task:
    tone: str
    title: str
    detail: str
    link: str | None


@dataclass(frozen=True)
class Headline:
    tone: str
    title: str
    detail: str


@dataclass(frozen=True)
class Standing:
    activity: Activity
    history: History
    queues: list[Queue]
    incidents: list[Incident]
    """The open ones."""
    alerts: list[Alert]
    """Those that are about neither an incident nor weekly recall, such as the golden set."""
    visibility: Visibility | None
    """None where the daemon has yet to look."""
    analysed_through: datetime | None
    now: datetime

    @cached_property
    def faults(self) -> list[Task]:
        found = [_incident_task(i, self.now) for i in self.incidents if i.severity == "alert"]
        latest = self.history.latest
        if latest and latest.verdict in ("drop", "possible_drop"):
            tone, fell = (
                ("bad", "dropped") if latest.verdict == "drop" else ("warn", "may have dropped")
            )
            link = url(f"/reports/{latest.week}", pipeline=latest.pipeline)
            title = f"Recall {fell} in {latest.week}"
            found.append(Task(tone, title, latest.explanation, link))
        found += map(_alert_task, self.alerts)
        return sorted(found, key=lambda task: TONES.index(task.tone))

    @property
    def tasks(self) -> list[Task]:
        return self.faults + [_queue_task(q, self.now) for q in self.queues if q.needs_review]

    @cached_property
    def headline(self) -> Headline:
        """Healthy is said only of traffic that is recent, can be seen and has been analysed."""
        if self.faults:
            tone, others = self.faults[0].tone, len(self.faults) - 2
            named = " ".join(f"{fault.title.rstrip('.')}." for fault in self.faults[:2])
            title = "Needs attention" if tone == "bad" else "Worth a look"
            return Headline(tone, title, f"{named} And {others} more." if others > 0 else named)
        last_at, requests = self.activity.last_at, self.activity.requests
        if last_at is None or self.now - last_at > _QUIET_AFTER:
            since = f"The last one was {duration(self.now - last_at)} ago." if last_at else ""
            return Headline("quiet", "No recent requests", since or "All are dated in the future.")
        if self.visibility and self.visibility.blind:
            spot = self.visibility.cannot_see[0]
            return Headline("warn", "Cannot see retrieval", f"{spot.title}. {spot.detail}")
        if requests < WARM_UP:
            needed = f"Changes are detected from about {WARM_UP:,} requests on"
            return Headline("info", "Learning what is normal", f"{needed}; {requests:,} so far.")
        analysed = self.visibility and self.analysed_through
        if not analysed or last_at - analysed > _ANALYSIS_BEHIND_AFTER:
            return Headline("info", "Catching up", "The newest requests are not analysed yet.")
        latest = self.history.latest
        recall = f"{latest.week}: {latest.explanation}" if latest else "No week is reviewed yet."
        return Headline("good", "Retrieval looks healthy", f"No incident is open. {recall}")


def standings(ws: Workspace, pipelines: Sequence[Activity], now: datetime) -> list[Standing]:
    """The most urgent first."""
    only = pipelines[0].name if len(pipelines) == 1 else None
    reviewed, progress = histories(ws, only), drift_state.progress(ws.db)
    incidents = drift.list_incidents(ws, only, open_only=True)
    alerts = [a for a in firing(ws) if not a.key.startswith(("incident/", "recall/"))]
    seen = visibilities(ws, pipelines, now, _COUNTED_A_PAGE)
    found = []
    for activity in pipelines:
        name = activity.name
        history = reviewed.get(name) or History([], None, [])
        found.append(
            Standing(
                activity,
                history,
                queues_in(ws, history),
                [incident for incident in incidents if incident.pipeline in (name, None)],
                [alert for alert in alerts if alert.pipeline in (name, None)],
                seen.get(name),
                progress[name].analysed_through if name in progress else None,
                now,
            )
        )
    return sorted(found, key=lambda standing: TONES.index(standing.headline.tone))


def _incident_task(incident: Incident, now: datetime) -> Task:
    status = incident.status(now)
    state = "" if status == "open" else f", {status}"
    detail = f"Began {duration(now - incident.began_at)} ago{state}. {incident.inspect}"
    tone = "bad" if incident.pipeline else "warn"
    return Task(tone, incident.title, detail, f"/incidents/{incident.id}")


def _alert_task(alert: Alert) -> Task:
    message = alert.message
    link = message.links[0][1] if message.links else None
    tone = "bad" if alert.severity == "alert" else "warn"
    return Task(tone, message.title, " ".join(message.lines[:2]), link)


def _queue_task(queue: Queue, now: datetime) -> Task:
    title = f"Review {counted(queue.remaining, 'request')} from {queue.week}"
    link = url("/review", pipeline=queue.pipeline, week=queue.week)
    if queue.is_overdue(now):
        return Task("warn", title, f"Overdue by {duration(now - queue.due_at)}.", link)
    if queue.verdict == "possible_drop":
        return Task("info", title, "Optional: more labels may settle the verdict.", link)
    return Task("info", title, f"Due in {duration(queue.due_at - now)}.", link)
