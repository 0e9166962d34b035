"""The Alertmanager channel. It takes states, so announcements are not sent to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from pydantic import SecretStr

from monitor.alerts import http
from monitor.alerts.events import Alert, Event

# Alertmanager resolves an alert that is not repeated in time. With a long lease, a daemon that
# is down for the night does not pass for a recovery.
_LEASE = timedelta(days=3)
_SEVERITIES = {"alert": "critical", "notice": "info"}
_SETTING = "alertmanager.url"


@dataclass
class Alertmanager:
    url: SecretStr
    base_url: str
    name: str = "alertmanager"

    def send(self, event: Event, now: datetime) -> None:
        if event.kind == "announcement":
            return
        alerts = [self._body(event, event.at if event.kind == "resolved" else now + _LEASE)]
        if event.escalated:
            # Labels are an alert's identity, so the notice would otherwise stay open beside it.
            alerts.append(self._body(replace(event, severity="notice"), event.at))
        self._post(alerts)

    def repeat(self, firing: Sequence[Alert], now: datetime) -> None:
        """Alertmanager forgets its alerts when it restarts."""
        self._post([self._body(alert, now + _LEASE) for alert in firing])

    def check(self) -> str:
        reply = http.request("GET", self._api("status"), _SETTING)
        http.require_success(reply, _SETTING)
        return f"the API at {reply.url.host} answers"

    def _api(self, path: str) -> str:
        return f"{self.url.get_secret_value().rstrip('/')}/api/v2/{path}"

    def _post(self, alerts: list[dict[str, Any]]) -> None:
        http.require_success(http.request("POST", self._api("alerts"), _SETTING, alerts), _SETTING)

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
