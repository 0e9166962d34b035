"""The Slack channel, through an incoming webhook or a bot token."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from http.client import HTTPException
from typing import Any

from pydantic import SecretStr
from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError

from monitor.alerts.channel import TIMEOUT_SECONDS, DeliveryFailed, MessageRefused, failure
from monitor.alerts.events import Event
from monitor.alerts.slack_layout import layout

# The outbox retries. The SDK's own retries can post twice.
# The SDK also logs the body of an error page, which can repeat the URL.
_SILENT = logging.getLogger("slack_sdk.silent")
_SILENT.disabled = True
_CLIENT_OPTIONS: dict[str, Any] = {
    "timeout": TIMEOUT_SECONDS,
    "retry_handlers": [],
    "logger": _SILENT,
}

_NEW_WEBHOOK = "create a new incoming webhook and set slack.webhook_url"
_NEW_TOKEN = "check slack.bot_token"
# Slack's error codes that only a person can put right, with the way to do it.
_FIXES = {
    "no_service": _NEW_WEBHOOK,
    "no_team": _NEW_WEBHOOK,
    "no_active_hooks": _NEW_WEBHOOK,
    "invalid_token": _NEW_WEBHOOK,
    "channel_is_archived": _NEW_WEBHOOK,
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
        client = WebhookClient(self.url.get_secret_value(), **_CLIENT_OPTIONS)
        with _network_errors():
            reply = client.send_dict(layout(event, self.base_url, now))
        if not 200 <= reply.status_code < 300:
            raise _slack_failure(reply.status_code, reply.body, reply.headers)
        # A mistyped webhook, or a proxy's login, redirects to a page that answers 200.
        if reply.body.lstrip().startswith("<"):
            raise DeliveryFailed("a web page answered in place of Slack; check slack.webhook_url")

    def check(self) -> str:
        from monitor.alerts import http

        # A GET posts nothing, and Slack still says when the webhook is gone.
        reply = http.request("GET", self.url.get_secret_value(), "slack.webhook_url")
        if reply.text in _FIXES:
            raise _slack_failure(reply.status_code, reply.text, reply.headers)
        return f"{reply.url.host} answers; only a test message can prove the webhook"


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
        client = WebClient(self.token.get_secret_value(), self.api_url, **_CLIENT_OPTIONS)
        try:
            with _network_errors():
                return client.api_call(method, json=body)
        except SlackApiError as error:
            reply = error.response
            raise _slack_failure(reply.status_code, reply.get("error", ""), reply.headers) from None


@contextmanager
def _network_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DeliveryFailed(f"no answer from Slack ({getattr(error, 'reason', error)})") from None
    except (HTTPException, ValueError) as error:
        # The text of these can hold the URL.
        raise DeliveryFailed(f"no usable answer from Slack ({type(error).__name__})") from None


def _slack_failure(status: int, code: str, headers: Mapping[str, str]) -> DeliveryFailed:
    """Only a known code is repeated: any other body might hold the URL."""
    if code in _FIXES:
        return DeliveryFailed(f"Slack answered {code}; {_FIXES[code]}")
    if code in _BAD_MESSAGE:
        return MessageRefused(f"Slack answered {code}")
    # The bot API reports its errors with status 200.
    answer = code if status == 200 and code.isidentifier() else f"HTTP {status}"
    return failure(f"Slack answered {answer}", status, headers)
