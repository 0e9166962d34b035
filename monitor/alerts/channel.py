"""What the outbox needs of a channel, and the ways in which a delivery fails."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Protocol

from monitor.alerts.events import Event
from monitor.errors import RagmonError

_LONGEST_RETRY_SECONDS = 3600
# These find fault with one message. Any other status would meet the next message too.
_REFUSALS = {400, 413, 422}


class DeliveryFailed(RagmonError):
    """The channel takes nothing just now. The text never holds a URL's path or a token."""

    def __init__(self, reason: str, retry_after: timedelta = timedelta(0)) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class MessageRefused(DeliveryFailed):
    """The channel works but will not take this message, so others may go ahead of it."""


class Channel(Protocol):
    name: str

    def send(self, event: Event, now: datetime) -> None:
        """Returns once the other side has the event. Raises DeliveryFailed otherwise."""

    def check(self) -> str:
        """Says what could be verified without posting. Raises DeliveryFailed otherwise."""


def failure(reason: str, status: int, headers: Mapping[str, str]) -> DeliveryFailed:
    """The error for an HTTP reply that is not a success."""
    if status in _REFUSALS:
        return MessageRefused(reason)
    from httpx_retries import Retry

    asked = {name.lower(): value for name, value in headers.items()}.get("retry-after", "")
    try:
        seconds = Retry().parse_retry_after(asked)
    except (ValueError, OverflowError):
        seconds = 0
    return DeliveryFailed(reason, timedelta(seconds=min(seconds, _LONGEST_RETRY_SECONDS)))
