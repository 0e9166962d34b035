"""Time when the daemon was down is a gap, and never quiet or healthy."""

from datetime import UTC, datetime, timedelta

import pytest

from monitor.config.settings import Settings
from monitor.review.report import weekly_report
from monitor.store.state import uptime
from monitor.uptime import Heartbeat, downtimes, times_down
from monitor.web.pages.report_file import report_html
from monitor.workspace import open_workspace
from tests.support.review import WEEK, queue, week_of_requests
from tests.support.workspace import record, store

HOUR, MINUTE = timedelta(hours=1), timedelta(minutes=1)
MONDAY = WEEK.start(UTC)
LEFT, BACK = MONDAY + 30 * HOUR, MONDAY + 42 * HOUR


def ran_but_for(ws, left, back):
    uptime.record(ws.db, left - 1000 * HOUR, left)
    uptime.record(ws.db, back, datetime.now(UTC))


def outside(records, left=LEFT, back=BACK):
    return [one for one in records if not left <= datetime.fromisoformat(one["timestamp"]) < back]


def test_the_report_names_the_gap_and_then_what_was_caught_up(ws):
    week = week_of_requests(count=168)
    queue(ws, outside(week))
    ran_but_for(ws, LEFT, BACK)
    [down] = weekly_report(ws, "default", WEEK).downtime
    assert (down.start, down.end, down.requests) == (LEFT, BACK, 0)
    text = report_html(ws, "default", WEEK)
    assert "down for 12 hours, from 2026-03-03 06:00 UTC to 2026-03-03 18:00 UTC" in text
    assert "not counting 12 hours" in text and "in the whole week" not in text
    assert weekly_report(ws, "default", WEEK.shift(1)).downtime == []

    store(ws, week)
    text = report_html(ws, "default", WEEK)
    assert "11 requests of that time were stored later" in text and "in the whole week" in text


def test_a_store_that_is_fed_from_files_has_no_downtime(ws):
    queue(ws)
    assert weekly_report(ws, "default", WEEK).downtime == []
    # Someone tried the daemon once.
    uptime.record(ws.db, MONDAY - HOUR, MONDAY + HOUR)
    assert weekly_report(ws, "default", WEEK).downtime == []


def test_a_short_downtime_is_told_from_the_traffic_in_its_quarter_of_an_hour(ws):
    left, back = MONDAY + 3 * MINUTE, MONDAY + 9 * MINUTE
    ran_but_for(ws, left, back)
    store(ws, [record(timestamp=MONDAY + n * MINUTE) for n in (1, 3.2, 10)])
    store(ws, [record(timestamp=MONDAY + n * MINUTE, pipeline="kafka") for n in (1, 5, 6, 10)])
    store(ws, [record(timestamp=MONDAY + HOUR, pipeline="newer")])
    counts = {
        name: [one.requests for one in downtimes(ws, name, MONDAY, BACK, BACK)]
        for name in ("default", "kafka", "newer")
    }
    assert counts == {"default": [0], "kafka": [2], "newer": []}


@pytest.mark.parametrize(
    ("beats", "down"),
    [
        ([[0, 4], [4.5, 8]], []),
        ([[0, 1], [5, 8]], [(1, 5)]),
        ([[0, 1, 7, 8]], [(1, 7)]),
        ([[0, 4, 6, 2, 5, 8]], []),
        ([[0, 2]], [(2, 10)]),
    ],
    ids=["restart", "stopped", "frozen", "clock set back", "still down"],
)
def test_downtime_follows_from_the_heartbeats(ws, beats, down):
    for minutes in beats:
        heartbeat = Heartbeat()
        for minute in minutes:
            heartbeat(ws, MONDAY + minute * MINUTE)
    expected = [(MONDAY + left * MINUTE, MONDAY + back * MINUTE) for left, back in down]
    assert times_down(ws.db, MONDAY, BACK, MONDAY + 10 * MINUTE) == expected


def test_the_charts_have_a_gap_where_nothing_came_and_none_where_it_came_later(page, serve, ws):
    now = datetime.now(UTC)
    for start, end in ((200, 100), (88, 50), (40, 3), (0, 0)):
        uptime.record(ws.db, now - start * HOUR, now - end * HOUR)
    hours = [n / 4 for n in range(13, 700) if not 88 * 4 <= n <= 100 * 4]
    store(ws, [record(timestamp=now - n * HOUR, retrieval_scores=[0.8, 0.5]) for n in hours])
    page.goto(serve().url)
    assert "ragmon was down for 3 hours of that time" in page.inner_text(".banner")
    assert "not counting 15 hours when ragmon was down" in page.inner_text(".stats")
    plot = page.locator("#empty-results .plot")

    def hours_of(kind):
        widths = [band.get_attribute("width") for band in plot.locator(kind).all()]
        return [round(float(width.rstrip("%")) / 100 * 168) for width in widths]

    assert (hours_of(".gap"), hours_of(".caught-up")) == ([12, 3], [10])
    assert plot.locator(".gap").first.evaluate("e => getComputedStyle(e).fillOpacity") == "1"


def test_a_daemon_records_its_run_and_the_command_shows_the_gap_with_or_without_it(
    start_daemon, data_dir, ragmon
):
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        queue(ws, outside(week_of_requests(), LEFT, WEEK.end(UTC)))
        uptime.record(ws.db, MONDAY, LEFT)
    report = ("report", "--week", str(WEEK))
    alone = ragmon(*report, "--json").json["downtime"]
    assert [one["requests"] for one in alone] == [0]
    assert "ragmon was down for 6 days" in ragmon(*report).out

    daemon = start_daemon()
    assert ragmon(*report, "--json").json["downtime"] == alone
    stopping = datetime.now(UTC)
    daemon.stop()
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        [_, (started_at, seen_at)] = uptime.stretches(ws.db)
    assert started_at < stopping < seen_at
