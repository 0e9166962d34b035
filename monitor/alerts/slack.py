"""The Slack channel, through an incoming webhook or a bot token."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from httpx import Response
from pydantic import SecretStr

from monitor.alerts import http
from monitor.alerts.channel import DeliveryFailed, MessageRefused, failure
from monitor.alerts.events import Event
from monitor.alerts.slack_layout import layout

_ERROR_NAME = re.compile(r"[a-z][a-z0-9_]{1,63}")
_NEW_WEBHOOK = "create a new incoming webhook and set slack.webhook_url"
_NEW_TOKEN = "check slack.bot_token"
# Slack's error codes that only a person can put right, with the way to do it.
_FIXES = {
    "no_service": _NEW_WEBHOOK,
    "no_team": _NEW_WEBHOOK,
    "no_active_hooks": _NEW_WEBHOOK,
    "invalid_token": _NEW_WEBHOOK,
    "channel_is_archived": _NEW_WEBHOOK,
    "action_prohibited": "ask a Slack admin to let the app post in this channel",
    "restricted_action": "ask a Slack admin to let the app post in this channel",
    "posting_to_general_channel_denied": "post to another channel, or ask a Slack admin",
    "invalid_auth": _NEW_TOKEN,
    "account_inactive": _NEW_TOKEN,
    "token_revoked": _NEW_TOKEN,
    "token_expired": _NEW_TOKEN,
    "missing_scope": "give the bot the chat:write scope",
    "channel_not_found": "check that the channel exists and that the app is in it",
    "not_in_channel": "invite the bot to the channel",
    "is_archived": "set slack.channel to a channel that is not archived",
}
_BAD_MESSAGE = {"invalid_payload", "invalid_blocks", "msg_too_long", "msg_blocks_too_long"}


@dataclass
class SlackWebhook:
    url: SecretStr
    base_url: str
    name: str = "slack"

    def send(self, event: Event, now: datetime) -> None:
        reply = self._call("POST", layout(event, self.base_url, now))
        if not reply.is_success:
            raise _slack_failure(reply, reply.text, self.url)
        # A mistyped webhook, or a proxy's login, can be a page that answers 200.
        if reply.text.lstrip().startswith("<"):
            raise DeliveryFailed("a web page answered in place of Slack; check slack.webhook_url")

    def check(self) -> str:
        # A GET posts nothing, and Slack still says when the webhook is gone or barred.
        reply = self._call("GET")
        barred = reply.status_code in (403, 404, 410) and _ERROR_NAME.fullmatch(reply.text.strip())
        if barred or reply.text.strip() in _FIXES:
            raise _slack_failure(reply, reply.text, self.url)
        return f"{reply.url.host} answers; only a test message can prove the webhook"

    def _call(self, method: str, body: object = None) -> Response:
        return http.request(method, self.url.get_secret_value(), "slack.webhook_url", body)


@dataclass
class SlackBot:
    token: SecretStr
    channel: str
    api_url: str
    base_url: str
    name: str = "slack"

    def send(self, event: Event, now: datetime) -> None:
        self._call("chat.postMessage", channel=self.channel, **layout(event, self.base_url, now))

    def check(self) -> str:
        identity = self._call("auth.test")
        return f"the token is valid: {identity.get('user')} in {identity.get('team')}"

    def _call(self, method: str, **body: Any) -> Any:
        url = f"{self.api_url.rstrip('/')}/{method}"
        reply = http.request("POST", url, "slack.api_url", body, self.token)
        try:
            answer = dict(reply.json())
        except (ValueError, TypeError, RecursionError):
            answer = {}
        # The API reports its errors with status 200.
        if not (reply.is_success and answer.get("ok")):
            raise _slack_failure(reply, str(answer.get("error")), self.token)
        return answer


def _slack_failure(reply: Response, said: str, secret: SecretStr) -> DeliveryFailed:
    """Only an error's name is repeated: any other text might hold the secret."""
    name, status = said.strip(), reply.status_code
    if name in _FIXES:
        return DeliveryFailed(f"Slack answered {name}; {_FIXES[name]}")
    if name in _BAD_MESSAGE:
        return MessageRefused(f"Slack answered {name}")
    is_name = _ERROR_NAME.fullmatch(name) and name not in secret.get_secret_value()
    answer = f"{name} (HTTP {status})" if is_name else f"HTTP {status}"
    return failure(f"Slack answered {answer}", status, reply.headers)
