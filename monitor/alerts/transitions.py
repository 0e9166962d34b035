"""Decide what is news. Each call joins the caller's transaction and does no network I/O.

Each returns whether it made an event, which the outbox then delivers.
"""

from dataclasses import replace
from datetime import datetime

from monitor.alerts.events import Alert
from monitor.alerts.message import Message, Severity
from monitor.store.state import alerts
from monitor.workspace import Workspace


def fire(
    ws: Workspace,
    key: str,
    message: Message,
    *,
    pipeline: str | None,
    severity: Severity,
    now: datetime,
) -> bool:
    """Open an alert. While it stays open, only a rise from notice to alert is news."""
    with ws.db.transaction():
        current = _firing_under(ws, key)
        escalated = current is not None and (current.severity, severity) == ("notice", "alert")
        if current is None:
            alert = Alert(key, pipeline, severity, now, message)
        else:
            alert = replace(current, message=message)
        if escalated:
            alert = replace(alert, severity=severity)
        alerts.set_firing(ws.db, alert.as_row())
        is_news = current is None or escalated
        if is_news:
            alerts.add_event(ws.db, alert.as_row(), "firing", now, escalated)
        return is_news


def resolve(ws: Workspace, key: str, message: Message, *, now: datetime) -> bool:
    """Close an alert, if it is open."""
    with ws.db.transaction():
        current = _firing_under(ws, key)
        if current is None:
            return False
        alerts.clear_firing(ws.db, key)
        alerts.add_event(ws.db, replace(current, message=message).as_row(), "resolved", now)
        return True


def announce(
    ws: Workspace, key: str, message: Message, *, pipeline: str | None, now: datetime
) -> bool:
    """Say something that needs no resolving, once for each key."""
    with ws.db.transaction():
        if alerts.was_announced(ws.db, key):
            return False
        notice = Alert(key, pipeline, "notice", now, message)
        alerts.add_event(ws.db, notice.as_row(), "announcement", now)
        return True


def is_firing(ws: Workspace, key: str) -> bool:
    return alerts.firing_under(ws.db, key) is not None


def _firing_under(ws: Workspace, key: str) -> Alert | None:
    row = alerts.firing_under(ws.db, key)
    return Alert.from_row(row) if row else None
