"""Signing out leaves nothing behind, in a browser with its history and back/forward cache on."""

import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from monitor.config.settings import Settings
from monitor.web.access.roles import Role
from monitor.web.access.sessions import SESSION_LENGTH, begin_session
from monitor.web.access.tokens import create_link, create_token, recognise, revoke_token
from monitor.web.rendering import url
from monitor.workspace import open_workspace
from tests.support.browser import Site, launch_options
from tests.support.daemon import eventually
from tests.support.workspace import record, store

playwright = pytest.importorskip("playwright.sync_api")

NOW = datetime.now(UTC)
WITH_TOKENS = {"require_tokens": True}
QUESTION = "Can I see my neighbour's invoice?"
# Reports what a page shows at the instant that it comes out of the cache, before its own scripts.
WATCH_THE_CACHE = """addEventListener("pageshow", (event) => {
  if (!event.persisted) return;
  const shown = document.body.innerText.trim();
  const typed = [...document.getElementsByName("token")].map((field) => field.value).join("");
  localStorage.restored = `${localStorage.restored ?? ""}[${shown}${typed}]`;
})"""


def open_link(site, link):
    """As the sign-in page's script does. Returns the session."""
    reply = site.http.post("/sign-in", data={"token": link.partition("#")[2], "opened": "yes"})
    return reply.cookies.get("ragmon_token")


def sign_out(site):
    return site.http.post("/sign-out", follow_redirects=True).text


def works(ws, link):
    return recognise(ws, link.rpartition("#")[2]) is not None


def test_back_other_tabs_and_the_history_keep_nothing(serve, ws, tmp_path):
    site = serve(http=WITH_TOKENS)
    store(ws, [record(query=QUESTION)])
    made = create_token(site.ws, "on-call", Role.ADMIN, NOW)
    with playwright.sync_playwright() as driver:
        context = driver.chromium.launch_persistent_context(
            tmp_path / "profile",
            ignore_default_args=["--disable-back-forward-cache"],
            **launch_options(),
        )
        context.add_init_script(WATCH_THE_CACHE)
        [page] = context.pages
        tab = context.new_cdp_session(page)

        def evaluate(expression):
            # Playwright loses track of a page that comes out of the cache, so ask the browser.
            return tab.send("Runtime.evaluate", {"expression": expression})["result"].get("value")

        def return_to(visit):
            tab.send("Page.navigateToHistoryEntry", {"entryId": visit["id"]})
            wanted = url("/sign-in", next=visit["url"].removeprefix(site.url))
            eventually(lambda: evaluate("location.href") == site.url + wanted)

        page.goto(f"{site.url}/requests")
        page.goto(made.link, wait_until="commit")
        page.get_by_role("link", name=QUESTION).click()
        page.get_by_role("heading", name=QUESTION).wait_for()
        landing = tab.send("Page.getNavigationHistory")["entries"][-2]
        other = context.new_page()
        other.goto(f"{site.url}/requests")
        # The cache is in use, and gives nothing away before the daemon has been asked.
        tab.send("Page.navigateToHistoryEntry", {"entryId": landing["id"]})
        eventually(lambda: evaluate("document.body?.innerText.trim() && localStorage.restored"))
        assert evaluate("localStorage.restored") == "[]"

        page.get_by_role("link", name=QUESTION).click()
        page.get_by_text("Signed in as").locator("..").click()
        page.get_by_role("button", name="Sign out").click()
        page.get_by_text("no longer works").wait_for()
        other.get_by_role("heading", name="Sign in").wait_for()
        visits = tab.send("Page.getNavigationHistory")["entries"]
        assert not any("ragmon_" in visit["url"] for visit in visits)
        for visit in visits[-3:-1]:
            return_to(visit)
        assert QUESTION not in evaluate("localStorage.restored")
        assert context.cookies(site.url) == []
        context.close()
    with closing(sqlite3.connect(tmp_path / "profile/Default/History")) as history:
        [secret] = set(
            re.findall(r"ragmon_\w+", str(history.execute("SELECT * FROM urls").fetchall()))
        )
    assert not works(ws, secret)
    assert works(ws, made.token)


def test_a_link_serves_several_browsers_and_signing_out_ends_one_session(serve, ws):
    laptop, phone = serve(http=WITH_TOKENS), serve(http=WITH_TOKENS)
    link = create_token(ws, "expert", Role.REVIEWER, NOW).link
    session, kept = open_link(laptop, link), open_link(phone, link)
    assert "no longer works" in sign_out(laptop)
    assert [works(ws, secret) for secret in (link, session, kept)] == [False, False, True]
    assert (
        "ended when someone signed out" in laptop.http.post("/sign-in", data={"token": link}).text
    )
    again = create_link(ws, "expert", NOW)
    assert recognise(ws, open_link(laptop, again)).name == "expert"
    revoke_token(ws, "expert", NOW)
    assert not any(works(ws, secret) for secret in (again, kept))


def test_every_link_that_a_browser_opened_ends_and_one_that_was_pasted_does_not(serve, ws):
    site = serve(http=WITH_TOKENS)
    links = [create_token(ws, name, Role.ADMIN, NOW).link for name in "abc"]
    first = open_link(site, links[0])
    open_link(site, links[1])
    assert not works(ws, first)
    site.http.post("/sign-in", data={"token": links[2]})
    sign_out(site)
    assert [works(ws, link) for link in links] == [False, False, True]


def test_links_and_cookies_from_the_released_version_go_on_working(released, data_dir):
    link = released("token", "create", "expert", "--role", "reviewer").out.strip()
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        site = Site(ws, http=WITH_TOKENS)
        try:
            site.http.cookies.set("ragmon_token", link.partition("#")[2], "127.0.0.1")
            for _ in range(2):
                assert site.open("/review").status_code == 200
                assert "still works, and is in this browser's history" in sign_out(site)
                assert site.open("/review").status_code == 303
                assert open_link(site, link)
        finally:
            site.stop()


def test_signing_out_works_on_a_full_disk_and_strangers_cause_no_write(serve, ws, monkeypatch):
    site = serve(http=WITH_TOKENS)
    open_link(site, create_token(ws, "on-call", Role.ADMIN, NOW).link)
    with monkeypatch.context() as patch:
        patch.setattr(type(ws.db), "problem", "The disk is full.")
        assert "still works" in sign_out(site)
    assert site.open("/").status_code == 303
    commits = ws.db.commits
    sign_out(site)
    assert ws.db.commits == commits


def test_sessions_that_have_run_out_are_not_kept(ws):
    token = create_token(ws, "on-call", Role.ADMIN, NOW).token
    old = begin_session(ws, token, "", False, NOW)
    new = begin_session(ws, token, "", False, NOW + SESSION_LENGTH + timedelta(days=1))
    assert [works(ws, secret) for secret in (old, new, token)] == [False, True, True]


def test_the_command_prints_another_link_for_a_person_only(ragmon):
    first = ragmon("token", "create", "expert", "--role", "reviewer").out
    second = ragmon("token", "link", "expert").out
    assert first != second
    assert second.startswith("http://127.0.0.1:8741/sign-in#ragmon_")
    ragmon("token", "create", "app", "--role", "ingest")
    assert "cannot sign in" in ragmon("token", "link", "app").err
    assert ragmon("token", "link", "nobody").status == 2
