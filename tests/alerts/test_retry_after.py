"""A channel and a retriever's endpoint read Retry-After alike."""

import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from monitor.alerts.channel import failure
from monitor.errors import RagmonError
from monitor.evaluate import Endpoint

NEXT_YEAR = format_datetime(datetime.now(UTC) + timedelta(days=365), usegmt=True)
PAST = "Wed, 21 Oct 2015 07:28:00 GMT"


@pytest.mark.parametrize(
    ("header", "channel_wait", "endpoint_waits"),
    [
        ("7", 7, [7, 7]),
        (NEXT_YEAR, 3600, [10, 10]),
        ("9" * 5000, 3600, [10, 10]),
        (PAST, 0, [0.8, 1.6]),
        ("soon", 0, [0.8, 1.6]),
    ],
    ids=["seconds", "date", "huge", "past", "nonsense"],
)
def test_retry_after(retriever, monkeypatch, header, channel_wait, endpoint_waits):
    assert failure("busy", 429, {"RETRY-AFTER": header}).retry_after.total_seconds() == channel_wait
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    retriever.answer, retriever.retry_after = lambda body: 503, header
    with pytest.raises(RagmonError, match="HTTP 503"):
        Endpoint(retriever.url)("q", 5, None, None)
    assert (waits, len(retriever.seen)) == (endpoint_waits, 3)
