"""The review page, in a real browser."""

import csv
import re
from datetime import UTC, datetime, timedelta

import pytest

from monitor.judge.audit import audit_question
from monitor.quality.labels import Label
from monitor.review import marking
from monitor.review.cards import review_card
from monitor.store.state.review_labels import labels_of
from monitor.store.state.review_queue import sampled_requests
from monitor.store.traffic import passages
from monitor.web.access.roles import Role
from monitor.web.access.tokens import create_token, revoke_token
from tests.support.review import (
    DOCS,
    NOW,
    WEEK,
    as_csv,
    filled,
    queue,
    review_week,
    send,
    sheet_rows,
    week_of_requests,
)
from tests.support.workspace import configured

expect = pytest.importorskip("playwright.sync_api").expect

SIZE = 6


@pytest.fixture
def requests(ws):
    texts = [f"The text of {doc}." for doc in DOCS]
    records = week_of_requests(count=30, retrieved_texts=texts, answer="It takes a week.")
    queue(configured(ws, review={"sample_size": SIZE}), records)
    return sampled_requests(ws.db, "default")


def start(page, site, name="reviewer"):
    if name:
        page.context.add_cookies([{"name": "ragmon_reviewer", "value": name, "url": site.url}])
    page.goto(f"{site.url}/review")
    settle(page)


def settle(page):
    expect(page.locator("#review")).to_have_attribute("aria-busy", "false")


def keys(page, typed):
    """As someone who looks at each request before marking it."""
    for burst in re.findall(r"[^\nz]*[\nz]+|.+", typed):
        page.keyboard.type(burst)
        settle(page)


def expect_shown(page, request):
    expect(page.get_by_role("heading", level=1)).to_have_text(request.query)


def label(ws, request, reviewer="reviewer"):
    return review_card(ws, request.seq, reviewer).label


def shown(request, *numbers):
    return {request.shown_doc_ids[number - 1] for number in numbers}


def test_two_keys_review_a_request_and_the_last_leads_to_the_result(page, serve, ws, requests):
    start(page, serve())
    expect(page.get_by_role("heading", level=1)).to_have_text(requests[0].query)
    assert page.locator(".passage code").all_inner_texts() == list(requests[0].shown_doc_ids)
    keys(page, "3\nn\nu\n12\n44n\n5\n")
    labels = [label(ws, request) for request in requests]
    assert labels[0].relevant == shown(requests[0], 3)
    assert labels[1].none_relevant and labels[2].unanswerable
    assert labels[3].relevant == shown(requests[3], 1, 2)
    assert (labels[4].relevant, labels[4].none_relevant) == (set(), True)
    expect(page.get_by_text("All reviewed")).to_be_visible()
    expect(page.get_by_text("Recall@5 is")).to_be_visible()


def test_a_stall_shows_and_no_key_lands_on_a_request_that_was_not_seen(page, serve, ws, requests):
    start(page, serve())
    keys(page, "1")
    expect(page.locator("#saving")).to_have_text("Saved")
    page.clock.install()
    with ws.db.transaction():
        page.keyboard.type("2344\n5\nu\nm1, u and z\n")
        assert page.locator("#saving").inner_text() == "Saving…"
        page.clock.run_for(1000)
        notice = page.locator("#notice").inner_text()
        assert "Waiting" in notice and "5 actions are not saved" in notice and "ignored" in notice
    settle(page)
    expect_shown(page, requests[1])
    saved = label(ws, requests[0])
    assert (saved.relevant, saved.notes) == (shown(requests[0], 1, 2, 3), "1, u and z")
    assert list(labels_of(ws.db, [request.seq for request in requests])) == [requests[0].seq]


def test_a_double_click_counts_once(page, serve, ws, requests):
    passages.put(ws.db, [passages.Passage("kb", text="Refunds take five days.")], NOW)
    start(page, serve())

    def slow_double_click(button):
        button.hover()
        for count in (1, 2):
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
            settle(page)

    slow_double_click(page.get_by_role("button", name="Passage 2 is relevant"))
    page.keyboard.type("/refunds")
    slow_double_click(page.get_by_role("button", name="Refunds take"))
    slow_double_click(page.get_by_role("button", name="Next"))
    expect_shown(page, requests[1])
    page.get_by_role("button", name="Next").dblclick()
    settle(page)
    expect_shown(page, requests[2])
    saved = label(ws, requests[0])
    assert (saved.relevant, saved.missing) == (shown(requests[0], 2), {"kb"})


def test_a_key_pressed_twice_brings_back_the_marks_that_it_cleared(page, serve, ws, requests):
    start(page, serve())
    for typed in ("13uu", "nn"):
        keys(page, typed)
        assert label(ws, requests[0]) == Label("reviewer", frozenset(shown(requests[0], 1, 3)))
        expect(page.get_by_role("button", pressed=True)).to_have_count(2)


def test_enter_after_a_click_moves_on_and_keeps_the_mark(page, serve, ws, requests):
    start(page, serve())
    page.get_by_role("button", name="Passage 2 is relevant").click()
    page.locator(".passage .text").nth(3).click()
    page.locator(".passage .text").nth(0).dblclick(position={"x": 10, "y": 10})
    keys(page, "\n")
    assert label(ws, requests[0]).relevant == shown(requests[0], 2, 4)
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_have_text(requests[1].query)


def test_keys_work_on_other_layouts_and_a_held_key_counts_once(page, serve, ws, requests):
    start(page, serve())
    for event in [
        {"key": "é", "code": "Digit2"},
        {"key": "é", "code": "Digit2", "repeat": True},
        {"key": "Enter", "code": "Enter"},
        {"key": "т", "code": "KeyN"},
    ]:
        page.dispatch_event("body", "keydown", event)
        settle(page)
    assert label(ws, requests[0]).relevant == shown(requests[0], 2)
    assert label(ws, requests[1]).none_relevant


def test_undo_goes_back_through_earlier_requests(page, serve, ws, requests):
    start(page, serve())
    keys(page, "12\nuzz")
    assert label(ws, requests[0]).relevant == shown(requests[0], 1)
    assert not label(ws, requests[1]).reviewed
    expect(page.get_by_role("heading", level=1)).to_have_text(requests[0].query)
    expect(page.get_by_role("button", pressed=True)).to_have_count(1)
    keys(page, "zz")
    expect(page.locator("#saving")).to_have_text("Nothing to undo")


def test_a_failed_save_is_shown_and_goes_through_when_the_daemon_is_back(page, serve, ws, requests):
    site = serve()
    start(page, site)
    with site.down():
        page.keyboard.press("3")
        expect(page.get_by_role("alertdialog")).to_contain_text("cannot be reached")
        page.keyboard.press("Enter")
        page.keyboard.press("Escape")
        expect(page.get_by_role("alertdialog")).to_contain_text("Not saved")
        assert not label(ws, requests[0]).reviewed
    expect(page.get_by_role("alertdialog")).to_be_hidden()
    assert label(ws, requests[0]).relevant == shown(requests[0], 3)


def test_an_undo_is_done_once_though_it_or_its_reply_is_lost(page, serve, ws, requests):
    start(page, serve())
    keys(page, "123")
    page.context.set_offline(True)
    page.keyboard.press("z")
    expect(page.get_by_role("alertdialog")).to_contain_text("Your last action is not saved yet")
    page.route("**/undo?*", lambda route: (route.fetch(), route.abort()), times=1)
    page.context.set_offline(False)
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#saving")).to_have_text("Undone")
    assert label(ws, requests[0]).relevant == shown(requests[0], 1, 2)


def test_a_quick_enter_in_the_search_adds_nothing_that_was_not_seen(page, serve, ws, requests):
    texts = {"old": "Refunds take five days.", "new": "Parcels take a week."}
    passages.put(ws.db, [passages.Passage(doc, text=text) for doc, text in texts.items()], NOW)
    start(page, serve())
    page.keyboard.type("/refunds")
    expect(page.get_by_role("button", name="Refunds take")).to_be_visible()
    page.clock.install()
    page.clock.pause_at(datetime.now(UTC) + timedelta(hours=1))
    page.keyboard.type("x\n\n")
    page.clock.resume()
    expect(page.get_by_text("No known passage")).to_be_visible()
    page.keyboard.type("\n\n")
    page.get_by_role("searchbox").fill("parcels")
    expect(page.get_by_role("button", name="Parcels take")).to_be_visible()
    keys(page, "\n\n")
    assert label(ws, requests[0]).missing == {"new"}


def test_two_browsers_are_two_people_who_keep_to_their_own_requests(page, serve, ws, requests):
    site = serve()
    start(page, site, name=None)
    with page.context.browser.new_context() as context:
        other = context.new_page()
        start(other, site, name=None)
        expect_shown(other, requests[1])
        keys(page, "1\n")
        keys(other, "2\n")
        expect_shown(page, requests[2])
        page.keyboard.press("ArrowLeft")
        expect_shown(page, requests[0])
        other.get_by_role("button", name="Request 1,").click()
        name = page.get_by_label("Reviewing as").input_value()
        expect(other.get_by_text(f"This request is also open for {name}")).to_be_visible()
        keys(other, "3")
    marks = [each.relevant for each in labels_of(ws.db, [requests[0].seq])[requests[0].seq]]
    assert marks == [shown(requests[0], 1), shown(requests[0], 3)]


def test_a_tab_never_saves_as_someone_who_signed_in_later(page, serve, ws, requests):
    site = serve(http={"require_tokens": True})
    links = [create_token(site.ws, name, Role.REVIEWER, NOW).link for name in ("ann", "bob")]
    other = page.context.new_page()
    for tab, link in zip((page, other), links, strict=True):
        tab.goto(link)
        settle(tab)
    page.keyboard.press("1")
    expect(page.get_by_role("alertdialog")).to_contain_text("now signed in as bob")
    other.goto(links[0])
    settle(page)
    assert label(ws, requests[0], "ann").reviewed and not label(ws, requests[0], "bob").reviewed


def test_the_end_screen_offers_the_top_up_at_once(page, serve, ws):
    review_week(ws, WEEK.shift(-1), misses=10)
    queue(ws)
    rows = filled(sheet_rows(ws), misses=14)
    last = rows[-1]["request_id"]
    send(ws, [row | {"relevant": ""} if row["request_id"] == last else row for row in rows])
    start(page, serve())
    keys(page, "n\n")
    page.get_by_role("button", name="Review the top-up").click()
    expect(page.get_by_text("Top-up request 1 of")).to_be_visible()


def test_long_text_in_any_script_opens_and_fits_a_small_phone(page, serve, ws):
    question = "VPN " + "كيف أعيد تعيين كلمة المرور الخاصة بي " * 20
    terms = "第1条 " + "この規約は利用条件を定めるものです。" * 150 + "返品の送料は無料です。"
    code = "if late:\n    refund()"
    fields = {"retrieved_doc_ids": ["terms", "code"], "retrieved_texts": [terms, code]}
    queue(ws, week_of_requests(count=1, query=question, retrieval_scores=None, **fields))
    page.set_viewport_size({"width": 320, "height": 568})
    start(page, serve())
    heading = page.get_by_role("heading", level=1)
    assert heading.evaluate("(node) => getComputedStyle(node).direction") == "rtl"
    assert heading.inner_text().endswith("...")
    for rest in page.get_by_text("Show all").all():
        rest.click()
    text = page.locator(".sheet").inner_text()
    assert question in text and terms in text and code in text
    expect(page.get_by_role("button", pressed=True)).to_have_count(0)
    keys(page, "u")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    for button in page.locator(".controls button:visible").all():
        expect(button).to_be_in_viewport(ratio=1)

    page.keyboard.press("/")
    page.get_by_role("searchbox").fill("送料")
    dialog = page.get_by_role("dialog")
    expect(dialog.locator("mark")).to_have_text("送料")
    dialog.get_by_text("Show all").click()
    assert terms in dialog.inner_text()


def test_a_missed_passage_is_found_added_and_removed(page, serve, ws, requests):
    passages.put(ws.db, [passages.Passage('kb "7"', text="Refunds take <b>five</b> days.")], NOW)
    start(page, serve())
    page.keyboard.type("/refunds 1")
    expect(page.get_by_role("dialog")).to_contain_text("Refunds take <b>five</b> days.")
    page.get_by_role("button", name="Refunds take").click()
    settle(page)
    saved = label(ws, requests[0])
    assert (saved.missing, saved.relevant) == ({'kb "7"'}, set())
    expect(page.get_by_role("link", name="1 missed")).to_be_in_viewport()
    page.get_by_role("button", name="Remove").click()
    settle(page)
    assert not label(ws, requests[0]).reviewed


def test_a_note_is_added_to_and_never_overwritten(page, serve, ws, requests):
    marking.save_notes(ws, requests[1].seq, "reviewer", "Earlier.", NOW)
    start(page, serve())
    keys(page, "1\n")
    with ws.db.transaction():
        page.keyboard.type("mLater.\nmLast.\n")
    settle(page)
    assert label(ws, requests[1]).notes == "Earlier. Later. Last."


def test_an_earlier_label_is_taken_over_with_one_key(page, serve, ws):
    records = week_of_requests(count=2, query="the same question")
    queue(ws, records)
    first, second = sampled_requests(ws.db, "default")
    marking.mark_passage(ws, first.seq, "reviewer-a", "d2", True, NOW)
    start(page, serve())
    expect(page.get_by_text("This question was reviewed before")).to_be_visible()
    keys(page, "s")
    assert label(ws, second).relevant == {"d2"}


def test_all_twenty_passages_of_a_reranked_request_have_a_key(page, serve, ws):
    docs = [f"d{n}" for n in range(20)]
    fields = {"retrieved_doc_ids": docs, "reranked_doc_ids": docs[::-1], "retrieval_scores": None}
    queue(ws, week_of_requests(count=1, **fields))
    [request] = sampled_requests(ws.db, "default")
    start(page, serve())
    keys(page, "0aj")
    assert label(ws, request).relevant == shown(request, 10, 11, 20)
    assert page.evaluate("scrollTo(0, 9999), scrollY") > 0
    expect(page.get_by_role("heading", level=1)).to_be_in_viewport()


def test_the_audit_question_is_answered_and_undone_apart_from_marks(page, serve, requests, judge):
    site = serve(judge=judge.settings(audit_share=1))
    start(page, site)
    expect(page.locator("#audit")).to_contain_text("It takes a week.")

    def answer():
        return audit_question(site.ws, requests[0].seq, "reviewer").faithful

    keys(page, "1yx")
    assert answer() is False
    page.reload()
    keys(page, "2z")
    assert answer() is False
    keys(page, "z")
    assert answer() is True
    keys(page, "z")
    assert answer() is None
    assert label(site.ws, requests[0]).relevant == shown(requests[0], 1)


def test_the_sheet_is_downloaded_and_uploaded(page, serve, ws, requests, tmp_path):
    start(page, serve())
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    sheet = tmp_path / download.value.suggested_filename

    sheet.write_text(as_csv(filled(rows, 1, yes="perhaps")))
    page.locator("#upload").set_input_files(sheet)
    expect(page.get_by_role("dialog")).to_contain_text("perhaps")
    page.get_by_role("button", name="Close").click()

    sheet.write_text(as_csv(filled(rows, 1)))
    page.locator("#upload").set_input_files(sheet)
    expect(page.get_by_role("dialog")).to_contain_text(f"Read the labels of {SIZE} requests")
    assert label(ws, requests[-1]).relevant == {"d1"}


def test_a_reviewer_follows_a_slack_link_signs_in_and_is_later_revoked(page, serve, ws, requests):
    site = serve(http={"require_tokens": True})
    made = create_token(site.ws, "reviewer-a", Role.REVIEWER, NOW)
    sent = []
    page.context.on("request", lambda r: sent.extend([r.url, r.headers.get("referer", "")]))

    page.goto(f"{site.url}/review?pipeline=default&week={WEEK}&request={requests[2].seq}")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page = page.context.new_page()
    page.goto(made.link)
    expect(page.get_by_role("heading", level=1)).to_have_text(requests[2].query)
    assert page.get_by_role("navigation").get_by_role("link").all_inner_texts() == ["Review"]
    settle(page)
    keys(page, "1")
    assert label(ws, requests[2], "reviewer-a").reviewed
    assert not any(made.token in address for address in [*sent, page.url])

    revoke_token(ws, "reviewer-a", NOW)
    page.keyboard.press("2")
    expect(page.get_by_role("alertdialog")).to_contain_text("You are signed out")
