import re
from datetime import UTC, datetime, timedelta

import pytest

from monitor.alerts.message import Message
from monitor.alerts.transitions import fire
from monitor.drift import operations as drift
from monitor.drift.detector import WARM_UP
from tests.support.review import WEEK, queue, review_week
from tests.support.workspace import record, store


def recent(count, **fields):
    now = datetime.now(UTC)
    return [record(timestamp=now - timedelta(seconds=30 * n), **fields) for n in range(count)]


def headline(site, **params):
    return re.search(r'class="banner.*?<h2>(.*?)</h2>', site.open("/", **params).text, re.S)[1]


def test_the_empty_overview_shows_a_command_that_works(serve, ws):
    site = serve()
    store(ws, [b"not json"])
    text = site.open("/").text
    assert "1 record arrived but could not be read" in text
    address, body = re.search(r"curl (\S+).*?-d '(.*?)'", text, re.S).groups()
    assert address == f"{site.url}/v1/logs"
    assert site.http.post(address, content=body).json()["stored"] == 1
    assert headline(site) == "Learning what is normal"


def test_healthy_is_said_only_of_traffic_that_has_been_analysed(serve, ws):
    site = serve()
    store(ws, recent(WARM_UP))
    assert headline(site) == "Catching up"
    drift.catch_up(ws, datetime.now(UTC))
    assert headline(site) == "Retrieval looks healthy"
    message = Message("The golden set fails")
    fire(ws, "golden/default", message, pipeline="default", severity="alert", now=datetime.now(UTC))
    assert headline(site) == "Needs attention"


def test_old_traffic_is_charted_and_not_called_healthy_even_with_a_future_record(serve, ws):
    queue(ws)
    store(ws, [record(timestamp="2098-01-01T00:00:00Z")])
    site = serve()
    assert headline(site) == "No recent requests"
    text = site.open("/").text
    assert "Up to the last request, on 8 Mar 2026" in text
    assert "Top-1 similarity over time" in text
    assert "Review 50 requests from 2026-W10" in text


def test_a_drop_leads_the_overview_and_links_to_its_report(serve, ws):
    review_week(ws, WEEK.shift(-1), misses=5)
    review_week(ws, WEEK, misses=30)
    site = serve()
    assert headline(site) == "Needs attention"
    text = site.open("/").text
    assert '<a href="/reports/2026-W10?pipeline=default">Recall dropped in 2026-W10</a>' in text
    assert "2026-W10: 0.40 (0.26 to 0.55), drop" in text


@pytest.mark.parametrize(
    ("scores", "measure", "reading"),
    [
        ([0.8, 0.4], "Top-1 similarity", "Scores are similarities"),
        ([0.2, 0.9], "Top-1 distance", "lower is better"),
        ([14.0, 9.0], "Top-1 score", "such as BM25"),
        ([1.0, 0.7], "Top-1 scaled score", "always 1"),
        (None, "Top-1 score", "Scores are not logged"),
    ],
)
def test_the_overview_says_how_scores_are_read(serve, ws, scores, measure, reading):
    store(ws, recent(20, retrieval_scores=scores))
    text = serve().open("/").text
    assert f"<h2>{measure}</h2>" in text
    assert reading in text
    assert ("similarit" in text) == (measure == "Top-1 similarity")


def test_a_step_with_a_handful_of_requests_is_not_charted_as_a_recovery(serve, ws):
    start = WEEK.start(UTC)
    usual = [(start + timedelta(minutes=n), 0.4) for n in range(600)]
    timed = [*usual, (start + timedelta(hours=10), 0.99)]
    store(ws, [record(timestamp=at, retrieval_scores=[top, 0.1]) for at, top in timed])
    assert "between 0.4 and 0.4" in serve().open("/").text


def test_several_pipelines_are_listed_with_the_most_urgent_first(serve, ws):
    store(ws, recent(3, pipeline="a") + recent(3, pipeline="b & c"))
    fire(
        ws,
        "golden/b",
        Message("It fails"),
        pipeline="b & c",
        severity="alert",
        now=datetime.now(UTC),
    )
    site = serve()
    assert re.findall(r'scope="row"><a href="(.*?)"', site.open("/").text) == [
        "/?pipeline=b+%26+c",
        "/?pipeline=a",
    ]
    assert headline(site, pipeline="a") == "Learning what is normal"
    assert site.open("/", pipeline="d").status_code == 404
