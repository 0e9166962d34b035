"""Every page in a real browser, empty and full of awkward text."""

from datetime import UTC, datetime, timedelta

import pytest

from monitor.drift import operations as drift
from monitor.drift import reported
from monitor.drift.model import Evidence, Example, Point
from monitor.judge import backlog
from monitor.quality.labels import Label
from monitor.review import marking
from monitor.review.report import weekly_report
from monitor.store.state.review_labels import add_labels
from monitor.store.state.review_queue import sampled_requests
from monitor.web.pages.report_file import report_html
from monitor.web.rendering import url
from tests.insights.test_documents import listing, load, rated, requests, text_of
from tests.support.review import DOCS, NOW, WEEK, queue, week_of_requests
from tests.support.workspace import record, store

expect = pytest.importorskip("playwright.sync_api").expect

AWKWARD = """<b id=x>'"</title></textarea>{{7*7}}""" + "w" * 120
LISTS = ["/", "/review/queues", "/reports", "/incidents", "/documents", "/requests"]

# Names what is wrong with a page: markup from users, a nameless control, or faint text.
FAULTS = """() => {
  const brush = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const light = (colour) => {
    brush.fillStyle = colour;
    brush.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...brush.getImageData(0, 0, 1, 1).data].map((c) => (c / 255) ** 2.2);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  const faults = document.getElementById("x") ? ["markup"] : [];
  if (document.documentElement.scrollWidth > innerWidth) faults.push("too wide");
  for (const node of document.querySelectorAll("body *")) {
    if (!node.checkVisibility()) continue;
    const name = node.ariaLabel || node.labels?.[0]?.textContent || node.textContent;
    if (node.matches("a, button, input, select") && !name.trim()) faults.push(node.outerHTML);
    if (![...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim())) continue;
    const ratio = light(getComputedStyle(node).color) / light(behind(node));
    if (Math.max(ratio, 1 / ratio) < 4.5) faults.push(`faint: ${node.outerHTML}`);
  }
  return faults;
}"""


def faults_of(page):
    page.emulate_media(color_scheme="light")
    page.set_viewport_size({"width": 1280, "height": 800})
    found = page.evaluate(FAULTS)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 700})
    return found + page.evaluate(FAULTS)


def open_incident(ws, pipeline):
    began = WEEK.start(UTC) + timedelta(days=3)
    evidence = Evidence(
        title=AWKWARD,
        sentence=AWKWARD,
        inspect=AWKWARD,
        usual=0.1,
        series=[Point(at=began + timedelta(hours=n), value=0.5 * (n > 0)) for n in range(-5, 5)],
        passages=[AWKWARD],
        examples=[Example(seq=1, request_id=AWKWARD)],
    )
    reported.begin(ws, pipeline, "known_answers", evidence, began_at=began, detected_at=began)
    return drift.list_incidents(ws, pipeline)[0].id


@pytest.fixture
def full_site(serve, judge):
    site = serve(judge=judge.settings(audit_share=1))
    docs = [AWKWARD, *DOCS[1:]]
    texts = dict.fromkeys(["query", "answer", "pipeline", "embedding_model", "more"], AWKWARD)
    lists = {"retrieved_doc_ids": docs, "reranked_doc_ids": docs[::-1], "retrieved_texts": docs}
    records = week_of_requests(
        count=6, **texts, **lists, tags={AWKWARD: AWKWARD}, feedback="down", total_latency_ms=9
    )
    queue(site.ws, records, pipeline=AWKWARD)
    store(site.ws, [record()])
    requests = sampled_requests(site.ws.db, AWKWARD)
    marking.mark_unanswerable(site.ws, requests[0].seq, AWKWARD, True, NOW)
    marking.mark_passage(site.ws, requests[1].seq, "reviewer", "d8", True, NOW)
    for request in requests[1:]:
        marking.mark_passage(site.ws, request.seq, AWKWARD, AWKWARD, True, NOW)
        marking.save_notes(site.ws, request.seq, AWKWARD, AWKWARD, NOW)
    work = backlog.of_week(site.ws, AWKWARD, WEEK, NOW)
    work.run(site.ws.settings)
    backlog.save(site.ws, work, NOW)
    return site


def test_empty_pages_are_sound_and_the_first_record_brings_the_overview(page, serve, ws):
    site = serve()
    for path in reversed(LISTS):
        assert page.goto(site.url + path).ok
        assert faults_of(page) == [], path
    store(ws, [record()])
    expect(page.get_by_role("heading", name="Learning what is normal")).to_be_visible()


def test_full_pages_keep_text_as_text_fit_a_phone_and_load_nothing_else(page, full_site):
    site, asked = full_site, []
    page.on("request", lambda request: asked.append(request.url))
    seq = sampled_requests(site.ws.db, AWKWARD)[1].seq
    for path in [
        *LISTS,
        url("/", pipeline=AWKWARD),
        url("/review", pipeline=AWKWARD, week=WEEK),
        url("/review", pipeline=AWKWARD, week=WEEK, request=seq),
        url(f"/reports/{WEEK}", pipeline=AWKWARD),
        url("/documents", pipeline=AWKWARD, week=WEEK),
        url("/requests", q=AWKWARD, passage=AWKWARD),
        f"/incidents/{open_incident(site.ws, AWKWARD)}",
        f"/requests/{seq}",
    ]:
        reply = page.goto(site.url + path)
        assert reply.ok, path
        assert "default-src 'none'" in reply.headers["content-security-policy"]
        assert faults_of(page) == [], path
    assert all(address.startswith(site.url) for address in asked)


def test_every_ranking_of_documents_keeps_text_as_text_and_fits_a_phone(page, serve, ws):
    def logged(n):
        own = f"{AWKWARD} {n % 10}"
        results = [(own, text_of(n % 10), own), (AWKWARD, AWKWARD, None), ("copy", AWKWARD, None)]
        return rated(n) | listing(*results)

    queue(ws, requests(200, logged))
    load(ws, [{"id": AWKWARD, "text": AWKWARD}, {"id": f"{AWKWARD} lost", "text": f"{AWKWARD}!"}])
    labels = [
        (r.seq, Label("expert", {r.retrieved_doc_ids[0]}, missing={f"{AWKWARD} lost"}))
        for r in sampled_requests(ws.db, "default")
    ]
    add_labels(ws.db, labels, "file", NOW)
    site = serve()
    for path, part in (("/documents", "main"), (f"/reports/{WEEK}", "#documents")):
        page.goto(site.url + path)
        assert page.locator(f"{part} table").count() == 5
        assert faults_of(page) == [], path
    page.locator("#documents table a").first.click()
    expect(page.locator("tbody tr")).to_have_count(20)


def test_the_saved_report_is_whole_and_needs_no_other_file(page, full_site, tmp_path):
    saved = tmp_path / "report.html"
    saved.write_text(report_html(full_site.ws, AWKWARD, WEEK), encoding="utf-8")
    page.goto(saved.as_uri())
    assert faults_of(page) == []
    assert page.locator("[href], [src], script").count() == 0
    assert page.get_by_role("heading", level=2).all_inner_texts()[1:] == [
        "Recall by week",
        "Ranking",
        "Failing requests",
        "Recall by segment",
        "What the reranker gained or cost",
        "Thumbs down by top-1 score",
        "Answers",
        "Gaps in the corpus",
        "Which documents to fix",
        "Reviewers",
    ]
    failing = weekly_report(full_site.ws, AWKWARD, WEEK).failures
    assert page.locator("[data-name=Missed]").count() == len(failing) > 0
    download = full_site.open(f"/reports/{WEEK}", pipeline=AWKWARD, save=1)
    assert download.headers["content-disposition"].startswith("attachment")
    assert "<style>" in download.text


def test_an_incident_is_acknowledged_silenced_and_accepted(page, serve, ws):
    queue(ws)
    incident_id = open_incident(ws, "default")
    page.goto(serve().url)
    page.locator(".tasks a").first.click()

    def status_after(button, then_shown):
        page.get_by_role("button", name=button).click()
        expect(page.locator(".heading .badge")).to_have_text(then_shown)
        return drift.get_incident(ws, incident_id).status(datetime.now(UTC))

    assert status_after("Acknowledge", "Acknowledged") == "acknowledged"
    assert status_after("Silence", "Silenced") == "silenced"
    assert status_after("Lift the silence", "Acknowledged") == "acknowledged"
    page.once("dialog", lambda dialog: dialog.dismiss())
    assert status_after("Accept as the new normal", "Acknowledged") == "acknowledged"
    page.once("dialog", lambda dialog: dialog.accept())
    assert status_after("Accept as the new normal", "Accepted") == "accepted"
