"""HTTP requests to URLs that are themselves secrets."""

import httpx
from pydantic import SecretStr

from monitor import outgoing
from monitor.alerts.channel import DeliveryFailed, failure
from monitor.limits import MIB

TIMEOUT_SECONDS = 10


def request(
    method: str,
    url: str,
    setting: str,
    body: object = None,
    token: SecretStr | None = None,
    *,
    status_only: bool = False,
) -> httpx.Response:
    """Any reply is returned. `setting` names the URL in errors."""
    headers = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}
    try:
        with outgoing.client(TIMEOUT_SECONDS, 0 if status_only else MIB) as client:
            return client.request(method, url, json=body, headers=headers)
    except httpx.HTTPError as error:
        # This one's text quotes what was answered, which may repeat the URL.
        cause = "not HTTP, or cut short" if isinstance(error, httpx.ProtocolError) else error
        raise DeliveryFailed(
            f"no answer from {httpx.URL(url).host} ({cause}); check {setting} and the network"
        ) from None


def require_success(reply: httpx.Response, setting: str) -> None:
    # The body stays out of the error, because error pages often repeat the URL.
    if not reply.is_success:
        reason = f"{reply.url.host} answered HTTP {reply.status_code}; check {setting}"
        raise failure(reason, reply.status_code, reply.headers)
