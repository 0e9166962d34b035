"""Access tokens for OAUTHBEARER, by OAuth's client credentials grant."""

import re
import threading
import time
from functools import cache
from typing import NamedTuple
from urllib.parse import quote_plus

import httpx
from pydantic import BaseModel, Field, SecretStr, ValidationError

from monitor import outgoing
from monitor.config.kafka import KafkaSettings
from monitor.errors import RagmonError
from monitor.limits import MIB

_TIMEOUT_SECONDS = 5
_UNSTATED_LIFETIME_SECONDS = 120
# Providers ration tokens, and a reader that is refused tries again every few seconds.
_REPLACE_REFUSED_AFTER_SECONDS = 60


class NoToken(RagmonError):
    """The identity provider gave none."""


class _Grant(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]+$")
    expires_in: float | None = Field(default=None, gt=0)


class _Client(NamedTuple):
    url: SecretStr
    client_id: str
    secret: SecretStr
    scope: str | None
    audience: str | None


class AccessTokens:
    """Renews at half of a token's life, well before a broker asks for a new one."""

    def __init__(self, client: _Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._token = ""
        self._asked_at = self._renew_at = self._expires_at = 0.0

    def current(self) -> str:
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                try:
                    grant = _request(self._client)
                except NoToken:
                    if time.time() < self._expires_at:
                        return self._token
                    raise
                lifetime = grant.expires_in or _UNSTATED_LIFETIME_SECONDS
                self._token, self._asked_at = grant.access_token, now
                self._renew_at, self._expires_at = now + lifetime / 2, now + lifetime
            return self._token

    def refused(self) -> None:
        """Its key may have been withdrawn."""
        self._renew_at = min(self._renew_at, self._asked_at + _REPLACE_REFUSED_AFTER_SECONDS)


def access_tokens(settings: KafkaSettings) -> AccessTokens:
    """Shared by every connection with these settings."""
    url, client_id, secret = (
        settings.oauth_token_url,
        settings.sasl_username,
        settings.sasl_password,
    )
    assert url and client_id and secret
    return _shared(_Client(url, client_id, secret, settings.oauth_scope, settings.oauth_audience))


_shared = cache(AccessTokens)


def _request(client: _Client) -> _Grant:
    url, secret = httpx.URL(client.url.get_secret_value()), client.secret.get_secret_value()
    asked = {"grant_type": "client_credentials", "scope": client.scope, "audience": client.audience}
    form = {name: value for name, value in asked.items() if value}
    try:
        with outgoing.client(_TIMEOUT_SECONDS, MIB) as http:
            reply = http.post(
                url, data=form, auth=(quote_plus(client.client_id), quote_plus(secret))
            )
            # Some providers take the secret only in the form.
            if reply.status_code in (400, 401):
                form |= {"client_id": client.client_id, "client_secret": secret}
                reply = http.post(url, data=form)
    except httpx.HTTPError as error:
        cause = "not HTTP, or cut short" if isinstance(error, httpx.ProtocolError) else error
        fix = "check kafka.oauth_token_url and the network"
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            fix = "add its authority to the system's, or name it in SSL_CERT_FILE"
        raise NoToken(f"No token for Kafka from {url.host} ({cause}); {fix}") from None
    try:
        return _Grant.model_validate_json(reply.content)
    except ValidationError:
        # Only the code: the rest of a reply may repeat the secret.
        code = re.search(r'"error"\s*:\s*"([a-z_]{1,40})"', reply.text)
        raise NoToken(
            f"No token for Kafka from {url.host} (HTTP {reply.status_code}"
            f"{f', {code[1]}' if code else ''}); check kafka.oauth_token_url, kafka.sasl_username, "
            "kafka.sasl_password and kafka.oauth_scope"
        ) from None
