"""The real daemon, reached from another host: directly, and through nginx with TLS."""

import json
import re
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.support.browser import launch_options
from tests.support.commands import RAGMON
from tests.support.daemon import Daemon, eventually
from tests.support.namespaces import SERVER
from tests.support.prometheus import program
from tests.support.workspace import record, write_records

playwright = pytest.importorskip("playwright.sync_api")

NAME = "ragmon.example.com"
QUESTION = record()["query"]


@pytest.fixture(scope="module")
def remote_browser(hosts, tmp_path_factory):
    options = launch_options(f"--host-resolver-rules=MAP {NAME} {SERVER}", "--no-proxy-server")
    path = tmp_path_factory.mktemp("client") / "chromium"
    options["executable_path"] = hosts[1].wrap(options["executable_path"], path)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(**options)


@contextmanager
def daemon_on(host, data_dir, **settings):
    daemon = Daemon(data_dir, [*host.enter, *RAGMON, "run"], http__port=8741, **settings)
    try:
        yield
    finally:
        daemon.kill()


@contextmanager
def nginx_on(host, folder):
    """With the settings that the docs give."""
    docs = (Path(__file__).parents[2] / "docs/access.md").read_text()
    server = re.search(r"```nginx\n(.*?)```", docs, re.S)[1].replace("/etc/ssl/", f"{folder}/")
    request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={NAME}"
    files = ["-out", folder / "ragmon.pem", "-keyout", folder / "ragmon.key"]
    subprocess.run([program("openssl"), *request.split(), *files], check=True)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; user root; pid nginx.pid; events {}"
        f"http {{ access_log access.log; {scratch} {server} }}"
    )
    command = [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen([*host.enter, *command]) as nginx:
        try:
            eventually(lambda: (folder / "nginx.pid").exists() or nginx.poll())
            yield
        finally:
            nginx.kill()


def curl(host, *arguments):
    """The status and the body."""
    reply = host.run("curl", "-sS", "--noproxy", "*", "-w", "\n%{http_code}", *arguments)
    body, _, status = reply.rpartition("\n")
    return int(status), body


def sign_in_read_and_sign_out(page, base, link):
    """Returns the session's cookie."""
    page.goto(f"{base}/requests?q=password")
    playwright.expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.goto(link, wait_until="commit")
    page.get_by_role("link", name=QUESTION).first.wait_for()
    assert page.url == f"{base}/requests?q=password"
    [cookie] = page.context.cookies()
    page.get_by_text("Signed in as").locator("..").click()
    page.get_by_role("button", name="Sign out").click()
    page.get_by_text("You are signed out").wait_for()
    page.goto(link, wait_until="commit")
    page.get_by_role("alert").wait_for()
    assert page.context.cookies() == []
    return cookie


def test_on_another_address_everyone_needs_a_token(hosts, remote_browser, data_dir, ragmon):
    (server, client), base = hosts, f"http://{SERVER}:8741"
    with daemon_on(server, data_dir, http__host=SERVER), closing(remote_browser.new_page()) as page:
        post = (f"{base}/v1/logs", "-d", json.dumps(record()))
        assert curl(client, f"{base}/healthz")[0] == 200
        assert curl(client, *post)[0] == curl(server, *post)[0] == 401
        assert curl(client, f"{base}/requests", "-H", "Host: localhost")[0] == 401
        token = ragmon("token", "create", "app", "--role", "ingest").out.strip()
        assert curl(client, *post, "--oauth2-bearer", token)[0] == 200
        link = ragmon("token", "create", "on-call", "--role", "admin").out.strip()
        assert not sign_in_read_and_sign_out(page, base, link)["secure"]


def test_behind_nginx_with_tls(hosts, remote_browser, data_dir, ragmon, tmp_path):
    (server, client), base = hosts, f"https://{NAME}"
    with (
        daemon_on(server, data_dir, http__public_url=base),
        nginx_on(server, tmp_path),
        closing(remote_browser.new_page(ignore_https_errors=True)) as page,
    ):
        # Past the 1 MB that nginx takes by default.
        logs = write_records(tmp_path / "logs", [record(answer="a" * 50_000) for _ in range(30)])
        tls = ("--cacert", tmp_path / "ragmon.pem", "--resolve", f"{NAME}:443:{SERVER}")
        post = (*tls, f"{base}/v1/logs", "--data-binary", f"@{logs}")
        assert curl(client, *tls, f"{base}/requests")[0] == 401
        token = ragmon("token", "create", "app", "--role", "ingest").out.strip()
        assert json.loads(curl(client, *post, "--oauth2-bearer", token)[1])["stored"] == 30
        link = ragmon("token", "create", "on-call", "--role", "admin").out.strip()
        cookie = sign_in_read_and_sign_out(page, base, link)
    assert cookie["secure"]
    assert cookie["httpOnly"]
    logged = (tmp_path / "access.log").read_text()
    assert "POST /sign-in" in logged
    assert "ragmon_" not in logged
