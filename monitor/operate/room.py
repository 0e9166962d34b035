"""Warns of a filling disk, and frees room on one."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from monitor.alerts.message import Message
from monitor.alerts.transitions import fire, is_firing, resolve
from monitor.disk.forecast import WARNING_DAYS, forecast, measure
from monitor.workspace import Workspace

if TYPE_CHECKING:
    from monitor.operate.retention import Pruned

_ALERT = "disk"
# Further off than the warning, so that a forecast near it does not alert again and again.
_CLEAR_DAYS = 1.5 * WARNING_DAYS
_ABANDONED_AFTER = timedelta(minutes=10)


def watch_disk(ws: Workspace, now: datetime) -> None:
    if ws.db.is_shared:
        # It may have been moved here because of this alert.
        if is_firing(ws, _ALERT):
            resolve(ws, _ALERT, Message("The store is no longer on that disk"), now=now)
        return
    measure(ws, now)
    found = forecast(ws, now)
    if found and found.is_urgent:
        lines = [found.remedy, "Once it is full, no more requests can be stored."]
        fire(ws, _ALERT, Message(found.headline, lines), pipeline=None, severity="alert", now=now)
    elif found and found.days_left > _CLEAR_DAYS:
        resolve(ws, _ALERT, Message("The disk is no longer about to fill"), now=now)


def prune(ws: Workspace, now: datetime) -> tuple["Pruned", int]:
    """Works on a full disk. Returns what was deleted, and how many bytes smaller the store is."""
    from monitor.operate import retention

    retention.cutoff(ws, now)
    before = ws.db.size_bytes()
    with ws.db.spare_room():
        # Also where nothing has expired: an earlier release may have left what it deleted.
        ws.db.request_compaction()
        pruned = retention.prune(ws, now)
    return pruned, max(before - ws.db.size_bytes(), 0)


def finish_compaction(ws: Workspace, now: datetime) -> None:
    """For work that deleted something, and then failed or was killed."""
    requested = ws.db.compaction_requested_at()
    if requested and abs(now - requested) > _ABANDONED_AFTER:
        ws.db.compact(ws.stopping)
