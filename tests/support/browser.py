"""The pages, served over the test's store, and a real Chromium to drive them."""

import shutil
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.daemon import local_client
from tests.support.workspace import configured

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
    # A GPU done in software, and the browser's own pages, cost more than the pages under test.
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-features=SpareRendererForSitePerProcess,PreloadTopChromeWebUI,"
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup",
]


class Site:
    """The daemon's HTTP server in this process, with no jobs to race the test."""

    def __init__(self, ws, **sections):
        self.ws = configured(ws, **sections | {"http": {"port": 0} | sections.get("http", {})})
        self.start()

    def start(self):
        from monitor.exporter.registry import Exporter
        from monitor.web.app import create_app
        from monitor.web.context import open_services
        from monitor.web.server import HttpServer, listen
        from monitor.workspace import Workspace

        self._parts = parts = ExitStack()
        listener = parts.enter_context(listen(self.ws.settings.http))
        http = self.ws.settings.http.model_copy(update={"port": listener.getsockname()[1]})
        self.ws = Workspace(self.ws.settings.model_copy(update={"http": http}), self.ws.db)
        services = parts.enter_context(open_services(self.ws, Exporter(self.ws, [])))
        parts.enter_context(HttpServer(create_app(services), listener))
        self.url = f"http://127.0.0.1:{http.port}"
        self.http = parts.enter_context(local_client(self.url))

    def stop(self):
        self._parts.close()

    @contextmanager
    def down(self):
        self.stop()
        yield
        self.start()

    def open(self, path, **params):
        """Asks for a page as a browser does."""
        return self.http.get(path, params=params or None, headers={"Accept": "text/html"})


@pytest.fixture
def serve(ws):
    """`serve(http={"require_tokens": True})` gives a `Site` on a free port."""
    with ExitStack() as sites:

        def start(**sections):
            site = Site(ws, **sections)
            sites.callback(site.stop)
            return site

        yield start


def launch_options(*more_arguments):
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    executable = next(filter(None, found), None) or pytest.skip("Chromium is not on PATH")
    return {"executable_path": executable, "args": [*QUIET, *more_arguments]}


@pytest.fixture(scope="module")
def browser():
    """For one module only: Playwright leaves an event loop running in the thread until it ends."""
    playwright = pytest.importorskip("playwright.sync_api")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(**launch_options())


@pytest.fixture
def page(browser, serve):
    """Fails the test on a script's error or a breach of the content security policy."""
    faults = []

    def note(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        context.on("console", note)
        context.on("weberror", lambda error: faults.append(str(error.error)))
        yield context.new_page()
    assert faults == []
