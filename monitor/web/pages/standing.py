"""Is a pipeline's retrieval healthy now, and how urgent is it beside the others?"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from monitor.alerts.events import firing
from monitor.drift import operations as drift
from monitor.drift.reference import WARM_UP
from monitor.review.history import WeeklyHistory, histories
from monitor.review.queues import Queue, queues_in, with_extras
from monitor.store.state import drift_state, review_extras
from monitor.store.traffic.browsing import Activity
from monitor.store.traffic.rhythm import Rhythm, rhythms
from monitor.text import duration
from monitor.uptime import times_down
from monitor.visibility import Visibility, visibilities
from monitor.web.pages.tasks import (
    Task,
    alert_task,
    by_urgency,
    drop_task,
    extras_task,
    incident_task,
    queue_task,
)
from monitor.workspace import Workspace

_COUNTED_A_PAGE = 3
_QUIET_AFTER = timedelta(days=1)
# A shorter silence counts if so many requests were due that chance cannot explain it.
_SHORTEST_SILENCE, _FEWEST_MISSED = timedelta(minutes=30), 10
_ANALYSIS_BEHIND_AFTER = timedelta(hours=1)
# Each headline's tone and title, the most urgent first.
_HEADLINES = {
    "bad": ("bad", "Needs attention"),
    "warn": ("warn", "Worth a look"),
    "blind": ("warn", "Cannot see retrieval"),
    "acknowledged": ("warn", "Acknowledged"),
    "silenced": ("quiet", "Silenced"),
    "down": ("quiet", "No requests since ragmon was down"),
    "idle": ("quiet", "No recent requests"),
    "behind": ("info", "Catching up"),
    "learning": ("info", "Learning what is normal"),
    "good": ("good", "Retrieval looks healthy"),
}


@dataclass(frozen=True)
class Headline:
    state: str
    detail: str

    @property
    def tone(self) -> str:
        return _HEADLINES[self.state][0]

    @property
    def title(self) -> str:
        return _HEADLINES[self.state][1]


@dataclass(frozen=True)
class Standing:
    activity: Activity
    rhythm: Rhythm
    history: WeeklyHistory
    queues: list[Queue]
    alerts: list[Task]
    """Open incidents, and alerts about other things than weekly recall, such as the golden set."""
    visibility: Visibility | None
    """None where the daemon has yet to look."""
    analysed_through: datetime | None
    now: datetime
    down: Sequence[tuple[datetime, datetime]] = ()
    """When the daemon was down."""

    @cached_property
    def faults(self) -> list[Task]:
        latest = self.history.latest
        dropped = latest and latest.verdict in ("drop", "possible_drop")
        return by_urgency([*self.alerts, *([drop_task(latest)] if latest and dropped else [])])

    @property
    def tasks(self) -> list[Task]:
        reviews = [queue_task(q, self.now) for q in self.queues if q.needs_review]
        return self.faults + reviews + [extras_task(q) for q in self.queues if q.wants_extras]

    @cached_property
    def headline(self) -> Headline:
        """Healthy is said only of traffic that is recent, can be seen and has been analysed."""
        if self.faults:
            others = len(self.faults) - 2
            named = " ".join(f"{fault.title.rstrip('.')}." for fault in self.faults[:2])
            detail = f"{named} And {others} more." if others > 0 else named
            return Headline(self.faults[0].state, detail)
        last_at, requests = self.activity.last_at, self.activity.requests
        if last_at is None:
            return Headline("idle", "All are dated in the future.")
        silence, missed = self.now - last_at, self.rhythm.missed
        since = f"The last one was {duration(silence)} ago."
        unseen = sum(
            (end - max(start, last_at) for start, end in self.down if end > last_at), timedelta()
        )
        if unseen > silence / 2:
            return Headline("down", f"{since} ragmon was down for {duration(unseen)} of that time.")
        if silence > _QUIET_AFTER:
            return Headline("idle", since)
        if silence > _SHORTEST_SILENCE and missed >= _FEWEST_MISSED:
            return Headline("idle", f"{since} Usually about {missed:,.0f} would have come since.")
        if self.visibility and self.visibility.blind:
            spot = self.visibility.cannot_see[0]
            return Headline("blind", f"{spot.title}. {spot.detail}")
        if requests < WARM_UP:
            needed = f"Changes are detected from about {WARM_UP:,} requests on"
            return Headline("learning", f"{needed}; {requests:,} so far.")
        analysed = self.visibility and self.analysed_through
        if not analysed or last_at - analysed > _ANALYSIS_BEHIND_AFTER:
            return Headline("behind", "The newest requests are not analysed yet.")
        latest = self.history.latest
        recall = f"{latest.week}: {latest.explanation}" if latest else "No week is reviewed yet."
        return Headline("good", f"No incident is open. {recall}")

    @property
    def urgency(self) -> tuple[float, ...]:
        """Lowest first: by headline, then faults in live traffic, then by the requests touched."""
        worst = self.faults[0] if self.faults else None
        touched = self.rhythm.last_week * (worst.share if worst else 1)
        live = bool(worst and worst.incident and touched)
        return list(_HEADLINES).index(self.headline.state), not live, -touched


def open_alerts(ws: Workspace, pipeline: str | None, now: datetime) -> dict[str | None, list[Task]]:
    """By pipeline. Under None are those of no pipeline, such as a burst of rejected records."""
    found: defaultdict[str | None, list[Task]] = defaultdict(list)
    for incident in drift.list_incidents(ws, pipeline, open_only=True):
        if incident.severity == "alert":
            found[incident.pipeline].append(incident_task(incident, now))
    for alert in firing(ws):
        if not alert.key.startswith(("incident/", "recall/")):
            found[alert.pipeline].append(alert_task(alert))
    return found


def standings(
    ws: Workspace,
    pipelines: Sequence[Activity],
    alerts: Mapping[str | None, list[Task]],
    now: datetime,
) -> list[Standing]:
    """The most urgent first."""
    only = pipelines[0].name if len(pipelines) == 1 else None
    reviewed, progress = histories(ws, only), drift_state.progress(ws.db)
    seen, usual = visibilities(ws, pipelines, now, _COUNTED_A_PAGE), rhythms(ws.db, now, only)
    down = times_down(ws.db, min((one.last_at or now for one in pipelines), default=now), now, now)
    extras = review_extras.queues(ws.db, only)
    found = []
    for activity in pipelines:
        name = activity.name
        history = reviewed.get(name) or WeeklyHistory([], None, [])
        found.append(
            Standing(
                activity,
                usual.get(name, Rhythm()),
                history,
                with_extras(queues_in(ws, history), (e for e in extras if e.pipeline == name)),
                alerts.get(name, []),
                seen.get(name),
                progress[name].analysed_through if name in progress else None,
                now,
                down,
            )
        )
    return sorted(found, key=lambda standing: standing.urgency)
