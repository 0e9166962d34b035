"""The comparison in a real browser."""

import pytest

from tests.support.review import week_of_requests
from tests.support.workspace import store
from tests.web.test_looks import AWKWARD, faults_of

expect = pytest.importorskip("playwright.sync_api").expect


def test_from_the_empty_page_to_a_blind_review(page, serve, ws):
    site = serve()
    page.goto(site.url + "/compare")
    expect(page.get_by_text("Nothing to compare yet")).to_be_visible()
    assert faults_of(page) == []

    records = week_of_requests(count=400)
    for n, record in enumerate(records):
        record["tags"] = {AWKWARD: AWKWARD if n % 2 else "control", "env": "prod"}
        record["feedback"] = "up" if n % 2 or n % 4 else "down"
        record["answer_scores"] = {AWKWARD[:128]: n % 2 + n / 400}
    store(ws, records)
    page.reload()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".contrast h2")).to_contain_text("is better in thumbs-down; higher in")
    assert faults_of(page) == []
    page.get_by_role("link", name="Use as baseline").click()
    expect(page.locator(".contrast h2")).to_contain_text("control is worse in thumbs-down")

    page.get_by_label("Requests").fill("12")
    page.get_by_role("button", name="Queue for review").click()
    expect(page.get_by_role("status")).to_contain_text("Queued 12 requests")
    expect(page.locator(".contrast h2")).to_contain_text("control is worse")
    page.get_by_role("link", name="Review those that are queued").click()
    expect(page.locator("#place")).to_contain_text("Extra request 1 of 12")
    assert not any(word in page.inner_text("main") for word in ("control", "www"))

    reply = site.open("/compare", tag="env")
    assert (reply.status_code, "has only the value" in reply.text) == (400, True)
