"""Sends each open alert once, and resolves it. History is never sent."""

from datetime import datetime, timedelta

from monitor.alerts import events, transitions
from monitor.alerts.message import Message
from monitor.drift import rejects
from monitor.drift.model import Incident
from monitor.store.state import drift_state
from monitor.store.state import incidents as store
from monitor.store.traffic import drift_requests
from monitor.text import duration, moment
from monitor.workspace import Workspace

_KEY = "incident/"
# Logs that are shipped once a day are still news.
_FRESH = timedelta(hours=26)
_LINKED_EXAMPLES = 3


def send(ws: Workspace, now: datetime, *, listening: bool) -> None:
    """Until the daemon has been `listening` a while, a lack of traffic may be its own doing."""
    sent = {alert.key: alert.message for alert in events.firing(ws) if alert.key.startswith(_KEY)}
    still_open = {f"{_KEY}{row['id']}": row for row in store.search(ws.db, None, None, True)}
    for key in sorted(sent.keys() - still_open.keys()):
        resolve(ws, int(key.removeprefix(_KEY)), now)
    for key, row in still_open.items():
        if row["severity"] == "notice" and row["family"] != "model":
            continue
        incident = Incident.from_row(row)
        message, pipeline = _opening(incident), incident.pipeline
        if key in sent:
            # This sends nothing, and keeps the stored text in step as the evidence grows.
            due = list(sent[key].lines) != message.lines
        else:
            due = incident.status(now) == "open" and _is_news(ws, incident, now, listening)
        if not due:
            continue
        if incident.severity == "alert":
            transitions.fire(ws, key, message, pipeline=pipeline, severity="alert", now=now)
        else:
            transitions.announce(ws, key, message, pipeline=pipeline, now=now)


def resolve(ws: Workspace, incident_id: int, now: datetime) -> None:
    """Does nothing unless the alert was sent."""
    row = store.by_id(ws.db, incident_id)
    if row:
        message = _closing(ws, Incident.from_row(row))
    else:
        line = "Records that arrived late show that it was no fault, or part of another incident."
        message = Message(f"Incident {incident_id}", [line])
    transitions.resolve(ws, f"{_KEY}{incident_id}", message, now=now)


def _is_news(ws: Workspace, incident: Incident, now: datetime, listening: bool) -> bool:
    if incident.pipeline is None:
        # Whoever loads a file sees its rejects at once.
        last = drift_requests.last_reject(ws.db, except_source="file")
        return last is not None and last > now - rejects.OVER_AFTER
    progress = drift_state.progress(ws.db).get(incident.pipeline)
    if progress and progress.unread:
        # The requests still to be analysed may show that it has ended.
        return False
    if incident.family == "traffic":
        return listening and progress is not None and progress.live
    latest = (progress and progress.analysed_through) or incident.detected_at
    return max(latest, incident.detected_at) > now - _FRESH


def _opening(incident: Incident) -> Message:
    examples = [
        (f"Example {number}", f"/requests/{example.seq}")
        for number, example in enumerate(incident.examples[:_LINKED_EXAMPLES], start=1)
    ]
    lines = [
        incident.summary.removeprefix(f"{incident.title}. "),
        f"Inspect first: {incident.inspect}",
    ]
    return Message(_heading(incident), lines, [_link(incident), *examples])


def _closing(ws: Workspace, incident: Incident) -> Message:
    if incident.accepted_by:
        line = f"Accepted as the new normal by {incident.accepted_by}."
    else:
        ended_at = incident.ended_at or incident.detected_at
        when = moment(ended_at, ws.settings.schedule.timezone)
        line = f"It ended at {when}, after {duration(ended_at - incident.began_at)}."
    return Message(_heading(incident), [line], [_link(incident)])


def _heading(incident: Incident) -> str:
    return f"{incident.pipeline}: {incident.title}" if incident.pipeline else incident.title


def _link(incident: Incident) -> tuple[str, str]:
    return f"Incident {incident.id}", f"/incidents/{incident.id}"
