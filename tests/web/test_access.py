import re
from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from monitor.config.http import HttpSettings
from monitor.web.access.roles import Role
from monitor.web.access.tokens import create_token
from monitor.web.app import ROUTERS
from tests.support.workspace import record

NOW = datetime(2026, 3, 2, tzinfo=UTC)
WITH_TOKENS = {"require_tokens": True}


def bearer(ws, role):
    return {"Authorization": f"Bearer {create_token(ws, role, Role(role), NOW).token}"}


def post(site, headers=None):
    return site.http.post("/v1/logs", json=record(), headers=headers)


def stored(ws):
    return ws.db.value("SELECT count(*) FROM requests")


@pytest.mark.parametrize(
    ("settings", "required"),
    [
        ({}, False),
        ({"host": "localhost"}, False),
        ({"host": "::1"}, False),
        ({"host": "127.0.0.2"}, False),
        ({"public_url": "http://localhost:9000"}, False),
        ({"public_url": "https://ragmon.example", "require_tokens": False}, False),
        ({"require_tokens": True}, True),
        ({"public_url": "https://ragmon.example"}, True),
        ({"host": "0.0.0.0"}, True),
        ({"host": "::"}, True),
        ({"host": ""}, True),
        ({"host": "192.0.2.7"}, True),
        ({"host": "127.0.0.1.example"}, True),
        ({"host": "0.0.0.0", "public_url": "http://localhost:8741"}, True),
    ],
)
def test_tokens_are_required_wherever_others_could_reach_the_daemon(settings, required):
    assert HttpSettings(**settings).tokens_required is required


def test_tokens_cannot_be_turned_off_on_another_address():
    with pytest.raises(ValidationError, match="only while host is a loopback"):
        HttpSettings(host="0.0.0.0", require_tokens=False)


def test_on_loopback_a_script_and_the_daemons_own_pages_need_no_set_up(serve, ws):
    site = serve()
    allowed = [
        {},
        {"Origin": site.url},
        {"Origin": site.url, "Sec-Fetch-Site": "same-origin"},
        {"Host": "localhost:9000"},
        {"Host": "[::1]:9000"},
    ]
    assert [post(site, headers).status_code for headers in allowed] == [200] * 5
    assert stored(ws) == 5


def test_writes_from_another_site_are_refused(serve, ws):
    site = serve()
    foreign = [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
    ]
    assert [post(site, headers).status_code for headers in foreign] == [403] * 5
    assert site.http.post("/incidents/1/accept", headers=foreign[0]).status_code == 403
    assert stored(ws) == 0
    # A link in Slack is a cross-site read.
    assert site.http.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


def test_a_foreign_host_reaches_only_health_and_metrics(serve):
    site = serve()
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example:80"):
        headers = {"Host": host}
        assert site.http.get("/requests", headers=headers).status_code == 403
        assert "http.public_url" in post(site, headers).json()["error"]
        for path in ("/healthz", "/readyz", "/metrics"):
            assert site.http.get(path, headers=headers).status_code == 200


def test_a_proxy_does_not_open_the_pages_by_accident(serve):
    forwarded = {"X-Forwarded-For": "192.0.2.7"}
    assert "through a proxy" in serve().http.get("/", headers=forwarded).json()["error"]
    public = {"public_url": "https://ragmon.example"}
    assert serve(http=public).http.get("/").status_code == 401
    trusted = serve(http=public | {"require_tokens": False})
    assert post(trusted, forwarded | {"Origin": "https://ragmon.example"}).status_code == 200
    assert post(trusted, {"Host": "ragmon.example"}).status_code == 200
    assert post(trusted, {"Host": "other.example"}).status_code == 403


def test_each_role_reaches_its_own_routes_and_no_others(serve, ws):
    site = serve(http=WITH_TOKENS)
    routes = [("POST", "/v1/logs")] + [
        (min(route.methods), re.sub(r"\{\w+\}", "1", route.path))
        for router in ROUTERS
        for route in router.routes
        if route.path != "/sign-in"
    ]

    def reached(headers):
        return {
            (method, path)
            for method, path in routes
            if site.http.request(method, path, headers=headers).status_code not in (401, 403)
        }

    def paths(found):
        return {path for _, path in found}

    every, public = set(routes), reached({})
    assert paths(public) == {"/healthz", "/readyz", "/metrics", "/static/1", "/sign-out"}
    assert reached({"Authorization": "Bearer ragmon_wrong"}) == public
    sending = {"/v1/logs", "/v1/logs/check", "/v1/traces", "/v1/marks"}
    assert paths(reached(bearer(ws, "ingest")) - public) == sending
    review = {route for route in every if route[1].startswith("/review")}
    reading = {route for route in every - review if route[0] == "GET"}
    assert reached(bearer(ws, "viewer")) == public | reading
    assert reached(bearer(ws, "reviewer")) - public == review
    assert reached(bearer(ws, "admin")) == every


def test_a_signed_in_browser_cannot_be_made_to_write_by_another_site(serve, ws):
    site = serve(http=WITH_TOKENS)
    site.http.post("/sign-in", data={"token": create_token(ws, "on-call", Role.ADMIN, NOW).token})
    assert post(site, {"Origin": "https://other.example"}).status_code == 403
    assert post(site, {"Origin": site.url}).status_code == 200


def test_a_daemon_without_a_token_says_how_to_make_one_and_follows_the_commands(
    start_daemon, ragmon, data_dir
):
    daemon = start_daemon(http__require_tokens="true", log__level="debug")
    assert "ragmon token create" in daemon.log
    refused = post(daemon)
    assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
    assert "ragmon token create NAME --role ingest" in refused.json()["error"]
    assert "ragmon token create NAME --role admin" in daemon.http.get("/sign-in").text

    secret = ragmon("token", "create", "app", "--role", "ingest").out.strip()
    assert post(daemon, {"Authorization": f"bearer {secret}"}).json()["stored"] == 1
    assert ragmon("token", "revoke", "app").status == 0
    assert post(daemon, {"Authorization": f"Bearer {secret}"}).status_code == 401

    daemon.stop()
    files = [path.read_bytes() for path in data_dir.iterdir() if path.is_file()]
    assert not any(secret.encode() in data for data in [*files, daemon.log.encode()])
    [listed] = ragmon("token", "list", "--json").json
    assert listed.keys() == {"name", "role", "created_at", "revoked_at"}
    assert listed["revoked_at"]


def test_a_name_belongs_to_one_token_at_a_time(ragmon):
    create = ("token", "create", "reviewer-a", "--role", "reviewer", "--json")
    made = ragmon(*create).json
    assert made["link"].startswith("http://127.0.0.1:8741/sign-in#ragmon_")
    assert made["token"] not in made["link"]
    assert "already a token named" in ragmon(*create).err
    ragmon("token", "revoke", "reviewer-a")
    assert ragmon("token", "revoke", "reviewer-a").status == 2
    assert ragmon(*create).json["token"] != made["token"]
    assert ragmon("token", "list").out.count("reviewer-a") == 2
    assert ragmon("token", "create", " ", "--role", "admin").status == 2


def test_signing_in_leads_only_to_the_daemons_own_pages(serve, ws):
    site = serve(http=WITH_TOKENS)
    link = create_token(ws, "on-call", Role.ADMIN, NOW).link
    for wanted, landed in [
        ("/reports?pipeline=a%20b", "/reports?pipeline=a%20b"),
        ("//other.example", "/"),
        ("/\\other.example", "/"),
        ("/\t/other.example", "/"),
        ("https://other.example", "/"),
    ]:
        site.open("/sign-in", next=wanted)
        assert site.http.post("/sign-in", data={"token": link}).headers["location"] == landed


def test_the_cookie_is_hidden_from_scripts_and_kept_to_https_where_that_is_used(serve, ws):
    site = serve(http={"public_url": "https://ragmon.example"})
    form = {"token": create_token(ws, "on-call", Role.ADMIN, NOW).token}
    reply = site.http.post("/sign-in", data=form, headers={"Origin": "https://ragmon.example"})
    cookie = reply.headers.get_list("set-cookie")[-1]
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(cookie.split("; "))


def test_a_wrong_token_a_senders_token_and_an_oversized_form_do_not_sign_in(serve, ws):
    site = serve(http=WITH_TOKENS)
    sender = create_token(ws, "app", Role.INGEST, NOW).token
    tried = [site.http.post("/sign-in", data={"token": t}) for t in ("x", sender, "x" * 100_000)]
    assert [reply.status_code for reply in tried] == [403, 403, 413]
    assert sender not in tried[1].text
    assert not site.http.cookies
