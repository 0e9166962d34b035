import logging
import resource
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from monitor.alerts.message import Message
from monitor.alerts.outbox import deliver
from monitor.alerts.transitions import fire, resolve
from monitor.errors import StoreUnavailable
from monitor.exporter.alerts import COLLECTOR
from monitor.exporter.registry import render
from monitor.store.state.outbox import backlog
from tests.support.slack import SlackStandIn
from tests.support.workspace import configured

NOW = datetime(2026, 12, 14, 10, tzinfo=UTC)


@pytest.fixture
def with_slack(ws, slack):
    return configured(ws, slack={"webhook_url": slack.webhook_url})


def after(**span):
    return NOW + timedelta(**span)


def raise_alert(ws, name, now=NOW):
    fire(ws, name, Message(name), pipeline="docs", severity="alert", now=now)


def titles(slack):
    return [text.splitlines()[0].split(" ", 1)[1] for text in slack.texts()]


def test_each_event_is_sent_once_and_in_order(with_slack, slack):
    raise_alert(with_slack, "first")
    raise_alert(with_slack, "second")
    resolve(with_slack, "first", Message("first"), now=NOW)
    for second in range(3):
        deliver(with_slack, after(seconds=second))
    assert titles(slack) == ["first", "second", "Resolved: first"]


def test_an_hour_of_outage_delays_messages_and_loses_none(with_slack, slack):
    slack.failure = (503, "", {})
    raise_alert(with_slack, "first")
    for second in range(0, 3600, 20):
        if second == 1800:
            resolve(with_slack, "first", Message("first"), now=after(seconds=second))
            raise_alert(with_slack, "second", after(seconds=second))
        deliver(with_slack, after(seconds=second))
    assert 12 <= slack.attempts <= 21
    scrape = render(COLLECTOR.collect(with_slack, after(hours=1))).decode()
    assert 'ragmon_outbox_waiting{channel="slack"} 3.0' in scrape
    assert 'ragmon_outbox_oldest_age_seconds{channel="slack"} 3600.0' in scrape
    assert 'ragmon_alerts_firing{pipeline="docs",severity="alert"} 1.0' in scrape

    slack.failure = None
    deliver(with_slack, after(minutes=66))
    assert titles(slack) == ["first", "Resolved: first", "second"]
    assert "dates from 2026-12-14 10:00 UTC" in slack.texts()[0]
    assert [(left.waiting, left.last_error) for left in backlog(with_slack.db)] == [(0, None)]


@pytest.mark.parametrize(("header", "wait"), [("90", 90), ("9999999", 3600), ("soon", 1)])
def test_retry_after_holds_back_the_whole_channel(with_slack, slack, header, wait):
    slack.failure = (429, "rate_limited", {"retry-after": header})
    raise_alert(with_slack, "first")
    deliver(with_slack, NOW)
    slack.failure = None
    raise_alert(with_slack, "second")
    deliver(with_slack, after(seconds=wait - 0.5))
    assert slack.attempts == 1
    deliver(with_slack, after(seconds=wait + 60))
    assert titles(slack) == ["first", "second"]


def test_a_clock_set_back_does_not_stall_delivery(with_slack, slack):
    slack.failure = (500, "", {})
    raise_alert(with_slack, "first")
    deliver(with_slack, NOW)
    slack.failure = None
    deliver(with_slack, after(days=-1))
    assert titles(slack) == ["first"]


def test_a_refused_message_holds_back_only_its_own_alert(with_slack, slack):
    slack.failure = (400, "invalid_blocks", {})
    raise_alert(with_slack, "refused")
    resolve(with_slack, "refused", Message("refused"), now=NOW)
    raise_alert(with_slack, "other")
    deliver(with_slack, NOW)
    slack.failure = None
    deliver(with_slack, after(seconds=1))
    assert titles(slack) == ["other"]
    deliver(with_slack, after(minutes=61))
    assert titles(slack) == ["other", "refused", "Resolved: refused"]


def test_a_full_disk_does_not_repeat_a_message(with_slack, slack):
    slack.failure = (500, "", {})
    raise_alert(with_slack, "first")
    deliver(with_slack, NOW)
    slack.failure = None
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        for minute in range(1, 6):
            with suppress(StoreUnavailable):
                deliver(with_slack, after(minutes=minute))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert titles(slack) == ["first"]
    with_slack.db.upkeep()
    deliver(with_slack, after(minutes=6))
    assert titles(slack) == ["first"]
    assert backlog(with_slack.db)[0].waiting == 0


def test_a_channel_that_is_down_does_not_hold_up_another(ws, slack):
    with SlackStandIn() as receiver:
        receiver.failure = (500, "", {})
        hooks = {"slack": {"webhook_url": slack.webhook_url}, "webhook": {"url": receiver.url}}
        raise_alert(ws, "first")
        deliver(configured(ws, **hooks), NOW)
    assert titles(slack) == ["first"]
    assert {left.channel: left.waiting for left in backlog(ws.db)} == {"slack": 0, "webhook": 1}


def test_without_a_channel_an_alert_is_logged_once(ws, caplog):
    fire(ws, "key", Message("Recall dropped", ["0.55"]), pipeline=None, severity="alert", now=NOW)
    deliver(ws, NOW)
    deliver(ws, NOW)
    assert [entry[1:] for entry in caplog.record_tuples] == [
        (logging.WARNING, "Recall dropped | 0.55")
    ]


def test_an_alert_raised_without_the_secret_waits_however_long_the_daemon_is_down(
    ws, with_slack, slack
):
    deliver(with_slack, NOW)
    raise_alert(ws, "from a command")
    assert backlog(ws.db)[0].waiting == 1
    deliver(with_slack, after(days=30))
    assert titles(slack) == ["from a command"]


def test_a_new_channel_gets_only_recent_events_that_no_daemon_has_handled(ws, with_slack, slack):
    raise_alert(ws, "logged by a daemon", after(days=89))
    deliver(ws, after(days=89))
    raise_alert(ws, "months old")
    raise_alert(ws, "before the weekend", after(days=87))
    deliver(with_slack, after(days=90))
    assert titles(slack) == ["before the weekend"]


@pytest.mark.parametrize(("days", "expected"), [(1, ["waiting"]), (90, [])])
def test_a_channel_put_back_gets_its_backlog_only_while_it_is_news(
    ws, with_slack, slack, days, expected
):
    slack.failure = (500, "", {})
    raise_alert(ws, "waiting")
    deliver(with_slack, NOW)
    deliver(ws, NOW)
    assert backlog(ws.db) == []
    slack.failure = None
    deliver(with_slack, after(days=days))
    assert titles(slack) == expected
