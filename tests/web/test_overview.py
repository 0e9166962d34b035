import json
import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from monitor.alerts.message import Message
from monitor.alerts.transitions import fire
from monitor.drift import operations as drift
from monitor.drift import reported
from monitor.drift.incidents import ledger
from monitor.drift.model import Evidence, Finding
from monitor.drift.reference import WARM_UP
from monitor.pipelines import pipeline_names
from monitor.store.traffic import browsing, rollups
from monitor.web.pages.standing import standings
from tests.support.review import WEEK, queue, review_week, send, sheet_rows
from tests.support.workspace import record, store


def recent(count, **fields):
    now = datetime.now(UTC)
    return [record(timestamp=now - timedelta(seconds=30 * n), **fields) for n in range(count)]


def headline(site, **params):
    return re.search(r'class="banner.*?<h2>(.*?)</h2>', site.open("/", **params).text, re.S)[1]


def test_the_welcome_pages_command_works_and_leaves_no_pipeline(page, serve, ws):
    site = serve()
    store(ws, [b"not json"])
    page.goto(site.url)
    assert "1 record arrived but could not be read" in page.inner_text("main")
    reply = subprocess.check_output(page.inner_text("#first-record"), shell=True)
    assert json.loads(reply) == {
        "requests": 1,
        "feedback": 0,
        "rejected": 0,
        "fields": ["query", "retrieved_doc_ids", "retrieval_scores"],
        "reasons": [],
    }
    [reason] = site.http.post("/v1/logs/check", content=b"not json").json()["reasons"]
    assert reason["reason"].startswith("Invalid JSON")
    assert ws.db.value("SELECT count(*) FROM rejects") == 1
    site.http.post("/v1/logs", json=record(pipeline="support"))
    page.get_by_role("heading", name="Overview of support").wait_for()
    assert pipeline_names(ws) == ["support"]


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
    assert '<a href="/reports/2026-W10?pipeline=default">Drop in recall in 2026-W10</a>' in text
    assert "2026-W10: 0.40 (0.26 to 0.55), drop" in text


def test_a_surge_of_unanswerable_questions_is_not_called_a_drop_in_recall(page, serve, ws):
    for weeks_ago in (4, 3, 2, 1):
        review_week(ws, WEEK.shift(-weeks_ago), misses=5)
    queue(ws)
    send(ws, [row | {"unanswerable": "yes"} for row in sheet_rows(ws)])
    page.goto(serve().url)
    assert "urge of unanswerable questions in 2026-W10" in page.inner_text(".banner")
    assert "Every question was unanswerable" in page.inner_text(".stats")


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


def break_retrieval(ws, pipeline, title="Scores have fallen", share=0.5):
    began = datetime.now(UTC) - timedelta(hours=1)
    finding = Finding(
        signal="top_score" if pipeline else "rejected_records",
        family="retrieval" if pipeline else "rejects",
        severity="alert",
        strength=share,
        began_at=began,
        detected_at=began,
        evidence=Evidence(title=title, sentence="It changed.", inspect="Look at the index."),
    )
    ledger.record(ws, pipeline, "test", {"1": finding})
    return max(incident.id for incident in drift.list_incidents(ws))


def test_pipelines_are_ranked_by_urgency_and_handled_ones_are_lower_and_marked(page, serve, ws):
    now = datetime.now(UTC)
    sizes = {"a silenced": 90, "b acknowledged": 90, "c stale": 0, "d small": 5, "e slight": 90}
    for name, size in (sizes | {"f busy": 60, "g golden": 90, "h new": 5}).items():
        store(ws, [*recent(size, pipeline=name), record(pipeline=name, timestamp=WEEK.start(UTC))])
    store(ws, [record(pipeline="i retired", timestamp=WEEK.start(UTC))])
    ids = {
        name: break_retrieval(ws, name, share=0.1 if "slight" in name else 0.5)
        for name in [*sizes, "f busy"]
    }
    fire(ws, "golden/g", Message("It fails"), pipeline="g golden", severity="alert", now=now)
    drift.silence(ws, ids["a silenced"], by="Ana", until=now + timedelta(hours=4), now=now)
    drift.acknowledge(ws, ids["b acknowledged"], by="Ben", now=now)
    page.goto(serve().url)
    rows = {row.partition("\t")[0][0]: row for row in page.locator("tbody tr").all_inner_texts()}
    assert "".join(rows) == "fedgcbaih"
    assert "Acknowledged by Ben" in rows["b"]
    assert "Silenced by Ana until" in rows["a"]
    assert "5 with something to look into, 2 acknowledged or silenced" in page.inner_text("main")
    page.get_by_role("link", name="a silenced", exact=True).click()
    assert page.inner_text(".banner h2") == "Silenced"
    assert "Silenced by Ana until" in page.inner_text(".handled")


def test_a_silence_is_shown_for_as_long_as_it_holds_even_after_its_incident(page, serve, ws):
    now = datetime.now(UTC)
    store(ws, recent(3))
    incident = break_retrieval(ws, "default")
    drift.silence(ws, incident, by="Ana", until=now + timedelta(days=1), now=now)
    reported.end(ws, "default", "test", ended_at=now)
    page.goto(serve().url)
    assert re.search(
        "Scores have fallen.*Silenced by Ana.*It ended", page.inner_text("#silences"), re.S
    )
    drift.silence(ws, incident, by="Ana", until=now, now=now)
    page.reload()
    assert page.locator("#silences").count() == 0


def test_a_burst_of_rejects_is_shown_once(page, serve, ws):
    site = serve()
    store(ws, recent(3, pipeline="a"))
    store(ws, [b"not json"] * 200)
    drift.watch(ws, datetime.now(UTC))
    assert headline(site) == "Worth a look"
    store(ws, recent(3, pipeline="b"))
    page.goto(site.url)
    assert page.inner_text("main").count("being rejected") == 1
    assert "Worth a look" not in page.inner_text("table")
    page.get_by_role("link", name="a", exact=True).last.click()
    assert "rejected" not in page.content()


def every(minutes, hours, until, at_hours=range(24)):
    times = (until - timedelta(minutes=n) for n in range(0, 60 * hours, minutes))
    return [record(timestamp=at) for at in times if at.hour in at_hours]


NOON = datetime(2026, 3, 11, 12, 5, tzinfo=UTC)
OFFICE = range(9, 17)


@pytest.mark.parametrize(
    ("traffic", "silent_for", "idle"),
    [
        (every(1, 8, NOON), 0.25, False),
        (every(1, 8, NOON), 1, True),
        (every(5, 100, NOON), 2, True),
        (every(120, 200, NOON), 6, False),
        (every(120, 200, NOON), 25, True),
        # Nights are no silence, and a morning that brings nothing is one.
        (every(5, 150, NOON + timedelta(hours=5), OFFICE), 20, False),
        (every(5, 150, NOON + timedelta(hours=5), OFFICE), 23, True),
    ],
)
def test_recent_is_judged_by_the_pipelines_own_rhythm(ws, traffic, silent_for, idle):
    now = NOON + timedelta(hours=silent_for)
    store(ws, [*traffic, record(pipeline="other", timestamp=now)], now)
    [standing] = standings(ws, browsing.activity(ws.db, now)[:1], {}, now)
    assert (standing.headline.title == "No recent requests") == idle


def test_a_busy_pipeline_that_fell_silent_hours_ago_is_not_green(page, serve, ws):
    now = datetime.now(UTC)
    store(ws, every(1, WARM_UP // 60 + 1, now - timedelta(hours=3)))
    drift.catch_up(ws, now)
    page.goto(serve().url)
    assert "The last one was 3 hours ago. Usually about" in page.inner_text(".banner.quiet")


def test_empty_results_are_charted_and_hidden_ones_are_left_out(page, serve, ws):
    def step(hours, **counts):
        kinds = {"found": ["a"], "empty": [], "hidden": [None]}
        at = WEEK.start(UTC) + timedelta(hours=hours)
        return [
            record(timestamp=at, retrieved_doc_ids=kinds[kind])
            for kind, count in counts.items()
            for _ in range(count)
        ]

    store(ws, step(0, hidden=20))
    page.goto(serve().url)
    assert "Their results are hidden" in page.inner_text(".stats")
    assert page.locator("#empty-results .chart").count() == 0
    store(ws, step(2, found=9, empty=1, hidden=10))
    rollups.roll_up(ws.db)
    store(ws, step(4, found=10, empty=10))
    page.reload()
    tips = page.locator("#empty-results .readout").evaluate_all(
        "all => all.map(r => r.dataset.tip)"
    )
    assert [tip.split()[-1] for tip in tips] == ["10", "50"]
    assert "Leaves out 30 requests" in page.inner_text("#empty-results")
    assert "36.7% found nothing" in page.inner_text(".stats")


@pytest.mark.parametrize("width", [320, 1280])
def test_a_pipelines_whole_name_is_shown(page, serve, ws, width):
    name = "customer-support-assistant-production-europe-west-hybrid-reranked-v2"
    site, cut = serve(), "node => node.scrollWidth > node.clientWidth && node.clientWidth > 0"
    page.set_viewport_size({"width": width, "height": 700})
    for pipeline in (name, f"{name}-canary"):
        store(ws, recent(1, pipeline=pipeline))
        for path in ("/", "/incidents"):
            page.goto(f"{site.url}{path}?pipeline={pipeline}")
            shown = page.locator(".tools > small, .menu summary")
            assert shown.inner_text().endswith(pipeline)
            assert not shown.evaluate(cut)
            assert not page.locator("html").evaluate(cut)
