"""HTTP requests to URLs that are themselves secrets."""

import httpx
from pydantic import SecretStr

from monitor.alerts.channel import TIMEOUT_SECONDS, DeliveryFailed, failure


def request(
    method: str, url: str, setting: str, body: object = None, token: SecretStr | None = None
) -> httpx.Response:
    """Any reply is returned. `setting` names the URL in errors."""
    headers = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}
    try:
        return httpx.request(method, url, json=body, headers=headers, timeout=TIMEOUT_SECONDS)
    except httpx.HTTPError as error:
        raise DeliveryFailed(
            f"no answer from {httpx.URL(url).host} ({error}); check {setting} and the network"
        ) from None


def require_success(reply: httpx.Response, setting: str) -> None:
    # The body stays out of the error, because error pages often repeat the URL.
    if not reply.is_success:
        reason = f"{reply.url.host} answered HTTP {reply.status_code}; check {setting}"
        raise failure(reason, reply.status_code, reply.headers)
