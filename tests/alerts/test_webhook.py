import json
from datetime import UTC, datetime

import pytest

from monitor.alerts.channels import configured as channels
from monitor.alerts.message import Message
from monitor.alerts.outbox import deliver
from monitor.alerts.transitions import fire
from monitor.store.state.outbox import backlog
from tests.support.slack import SlackStandIn
from tests.support.workspace import configured

NOW = datetime(2026, 12, 14, 10, tzinfo=UTC)


class Receiver(SlackStandIn):
    """Takes any JSON."""

    def answer(self, path, headers, body):
        self.messages.append((headers["Authorization"], json.loads(body)))
        return self.failure or (204, "", {})


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture
def hooked(ws, receiver):
    webhook = {"url": receiver.webhook_url, "token": "secret-token"}
    return configured(ws, webhook=webhook, http={"public_url": "https://rag.example.org"})


def fire_drop(ws):
    message = Message("Recall dropped", ["id \ud800\x1b"], [("Report", "/reports/2026-W50")])
    fire(ws, "recall/docs", message, pipeline="docs", severity="alert", now=NOW)


def test_the_webhook_gets_the_documented_object_and_its_token(hooked, receiver):
    fire_drop(hooked)
    deliver(hooked, NOW)
    [(authorization, body)] = receiver.messages
    assert authorization == "Bearer secret-token"
    assert body == {
        "id": 1,
        "kind": "firing",
        "at": "2026-12-14T10:00:00+00:00",
        "key": "recall/docs",
        "pipeline": "docs",
        "severity": "alert",
        "since": "2026-12-14T10:00:00+00:00",
        "title": "Recall dropped",
        "lines": ["id \ufffd\ufffd"],
        "links": [{"label": "Report", "url": "https://rag.example.org/reports/2026-W50"}],
    }


@pytest.mark.parametrize("status", [302, 400, 401, 500])
def test_anything_but_success_keeps_the_message_and_shows_no_secret(
    hooked, receiver, status, caplog
):
    receiver.failure = (status, receiver.webhook_url, {"Location": receiver.webhook_url})
    fire_drop(hooked)
    deliver(hooked, NOW)
    [left] = backlog(hooked.db)
    assert (left.waiting, len(receiver.messages)) == (1, 1)
    assert f"HTTP {status}" in left.last_error
    assert "secret" not in left.last_error + caplog.text


def test_a_check_posts_nothing(hooked, receiver):
    assert "127.0.0.1 answers" in channels(hooked.settings)[0].check()
    assert receiver.messages == []
