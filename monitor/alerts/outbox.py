"""Deliver events at least once, in order for each alert: send first, then record."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from monitor.alerts.channel import Channel, DeliveryFailed, MessageRefused
from monitor.alerts.channels import alertmanagers, configured
from monitor.alerts.events import Event, events_since, firing
from monitor.alerts.message import Message
from monitor.store.state import outbox
from monitor.workspace import Workspace

if TYPE_CHECKING:
    from monitor.alerts.alertmanager import Alertmanager

log = logging.getLogger(__name__)

# A channel that was only just set up gets nothing older than this.
_STILL_NEWS = timedelta(days=7)
_LONGEST_BACKOFF = timedelta(minutes=5)
_RETRY_REFUSED = timedelta(hours=1)
# Keeps one turn short, so that a long backlog does not make the job look overdue.
_MOST_SENDS_A_TURN = 20


def deliver(ws: Workspace, now: datetime, only: Sequence[Channel] | None = None) -> None:
    """Log the new events, and send whatever is due to each channel, or to `only` these."""
    # A message that cannot be recorded as sent would go out again every second.
    if ws.db.problem:
        return
    channels, began = configured(ws.settings), time.monotonic()
    names = {channel.name for channel in channels}
    if outbox.is_idle(ws.db, names):
        return
    with ws.db.lease("alerts"):
        outbox.set_channels(ws.db, names, now - _STILL_NEWS)
        for event in map(Event.from_row, outbox.take_unlogged(ws.db)):
            is_alarm = event.kind == "firing" and event.severity == "alert"
            text = " | ".join([event.headline, *event.message.lines])
            log.log(logging.WARNING if is_alarm else logging.INFO, "%s", text)
    for channel in channels if only is None else only:
        with ws.db.lease(f"channel {channel.name}"):
            _send_due(ws, channel, now, began)


def repeat_to_alertmanager(
    ws: Workspace, now: datetime, only: Sequence["Alertmanager"] | None = None
) -> None:
    for replica in alertmanagers(ws.settings) if only is None else only:
        # A repeat that overlapped a resolve would open the alert again.
        with ws.db.lease(f"channel {replica.name}"):
            # Events first: an alert that opens again meanwhile must not be taken for resolved.
            recent = events_since(ws, replica.repeats_resolves_since(now))
            replica.repeat(firing(ws), recent, now)


def send_test(channel: Channel, now: datetime) -> str:
    """Post a test alert that ends by itself, without storing it. Says how that went."""
    from monitor.alerts.alertmanager import Alertmanager

    message = Message("Test alert from ragmon", ["Nothing is wrong."], [("Open ragmon", "/")])
    test = Event("test", None, "notice", now, message, 0, "firing", now)
    if isinstance(channel, Alertmanager):
        return channel.send_test(test, now)
    channel.send(test, now)
    channel.send(replace(test, kind="resolved"), now)
    return "took a test alert and its resolution"


def _send_due(ws: Workspace, channel: Channel, now: datetime, began: float) -> None:
    held_keys: set[str] = set()
    sends = 0
    for delivery in outbox.waiting(ws.db, channel.name):
        if delivery.key in held_keys:
            continue
        if not delivery.is_due(now):
            if not delivery.refused:
                return
            held_keys.add(delivery.key)
            continue
        sends += 1
        if not _send(ws, channel, delivery, now, began) or sends == _MOST_SENDS_A_TURN:
            return


def _send(
    ws: Workspace, channel: Channel, delivery: outbox.Delivery, now: datetime, began: float
) -> bool:
    # A store that can be read and not written would have it sent again every second.
    unrecorded: set[outbox.Delivery] = ws.db.cached("unrecorded deliveries", set)
    try:
        if delivery not in unrecorded:
            channel.send(Event.from_row(outbox.event_of(ws.db, delivery)), now)
    except DeliveryFailed as error:
        refused = isinstance(error, MessageRefused)
        backoff = min(timedelta(seconds=2 ** min(delivery.attempts, 10)), _LONGEST_BACKOFF)
        wait = _RETRY_REFUSED if refused else max(backoff, error.retry_after)
        log.warning(
            "Cannot deliver to %s: %s. Next try in %d s", channel.name, error, wait.total_seconds()
        )
        # The wait starts at the reply, which can come long after the turn began.
        retry_at = now + timedelta(seconds=time.monotonic() - began) + wait
        outbox.record_failure(ws.db, delivery, str(error), refused, now, retry_at)
        return False
    unrecorded.add(delivery)
    outbox.record_delivery(ws.db, delivery)
    unrecorded.remove(delivery)
    return True
