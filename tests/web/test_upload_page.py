"""Uploading a sheet on the review page, in a real browser."""

import pytest

from monitor.review import marking
from monitor.store.state.review_labels import labels_of, last_id
from monitor.store.state.review_queue import sampled_requests
from monitor.web.access.roles import Role
from monitor.web.access.tokens import create_token
from tests.support.review import (
    NOW,
    WEEK,
    as_csv,
    filled,
    queue,
    send,
    sheet_rows,
    week_of_requests,
)

expect = pytest.importorskip("playwright.sync_api").expect


def upload(page, text):
    page.keyboard.press("Escape")
    file = {"name": "sheet.csv", "mimeType": "text/csv", "buffer": text.encode()}
    page.locator("#upload").set_input_files(file)
    return page.locator("#imported")


def test_an_upload_refuses_asks_and_is_undone(page, serve, ws):
    for week in (WEEK.shift(-1), WEEK):
        queue(ws, week_of_requests(week, count=3), week)
    seq = sampled_requests(ws.db, "default", WEEK)[0].seq
    sheet, site = as_csv(filled(sheet_rows(ws), misses=0)), serve()
    page.context.add_cookies([{"name": "ragmon_reviewer", "value": "ann", "url": site.url}])
    page.goto(f"{site.url}/review?week={WEEK}")

    def relevant():
        return labels_of(ws.db, [seq])[seq][0].relevant

    dialog = upload(page, as_csv(filled(sheet_rows(ws, WEEK.shift(-1)), misses=0)))
    expect(dialog).to_contain_text("2026-W09, which is not the one asked for. Open that queue")
    expect(upload(page, sheet[:-40])).to_contain_text("cut off")
    assert last_id(ws.db) == 0

    expect(upload(page, sheet)).to_contain_text("3 new or changed")
    marking.mark_passage(ws, seq, "ann", "d2", True, NOW)
    expect(upload(page, sheet)).to_contain_text("Newer than the file")
    expect(dialog.locator("tbody")).to_contain_text("relevant: d1, d2")
    page.keyboard.press("Enter")
    dialog.get_by_role("button", name="Cancel").click()
    assert relevant() == {"d1", "d2"}

    upload(page, sheet).get_by_role("button", name="Replace the newer work").click()
    expect(dialog).to_contain_text("It replaced 1 label.")
    assert relevant() == {"d1"}
    dialog.get_by_role("button", name="Undo this upload").click()
    expect(dialog).to_contain_text("sheet.csv is undone")
    assert relevant() == {"d1", "d2"}

    page.reload()
    page.get_by_role("button", name="Earlier uploads").click()
    dialog.get_by_role("button", name="Undo upload 1").click()
    expect(dialog).to_contain_text("1 of 3 requests are reviewed")


def test_a_reviewer_cannot_undo_anothers_upload(serve, ws):
    queue(ws, week_of_requests(count=3))
    number = send(ws, filled(sheet_rows(ws), misses=0), default_reviewer="ann").upload
    site, where = serve(http={"require_tokens": True}), {"pipeline": "default", "week": str(WEEK)}
    site.http.post("/sign-in", data={"token": create_token(ws, "bob", Role.REVIEWER, NOW).token})
    assert "<button" not in site.open("/review/uploads", **where).text
    refused = site.http.post("/review/uploads", params=where | {"undo": number})
    assert "Only ann or an admin" in refused.json()["error"]
