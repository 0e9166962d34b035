from datetime import UTC, datetime, timedelta

import pytest

from monitor.alerts.events import firing, history
from monitor.alerts.message import Message
from monitor.alerts.transitions import announce, fire, is_firing, resolve

NOW = datetime(2026, 12, 14, 10, tzinfo=UTC)
LATER = NOW + timedelta(hours=1)
DROP = Message("Recall dropped", ["0.55 against 0.74"], [("Report", "/reports/2026-W50")])


def fire_drop(ws, severity="alert", message=DROP, now=NOW):
    return fire(ws, "recall/docs", message, pipeline="docs", severity=severity, now=now)


def told(ws):
    return [(event.kind, event.severity) for event in reversed(history(ws))]


def test_an_open_alert_is_not_repeated_but_shows_the_latest_text(ws):
    assert fire_drop(ws)
    assert not fire_drop(ws, message=Message("Still down"), now=LATER)
    [alert], [event] = firing(ws), history(ws)
    assert (alert.since, alert.message.title) == (NOW, "Still down")
    assert (event.at, event.pipeline, event.message) == (NOW, "docs", DROP)


def test_a_notice_that_becomes_an_alert_is_news_once_and_stays_an_alert(ws):
    severities = ["notice", "alert", "notice", "alert"]
    assert [fire_drop(ws, severity) for severity in severities] == [True, True, False, False]
    assert told(ws) == [("firing", "notice"), ("firing", "alert")]


def test_an_alert_resolves_once_and_can_open_again(ws):
    assert not resolve(ws, "recall/docs", Message("Recovered"), now=NOW)
    fire_drop(ws)
    assert resolve(ws, "recall/docs", Message("Recovered"), now=LATER)
    assert not resolve(ws, "recall/docs", Message("Recovered"), now=LATER)
    assert not is_firing(ws, "recall/docs")
    assert (history(ws)[0].headline, history(ws)[0].since) == ("Resolved: Recovered", NOW)
    assert fire_drop(ws)
    assert told(ws) == [("firing", "alert"), ("resolved", "alert"), ("firing", "alert")]


def test_an_announcement_is_made_once_for_each_key(ws):
    made = [announce(ws, key, DROP, pipeline=None, now=NOW) for key in ["a", "a", "b"]]
    assert made == [True, False, True]
    assert firing(ws) == []


def test_an_alert_is_undone_with_the_transaction_that_raised_it(ws):
    with pytest.raises(ZeroDivisionError), ws.db.transaction():
        fire_drop(ws)
        raise ZeroDivisionError
    assert (firing(ws), history(ws)) == ([], [])
