"""Where alerts are sent."""

import json
import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, SecretStr, model_validator
from pydantic_settings import NoDecode

from monitor.config.section import SettingsTable


def _blank_is_unset(value: object) -> object:
    # Compose files pass empty variables, and secret files end in a newline.
    return value.strip() or None if isinstance(value, str) else value


def _http_url(value: SecretStr) -> SecretStr:
    try:
        return SecretStr(str(HttpUrl(value.get_secret_value())))
    except ValueError:
        raise ValueError("must be an http:// or https:// URL") from None


def _listed(value: object) -> object:
    if isinstance(value, str):
        # A comma alone may be part of a password.
        is_json = value.lstrip().startswith("[")
        value = json.loads(value) if is_json else re.split(r",\s*(?=https?://)", value)
    given = value if isinstance(value, list | tuple) else [value]
    return [url for url in map(_blank_is_unset, given) if url is not None]


def _header_value(value: SecretStr) -> SecretStr:
    token = value.get_secret_value()
    if not (token.isascii() and token.isprintable()):
        raise ValueError("must be one line of plain ASCII")
    return value


SecretUrl = Annotated[
    Annotated[SecretStr, AfterValidator(_http_url)] | None, BeforeValidator(_blank_is_unset)
]
SecretUrls = Annotated[
    list[Annotated[SecretStr, AfterValidator(_http_url)]], NoDecode, BeforeValidator(_listed)
]
Token = Annotated[
    Annotated[SecretStr, AfterValidator(_header_value)] | None, BeforeValidator(_blank_is_unset)
]


class SlackSettings(SettingsTable):
    webhook_url: SecretUrl = None
    """An incoming webhook to post to. Set either this or `bot_token`."""
    bot_token: Token = None
    """A bot token (`xoxb-...`) with the `chat:write` scope."""
    channel: str | None = None
    """The name or id of the channel that the bot posts to."""
    api_url: HttpUrl = HttpUrl("https://slack.com/api/")
    """Where the bot reaches Slack's API."""

    @model_validator(mode="after")
    def _one_way_to_post(self) -> Self:
        if self.webhook_url and self.bot_token:
            raise ValueError("set webhook_url or bot_token, not both")
        if self.bot_token and not self.channel:
            raise ValueError("bot_token needs a channel to post to")
        return self


class AlertmanagerSettings(SettingsTable):
    url: SecretUrls = Field(default=[])
    """The base URL of a Prometheus Alertmanager, or a list with that of each replica. A URL may
    hold `user:password@`."""


class WebhookSettings(SettingsTable):
    url: SecretUrl = None
    """A URL that gets every alert and announcement as a JSON POST."""
    token: Token = None
    """Sent with each POST as a bearer token."""
