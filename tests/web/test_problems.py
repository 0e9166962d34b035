"""A person in a browser never gets an error that was written for a script or a terminal."""

import html
import pickle
import re
from datetime import UTC, datetime

from monitor.errors import InputError
from monitor.limits import MAX_BODY_BYTES
from monitor.web.access.roles import Role
from monitor.web.access.tokens import create_token, revoke_token
from monitor.web.app import ROUTERS
from tests.support.review import WEEK, queue
from tests.support.workspace import record, store
from tests.web.test_overview import break_retrieval

NOW = datetime.now(UTC)
FOR_SCRIPTS = re.compile(
    r"--[a-z]|`|ragmon (token|sample|drift|sql)|Authorization|Host header|[Bb]ody|JSON"
    r"|(Input|String|Value) should|Field required|Method Not|Forbidden|Unauthorized|maximum size"
)


def as_browser(site, method, path, headers=None, **options):
    """The status and the words of the answer to a link or form, and to a page's own script."""
    for kind in ({"Accept": "text/html"}, {"Referer": site.url}):
        reply = site.http.request(method, path, headers=kind | (headers or {}), **options)
        if reply.is_success:
            return
        if reply.is_error:
            shown = reply.text.partition("<main")[2] or reply.json()["error"]
            yield reply.status_code, html.unescape(re.sub("<.*?>", "", shown))


def test_an_error_keeps_both_wordings_on_its_way_to_a_command():
    error = InputError("No week.", in_terminal="Give --week.", in_browser="Choose one.")
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.for_browser) == ("No week. Give --week.", "No week. Choose one.")


def filled(path):
    return {re.sub(r"\{\w+\}", x, path.replace("{action}", "accept")) for x in ("999", "2020-W01")}


def test_no_page_answers_bad_input_in_a_scripts_words(serve, ws):
    site = serve()
    queue(ws)
    store(ws, [record(pipeline="other")])
    names = ["span", "request", "until", "before", "only", "save", "again", "form", "move", "link"]
    no_queue = {"pipeline": "default", "week": "2020-W01", "name": "sheet.csv"}
    queries = [{}, no_queue, no_queue | {"week": str(WEEK)}, no_queue | dict.fromkeys(names, "x")]
    answers = {
        (path, *answer)
        for router in ROUTERS
        for route in router.routes
        if not route.path.startswith(("/v1/", "/metrics", "/healthz", "/readyz", "/sign-"))
        for path in filled(route.path)
        for method in {"GET", *route.methods}
        for query in queries
        for answer in as_browser(site, method, path, params=query, content=b"{")
    }
    assert {400, 404, 405} <= {status for _, status, _ in answers}
    assert [answer for answer in answers if FOR_SCRIPTS.search(answer[2])] == []


def test_no_refusal_is_in_a_scripts_words(serve, ws):
    local, guarded = serve(), serve(http={"require_tokens": True})
    reviewer = {"Cookie": f"ragmon_token={create_token(ws, 'Ana', Role.REVIEWER, NOW).token}"}
    upload = f"/review/workbook?pipeline=default&week={WEEK}&name=sheet.csv"
    answers = [
        *as_browser(local, "GET", "/", {"Host": "other.example"}),
        *as_browser(local, "GET", "/", {"X-Forwarded-For": "192.0.2.7"}),
        *as_browser(local, "GET", "/v1/logs"),
        *as_browser(local, "POST", upload, content=bytes(MAX_BODY_BYTES + 1)),
        *as_browser(guarded, "POST", "/review/change"),
        *as_browser(guarded, "GET", "/requests", reviewer),
        *as_browser(guarded, "POST", "/sign-in", data={"token": "x" * 5000}),
        *as_browser(guarded, "POST", "/sign-in", files={"token": b"x"}),
    ]
    assert {status for status, _ in answers} == {400, 401, 403, 405, 413}
    assert [words for _, words in answers if FOR_SCRIPTS.search(words)] == []
    assert "Authorization" in guarded.http.get("/").json()["error"]
    assert "span: Input should be" in local.http.get("/?span=x").json()["error"]


def test_a_button_pressed_when_signed_out_leads_to_signing_in_and_back(page, serve, ws):
    site = serve(http={"require_tokens": True})
    store(ws, [record()])
    incident = f"{site.url}/incidents/{break_retrieval(ws, 'default')}"
    page.goto(create_token(site.ws, "Ana", Role.ADMIN, NOW).link, wait_until="commit")
    page.locator(".tasks a").click()
    page.wait_for_url(incident)
    revoke_token(ws, "Ana", NOW)
    page.get_by_role("button", name="Acknowledge").click()
    page.get_by_label("Sign-in link").fill(create_token(ws, "Ana", Role.ADMIN, NOW).token)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url(incident)
    page.goto(f"{site.url}/?span=1y")
    assert 'The value for "span" cannot be used' in page.inner_text("main")
