"""Sends each open alert once, says when it gets worse, and resolves it. History is never sent."""

from datetime import datetime, timedelta

from monitor.alerts import events, transitions
from monitor.alerts.message import Message
from monitor.drift.incidents import worsening
from monitor.drift.incidents.worsening import Told
from monitor.drift.model import REJECTS_OVER_AFTER, Incident
from monitor.store.database import Row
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
        if row["severity"] == "alert":
            _send_alert(ws, row, sent.get(key), now, listening)
        elif key in sent:
            resolve(ws, row["id"], now)
        elif row["family"] == "model":
            incident = Incident.from_row(row)
            if incident.response(now) == "open" and _is_news(ws, incident, now, listening):
                transitions.announce(ws, key, _opening(incident), pipeline=row["pipeline"], now=now)


def note_told(ws: Workspace, incident: Incident) -> None:
    """Records its present size, beyond which it is news again."""
    progress = drift_state.progress(ws.db).get(incident.pipeline or "")
    told = worsening.told(
        incident, (progress and progress.analysed_through) or incident.detected_at
    )
    store.mark(ws.db, incident.id, {"told": told.model_dump_json()})


def _send_alert(
    ws: Workspace, row: Row, sent: Message | None, now: datetime, listening: bool
) -> None:
    incident = Incident.from_row(row)
    key, message, pipeline = f"{_KEY}{incident.id}", _opening(incident), incident.pipeline
    response = incident.response(now)
    told = row["told"] or (row["told_when_silenced"] if response == "silenced" else None)
    worse = told and worsening.worse(
        incident, Told.model_validate_json(told), answered=response != "open"
    )
    due = bool(worse) or (not sent and response == "open")
    due = due and _is_news(ws, incident, now, listening)
    # Once it is sent, the stored text is kept in step as the evidence grows.
    if not (due or (sent and (list(sent.lines) != message.lines or not told))):
        return
    with ws.db.transaction():
        if due and worse:
            store.lift_silences(ws.db, pipeline, incident.signal, incident.segment)
        if due and worse and sent:
            lines = [f"{worse.evidence.title}. {worse.evidence.sentence}"]
            update = Message(f"Getting worse: {_heading(incident)}", lines, [_link(incident)])
            once = f"worse/{incident.id}/{now.isoformat()}"
            transitions.announce(ws, once, update, pipeline=pipeline, now=now)
        transitions.fire(ws, key, message, pipeline=pipeline, severity="alert", now=now)
        if due or not told:
            note_told(ws, incident)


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
        since = now - REJECTS_OVER_AFTER
        return drift_requests.rejected_since(ws.db, since, except_source="file")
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
    elif not incident.ended_at:
        line = "More requests have shown that retrieval is no worse."
    else:
        ended_at = incident.ended_at
        when = moment(ended_at, ws.settings.schedule.timezone)
        line = f"It ended at {when}, after {duration(ended_at - incident.began_at)}."
    return Message(_heading(incident), [line], [_link(incident)])


def _heading(incident: Incident) -> str:
    return f"{incident.pipeline}: {incident.title}" if incident.pipeline else incident.title


def _link(incident: Incident) -> tuple[str, str]:
    return f"Incident {incident.id}", f"/incidents/{incident.id}"
