"""The Alertmanager channel, one for each replica. It takes states, so it gets no announcements."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from httpx import URL
from pydantic import BaseModel, SecretStr, TypeAdapter, ValidationError

from monitor.alerts import http
from monitor.alerts.channel import DeliveryFailed
from monitor.alerts.events import Alert, Event

# A quarter of an hour's worth, as Prometheus repeats its own resolves.
_REPEATS_OF_A_RESOLVE = 60
# Alertmanager resolves an alert that is not repeated in time. With a long lease, a daemon that
# is down for the night does not pass for a recovery.
_LEASE = timedelta(days=3)
# It takes an end that lies in its own future for no resolve at all, and keeps the lease.
_CLOCK_SKEW = timedelta(seconds=30)
# Longer than the usual group_wait and group_interval.
_TEST_MINUTES = 10
_SEVERITIES = {"alert": "critical", "notice": "info"}
_SETTING = "alertmanager.url"


class _Receiver(BaseModel):
    name: str


class _Status(BaseModel):
    state: str


class _Routed(BaseModel):
    receivers: list[_Receiver]
    status: _Status


@dataclass
class Alertmanager:
    url: SecretStr
    base_url: str
    name: str
    repeat_seconds = 15
    _repeated_at: deque[datetime] = field(
        default_factory=lambda: deque(maxlen=_REPEATS_OF_A_RESOLVE)
    )

    def send(self, event: Event, now: datetime) -> None:
        alerts = [self._body(event, now + _LEASE)] if event.kind == "firing" else []
        if ended := _ended_by(event):
            alerts.append(self._resolved(ended, now))
        self._post(alerts)

    def repeats_resolves_since(self, now: datetime) -> datetime:
        """Counted in repeats that were taken, so that no outage on either side uses them up."""
        if len(self._repeated_at) < _REPEATS_OF_A_RESOLVE:
            return now - _LEASE
        return min(self._repeated_at)

    def repeat(self, firing: Sequence[Alert], recent: Sequence[Event], now: datetime) -> None:
        """Alertmanager forgets its alerts when it restarts, and replicas do not share them."""
        ended = filter(None, map(_ended_by, recent))
        latest = {_identity(event): self._resolved(event, now) for event in ended}
        latest |= {_identity(alert): self._body(alert, now + _LEASE) for alert in firing}
        self._post(list(latest.values()))
        self._repeated_at.append(now)

    def send_test(self, test: Alert, now: datetime) -> str:
        """It is left to lapse: one that resolves inside group_wait reaches nobody."""
        span = timedelta(minutes=_TEST_MINUTES)
        # A new key, or a second test would pass for the first. An early start skips group_wait.
        test = replace(test, key=f"{test.key}/{now:%Y%m%dT%H%M%S}", since=now - span)
        self._post([self._body(test, now + span)])
        listed = self._call("GET", "alerts?" + urlencode({"filter": f'key="{test.key}"'}))
        try:
            found = TypeAdapter(list[_Routed]).validate_json(listed)
        except ValidationError:
            raise DeliveryFailed(f"the reply is not an Alertmanager's; check {_SETTING}") from None
        if any(one.status.state == "suppressed" for one in found):
            raise DeliveryFailed("took a test alert, but a silence or an inhibition holds it back")
        names = ", ".join(receiver.name for one in found for receiver in one.receivers)
        routed = f" for the receiver {names}" if names else ""
        return f"took a test alert{routed}; it resolves in {_TEST_MINUTES} minutes"

    def check(self) -> str:
        self._call("GET", "status")
        return f"the API at {URL(self.url.get_secret_value()).host} answers"

    def _post(self, alerts: list[dict[str, Any]]) -> None:
        if alerts:
            self._call("POST", "alerts", alerts)

    def _call(self, method: str, path: str, body: object = None) -> bytes:
        url = f"{self.url.get_secret_value().rstrip('/')}/api/v2/{path}"
        reply = http.request(method, url, _SETTING, body)
        http.require_success(reply, _SETTING)
        return reply.content

    def _resolved(self, event: Event, now: datetime) -> dict[str, Any]:
        # Never before its start, unless the clock was set back. A later repeat has the true end.
        earliest = min(event.since, event.at)
        return self._body(event, max(earliest, min(event.at, now - _CLOCK_SKEW)))

    def _body(self, alert: Alert, ends: datetime) -> dict[str, Any]:
        message = alert.message
        links = message.absolute_links(self.base_url)
        labels = {
            "alertname": "Ragmon" + alert.key.partition("/")[0].title().replace("-", ""),
            "key": alert.key,
            "pipeline": alert.pipeline,
            "severity": _SEVERITIES[alert.severity],
        }
        description = [*message.lines, *(f"{label}: {url}" for label, url in links)]
        return {
            "labels": {name: value for name, value in labels.items() if value},
            "annotations": {"summary": message.title, "description": "\n".join(description)},
            # It refuses an end before the start, which a clock set back would give.
            "startsAt": min(alert.since, ends).isoformat(),
            "endsAt": ends.isoformat(),
            "generatorURL": links[0][1] if links else self.base_url,
        }


def _ended_by(event: Event) -> Event | None:
    if event.kind == "resolved":
        return event
    # Labels are an alert's identity, so the notice would otherwise stay open beside it.
    return replace(event, severity="notice") if event.escalated else None


def _identity(alert: Alert) -> tuple[str | None, ...]:
    return alert.key, alert.pipeline, alert.severity
