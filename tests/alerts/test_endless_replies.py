"""No reply, however slow or long, holds an outgoing call, another channel or a shutdown."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from monitor import shutdown
from monitor.alerts import http
from monitor.alerts.channel import DeliveryFailed
from monitor.alerts.channels import configured
from monitor.alerts.message import Message
from monitor.alerts.outbox import send_test
from monitor.alerts.transitions import fire
from monitor.config.judge import JudgeSettings
from monitor.config.settings import Settings
from monitor.errors import RagmonError, StoreUnavailable
from monitor.evaluate import Endpoint
from monitor.judge.check import check as check_judge
from monitor.judge.grading import grade_answers
from monitor.quality.grades import Answer
from monitor.workspace import open_workspace
from tests.support.daemon import eventually
from tests.support.workspace import record, store

SLOW = ["silent", "dripping headers", "dripping body"]
LONG = ["endless body", "gzip bomb"]


@pytest.fixture
def impatient(monkeypatch, request):
    """Seconds to wait: few for a slow reply, and enough for a long one to pass its limit."""
    seconds = 30 if request.getfixturevalue("manner") in LONG else 0.2
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", seconds)
    return seconds


@pytest.mark.parametrize("manner", SLOW + LONG)
def test_each_channel_gives_up_and_hangs_up(endless, impatient, manner):
    endless.manner, url = manner, f"{endless.url}/secret"
    for section in (
        {"slack": {"webhook_url": url}},
        {"slack": {"bot_token": "secret", "channel": "c", "api_url": url}},
        {"alertmanager": {"url": url}},
    ):
        [channel] = configured(Settings(**section))
        cause = "no whole reply within 0.2 s" if manner in SLOW else "the reply is over 1"
        with pytest.raises(DeliveryFailed, match=cause) as failed:
            channel.check()
        assert "secret" not in str(failed.value)
    eventually(lambda: not endless.open)


@pytest.mark.parametrize("manner", ["dripping body", *LONG])
def test_a_webhook_that_says_200_has_the_message_whatever_follows(endless, manner):
    endless.manner = manner
    [webhook] = configured(Settings(webhook={"url": endless.url}))
    send_test(webhook, datetime.now(UTC))
    assert endless.calls == 2


@pytest.mark.parametrize("manner", SLOW + LONG)
def test_the_judge_gives_up_and_hangs_up(endless, impatient, manner):
    endless.manner = manner
    judge = {"base_url": endless.url, "model": "m", "timeout_seconds": impatient}
    with pytest.raises(RagmonError, match="timeout_seconds" if manner in SLOW else "is over 8"):
        check_judge(Settings(judge=judge))
    eventually(lambda: not endless.open)


@pytest.mark.parametrize("manner", ["dripping headers", *LONG])
def test_a_retriever_call_gives_up_and_hangs_up(endless, impatient, manner):
    endless.manner = manner
    with pytest.raises(RagmonError, match="Timeout" if manner in SLOW else "over 32 MiB"):
        Endpoint(endless.url)("q", 5, None, impatient)
    eventually(lambda: not endless.open)


def test_a_dripping_slack_holds_up_neither_another_channel_nor_shutdown(
    start_daemon, data_dir, endless, slack, ragmon, tmp_path
):
    golden = tmp_path / "golden.jsonl"
    golden.write_text(json.dumps({"id": "1", "question": "q", "relevant_doc_ids": ["a"]}))
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        store(ws, [record()])
        fire(ws, "k", Message("Drop"), pipeline=None, severity="alert", now=datetime.now(UTC))
    slack.failure = (204, "", {})
    daemon = start_daemon(
        slack__webhook_url=endless.url,
        webhook__url=slack.webhook_url,
        golden__endpoint=endless.url,
        golden__file=golden,
        golden__timeout_seconds=3600,
    )
    eventually(lambda: slack.attempts == 1 and len(endless.open) == 2)
    assert daemon.stop() == 0
    # So both came before Slack's call had timed out.
    assert "Cannot deliver" not in daemon.log and '"error"' not in daemon.log
    shown = ragmon("alerts").out
    assert "slack: 1 waiting" in shown and "webhook: everything is delivered" in shown
    assert "golden set fails" not in shown


def test_shutdown_does_not_wait_for_a_judge_that_asked_for_a_pause(endless, tmp_path):
    endless.manner = "busy"
    settings = JudgeSettings(base_url=endless.url, model="m", cache_dir=tmp_path)
    with ThreadPoolExecutor() as pool:
        grading = pool.submit(grade_answers, settings, [Answer("q", "an answer", ("text",))])
        eventually(lambda: endless.calls)
        shutdown.begin()
        try:
            with pytest.raises(StoreUnavailable, match="stopping"):
                grading.result(30)
        finally:
            shutdown.end()
    assert endless.calls == 1
