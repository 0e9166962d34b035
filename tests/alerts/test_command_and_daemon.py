from datetime import UTC, datetime

from monitor.alerts.message import Message
from monitor.alerts.transitions import announce, fire
from monitor.config.settings import Settings
from monitor.workspace import open_workspace
from tests.support.daemon import eventually
from tests.support.workspace import record, store


def raise_alerts(data_dir):
    """As a command does while no daemon runs, with no channel in its settings."""
    now = datetime.now(UTC)
    drop = Message("[red]Recall dropped", ["0.55 against 0.74"], [("Report", "/reports/2026-W50")])
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        store(ws, [record(pipeline="docs"), record(pipeline="shop")])
        fire(ws, "recall/docs", drop, pipeline="docs", severity="alert", now=now)
        announce(ws, "sample/shop", Message("Queue ready"), pipeline="shop", now=now)


def test_the_command_shows_alerts_where_there_is_no_channel(ragmon, data_dir):
    assert "Nothing is firing" in ragmon("alerts").out
    raise_alerts(data_dir)
    shown = ragmon("alerts").out
    assert shown.count("[red]Recall dropped") == 2
    assert "0.55 against 0.74" in shown and "/reports/2026-W50" in shown
    assert "slack.webhook_url" in shown

    of_shop = ragmon("alerts", "--pipeline", "shop", "--json").json
    assert (of_shop["firing"], [e["title"] for e in of_shop["events"]]) == ([], ["Queue ready"])
    assert ragmon("alerts", "--pipeline", "shpo").status == 2


def test_a_kill_during_delivery_repeats_that_message_and_loses_none(
    start_daemon, data_dir, slack, ragmon
):
    raise_alerts(data_dir)
    slack.replying.clear()
    daemon = start_daemon(slack__webhook_url=slack.webhook_url)
    eventually(lambda: slack.messages)
    daemon.kill()
    slack.replying.set()
    assert "slack: 2 waiting" in ragmon("alerts").out

    start_daemon(slack__webhook_url=slack.webhook_url)
    eventually(lambda: "slack: everything is delivered" in ragmon("alerts").out)
    titles = [text.splitlines()[0] for text in slack.texts()]
    assert titles == ["🔴 [red]Recall dropped", "🔴 [red]Recall dropped", "📋 Queue ready"]


def test_no_channel_puts_its_secret_in_the_most_detailed_log(start_daemon, data_dir, slack, ragmon):
    raise_alerts(data_dir)
    slack.failure = (500, slack.webhook_url, {"Location": slack.webhook_url})
    daemon = start_daemon(
        slack__webhook_url=slack.webhook_url,
        alertmanager__url=slack.webhook_url,
        webhook__url=slack.webhook_url,
        webhook__token="secret-token",
        log__level="debug",
    )
    shown = eventually(lambda: (out := ragmon("alerts").out).count("HTTP 500") == 3 and out)
    assert daemon.log.count("Cannot deliver") >= 3
    assert "secret" not in daemon.log + shown
