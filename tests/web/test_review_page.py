"""The review page, in a real browser."""

import csv
import random

import pytest

from monitor.judge.audit import audit_question
from monitor.review import marking
from monitor.review.cards import review_card
from monitor.store.state.review_queue import sampled_requests
from monitor.store.traffic import passages
from monitor.web.access.roles import Role
from monitor.web.access.tokens import create_token, revoke_token
from tests.support.review import DOCS, NOW, WEEK, as_csv, filled, queue, week_of_requests
from tests.support.workspace import configured

expect = pytest.importorskip("playwright.sync_api").expect

SIZE = 6


@pytest.fixture
def requests(ws):
    texts = [f"The text of {doc}." for doc in DOCS]
    records = week_of_requests(count=30, retrieved_texts=texts, answer="It takes a week.")
    queue(configured(ws, review={"sample_size": SIZE}), records)
    return sampled_requests(ws.db, "default")


def start(page, site):
    page.goto(f"{site.url}/review")
    settle(page)


def settle(page):
    expect(page.locator("#review")).to_have_attribute("aria-busy", "false")


def keys(page, typed):
    page.keyboard.type(typed)
    settle(page)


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


def test_typing_far_ahead_of_the_daemon_loses_and_misplaces_nothing(page, serve, ws, requests):
    start(page, serve())
    chance = random.Random(4)
    marks = [chance.sample(range(1, 9), chance.randint(1, 3)) for _ in requests]
    note = "1, u and z"
    # While the store is busy no save can finish, so every key is typed ahead.
    with ws.db.transaction():
        page.keyboard.type("".join(f"{''.join(map(str, own))}m{note}\n\n" for own in marks))
    settle(page)
    for request, own in zip(requests, marks, strict=True):
        saved = label(ws, request)
        assert (saved.relevant, saved.notes) == (shown(request, *own), note)


def test_enter_after_a_click_moves_on_and_keeps_the_mark(page, serve, ws, requests):
    start(page, serve())
    page.get_by_role("button", name="Passage 2 is relevant").click()
    page.locator(".passage .lines").nth(3).click()
    page.locator(".passage .lines").nth(0).dblclick(position={"x": 10, "y": 10})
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
    with ws.db.transaction():
        page.keyboard.type("1\nmLater.\n")
    settle(page)
    assert label(ws, requests[1]).notes == "Earlier. Later."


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
