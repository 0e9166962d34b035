"""The plain webhook channel: each event as one JSON object."""

from dataclasses import dataclass
from datetime import datetime

from httpx import Response
from pydantic import SecretStr

from monitor.alerts import http
from monitor.alerts.events import Event


@dataclass
class Webhook:
    url: SecretStr
    token: SecretStr | None
    base_url: str
    name: str = "webhook"

    def send(self, event: Event, now: datetime) -> None:
        reply = self._call("POST", event.as_json(self.base_url), self.token)
        http.require_success(reply, "webhook.url and webhook.token")

    def check(self) -> str:
        # A receiver need only know POST, so any status shows that it is there.
        reply = self._call("OPTIONS")
        return f"{reply.url.host} answers; only a test message can prove the path and token"

    def _call(self, method: str, body: object = None, token: SecretStr | None = None) -> Response:
        url = self.url.get_secret_value()
        return http.request(method, url, "webhook.url", body, token, status_only=True)
