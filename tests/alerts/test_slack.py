import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from monitor.alerts.channel import DeliveryFailed
from monitor.alerts.channels import configured
from monitor.alerts.events import Event
from monitor.alerts.message import Message
from monitor.alerts.outbox import send_test
from monitor.alerts.slack_layout import layout
from monitor.config.settings import Settings
from monitor.errors import describe_invalid
from tests.support.slack import BOT_TOKEN, CHANNEL, SlackStandIn, within_limits

NOW = datetime(2026, 12, 14, 10, tzinfo=UTC)
DROP = Message("Recall dropped", ["0.55 against 0.74"], [("Report", "/reports/W?pipeline=a&b=c")])


def event(message=DROP):
    return Event("recall/docs", "docs", "alert", NOW, message, 1, "firing", NOW)


def webhook(slack, **changes):
    return _channel({"webhook_url": slack.webhook_url} | changes)


def bot(slack, **changes):
    return _channel(
        {"bot_token": BOT_TOKEN, "channel": CHANNEL, "api_url": slack.api_url} | changes
    )


def _channel(section):
    return configured(Settings(slack=section, http={"public_url": "https://rag.example.org/"}))[0]


@pytest.mark.parametrize("connect", [webhook, bot])
def test_a_message_carries_its_figures_and_an_absolute_link(slack, connect):
    connect(slack).send(event(), NOW)
    assert slack.texts() == [
        "🔴 Recall dropped\n0.55 against 0.74\n"
        "<https://rag.example.org/reports/W?pipeline=a&amp;b=c|Report>"
    ]
    assert slack.messages[0]["text"] == "🔴 Recall dropped\n0.55 against 0.74"


def test_names_and_ids_cannot_ping_anyone_or_break_out_of_a_link():
    ping = "<!channel>"
    body = layout(event(Message(ping, [ping], [(ping, f"/?pipeline=|>{ping}")])), "http://h", NOW)
    assert re.findall("<[^>]*>", json.dumps(body)) == [
        "<http://h/?pipeline=%7C%3E%3C%21channel%3E|&lt;!channel&gt;>"
    ]


TEXT = st.builds(str.__mul__, st.text("a&<\n 😀", max_size=4), st.integers(1, 2000))


@given(TEXT, st.lists(TEXT, max_size=12), st.integers(1, 20), st.lists(st.tuples(TEXT, TEXT)))
def test_any_message_fits_slacks_limits(title, lines, repeats, links):
    body = layout(
        event(Message(title, lines * repeats, links)), "http://h", NOW + timedelta(days=1)
    )
    assert within_limits(body)
    assert not re.search("&(?!amp;|lt;|gt;)", json.dumps(body, ensure_ascii=False))


def test_what_is_cut_from_a_long_message_is_counted():
    body = layout(event(Message("t" * 200, ["x" * 98] * 100)), "http://h", NOW)
    assert body["blocks"][1]["text"]["text"].startswith("t" * 200)
    assert body["blocks"][-1]["text"]["text"].endswith("and 43 more lines; see `ragmon alerts`.")


@pytest.mark.parametrize("connect", [webhook, bot])
@pytest.mark.parametrize("status", [200, 302, 403, 404, 429, 500])
def test_an_error_page_is_a_failure_that_shows_no_secret(slack, connect, status, caplog):
    slack.failure = (status, f"<html>Cannot POST {slack.webhook_url} {BOT_TOKEN}", {})
    with pytest.raises(DeliveryFailed) as failed:
        connect(slack).send(event(), NOW)
    assert slack.attempts == 1
    assert "secret" not in str(failed.value) + caplog.text


@pytest.mark.parametrize("connect", [webhook, bot])
def test_an_unreachable_slack_is_a_failure_that_shows_no_secret(connect, caplog):
    with SlackStandIn() as stopped:
        channel = connect(stopped)
    for attempt in (channel.check, lambda: channel.send(event(), NOW)):
        with pytest.raises(DeliveryFailed, match="Connection refused") as failed:
            attempt()
        assert "secret" not in str(failed.value) + caplog.text


def test_the_bot_honours_retry_after(slack):
    slack.failure = (429, '{"ok": false, "error": "ratelimited"}', {"Retry-After": "30"})
    with pytest.raises(DeliveryFailed) as failed:
        bot(slack).send(event(), NOW)
    assert failed.value.retry_after == timedelta(seconds=30)


@pytest.mark.parametrize("connect", [webhook, bot])
def test_a_check_posts_nothing_and_a_test_does(slack, connect, caplog):
    assert "secret" not in connect(slack).check() + caplog.text
    assert slack.messages == []
    send_test(connect(slack), NOW)
    assert "Test alert" in slack.texts()[0]


def test_wrong_settings_fail_with_the_way_to_fix_them(slack):
    with pytest.raises(DeliveryFailed, match="no_service; create a new incoming webhook"):
        webhook(slack, webhook_url=f"{slack.url}/services/revoked").check()
    with pytest.raises(DeliveryFailed, match=r"invalid_auth; check slack\.bot_token"):
        bot(slack, bot_token="xoxb-wrong").check()
    with pytest.raises(DeliveryFailed, match="channel_not_found"):
        bot(slack, channel="#other").send(event(), NOW)


@pytest.mark.parametrize(
    ("status", "name"), [(403, "action_prohibited"), (400, "too_many_attachments"), (410, "new_2")]
)
def test_any_error_name_of_slacks_reaches_the_user(slack, status, name):
    slack.failure = (status, f"{name}\n", {})
    with pytest.raises(DeliveryFailed, match=f"Slack answered {name}"):
        webhook(slack).send(event(), NOW)
    slack.failure = (status, json.dumps({"ok": False, "error": name}), {})
    with pytest.raises(DeliveryFailed, match=f"Slack answered {name}"):
        bot(slack).send(event(), NOW)


def test_a_check_finds_a_webhook_that_an_admin_has_barred(slack):
    slack.failure = (403, "action_prohibited", {})
    with pytest.raises(DeliveryFailed, match="action_prohibited; ask a Slack admin"):
        webhook(slack).check()


def test_an_echo_of_the_secret_is_not_taken_for_an_error_name(slack):
    slack.failure = (404, "secret", {})
    with pytest.raises(DeliveryFailed, match=r"^Slack answered HTTP 404$"):
        webhook(slack).send(event(), NOW)


def test_a_secret_read_from_a_file_may_end_in_a_newline(slack):
    webhook(slack, webhook_url=f"{slack.webhook_url}\n").send(event(), NOW)
    bot(slack, bot_token=f"{BOT_TOKEN}\n").send(event(), NOW)
    assert len(slack.messages) == 2


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"webhook_url": "hooks.example.org/secret"}, "must be an http"),
        ({"bot_token": "secret"}, "needs a channel"),
        ({"bot_token": "secret\nline", "channel": "c"}, "one line"),
        ({"bot_token": "secret", "channel": "c", "webhook_url": "http://h/secret"}, "not both"),
    ],
)
def test_unusable_settings_name_the_cause_and_not_the_secret(section, cause):
    with pytest.raises(ValidationError) as refused:
        Settings(slack=section)
    assert cause in describe_invalid(refused.value)
    assert "secret" not in describe_invalid(refused.value)
