"""The viewer role, by following every link that it is shown."""

import re
from datetime import UTC, datetime, timedelta
from html import unescape

from monitor.drift import operations as drift
from monitor.store.state import review_page
from monitor.web.access.roles import Role
from monitor.web.access.tokens import create_token
from tests.support.review import NOW, WEEK, queue, review_week, week_of_requests
from tests.web.test_looks import open_incident

SECRET = "s3cr3t"
SETTINGS = {
    "http": {"require_tokens": True},
    "slack": {"webhook_url": f"http://127.0.0.1:9/{SECRET}"},
    "kafka": {"bootstrap_servers": "127.0.0.1:9", "security_protocol": "SASL_PLAINTEXT"}
    | {"sasl_mechanism": "PLAIN", "sasl_username": "ragmon", "sasl_password": SECRET},
}


def signed_in_viewer(serve):
    site = serve(**SETTINGS)
    link = create_token(site.ws, "analyst", Role.VIEWER, NOW).link
    assert site.http.post("/sign-in", data={"token": link}).headers["location"] == "/"
    return site


def crawl(site):
    """One page of each kind for each pipeline, by address."""
    pages, kinds, waiting = {}, set(), ["/"]
    while waiting:
        address = waiting.pop()
        kind = re.sub(r"\d+|(?<!pipeline)=[^&]*", "", address)
        if kind not in kinds:
            kinds.add(kind)
            reply = site.open(address)
            assert reply.status_code == 200, address
            pages[address] = reply.text
            waiting += map(unescape, re.findall(r'<a [^>]*href="(/[^"#]*)', reply.text))
    return pages


def test_a_viewer_is_shown_nothing_that_it_cannot_use_and_its_visit_writes_nothing(serve, ws):
    review_week(ws, WEEK, misses=3)
    queue(ws, week_of_requests(count=5, pipeline="waiting"), pipeline="waiting")
    incident, now = open_incident(ws, "default"), datetime.now(UTC)
    drift.silence(ws, incident, by="on-call", until=now + timedelta(hours=1), now=now)
    site = signed_in_viewer(serve)
    commits = ws.db.commits

    pages = crawl(site)

    assert ws.db.commits == commits
    assert {f"/reports/{WEEK}?pipeline=default", "/requests"} <= pages.keys()
    assert "by on-call" in pages[f"/incidents/{incident}"]
    assert "5 left in" in pages["/"]
    for address, html in pages.items():
        forms = re.findall(r'<form [^>]*method="post"[^>]*>', html)
        assert [form for form in forms if "/sign-out" not in form] == [], address
        assert SECRET not in html, address


def test_a_viewer_takes_no_request_from_reviewers_and_acts_on_no_incident(serve, ws):
    queue(ws)
    incident, site = open_incident(ws, "default"), signed_in_viewer(serve)
    for path in ("/review", "/review/card", "/review/workbook"):
        refused = site.open(path, pipeline="default", week=WEEK)
        assert refused.status_code == 403
        assert "can read, but not review or change anything" in refused.text
    assert not review_page.open_to_others(ws.db, "a reviewer", datetime.now(UTC))
    for method in ("POST", "PUT", "PATCH", "DELETE"):
        assert site.http.request(method, f"/incidents/{incident}/accept").status_code == 403
    assert drift.get_incident(ws, incident).status(NOW) == "open"
