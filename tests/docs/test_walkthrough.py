"""The walk-through's own commands and code, run in one shell as its reader runs them."""

import os
import re
import signal
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from monitor.demo.corpus import load_corpus
from tests.support.daemon import eventually, local_client

expect = pytest.importorskip("playwright.sync_api").expect

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/walkthrough.md").read_text()
ADDRESS = "http://127.0.0.1:8741"


class Terminal:
    def __init__(self, home):
        self.errors = home / "errors.log"
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        with self.errors.open("w") as errors:
            self.shell = subprocess.Popen(
                ["bash", "-e"],
                cwd=ROOT,
                env=os.environ | {"HOME": str(home), "PATH": path, "RAGMON_HTTP__PORT": "0"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                start_new_session=True,
            )

    def run(self, commands):
        print(commands, "echo DONE", sep="\n", file=self.shell.stdin, flush=True)
        printed = ""
        while (line := self.shell.stdout.readline()) != "DONE\n":
            assert line, f"{commands} failed: {self.errors.read_text()}"
            printed += line
        return printed

    def logged(self, pattern):
        return eventually(lambda: re.search(pattern, self.errors.read_text()), what=pattern)


@pytest.fixture
def terminal(tmp_path):
    opened = Terminal(tmp_path)
    with opened.shell:
        yield opened
        with suppress(ProcessLookupError):
            os.killpg(opened.shell.pid, signal.SIGKILL)


def steps(page):
    """The fenced blocks of each numbered step."""
    sections = re.findall(r"^## \d.*?(?=^## )", page, re.M | re.S)
    return [re.findall(r"^```\w+\n(.*?)^```", each, re.M | re.S) for each in sections]


def assert_shows(printed, shown):
    """An ellipsis stands for anything, and lines may wrap anywhere."""
    for line in shown.splitlines():
        pattern = ".*".join(re.escape(part) for part in " ".join(line.split()).split("…"))
        assert re.search(pattern, " ".join(printed.split())), f"{line}\nis not in\n{printed}"


def without_installing(commands):
    """The tests' own environment stands in for the new one, so it must have those packages."""
    venv, activate, pip, *others = commands.replace("\\\n", "").splitlines()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(pip.removeprefix("pip install .").split()) <= {
        *project["optional-dependencies"]["dev"]
    }
    folder = venv.removeprefix("python3 -m venv ")
    assert activate == f". {folder}/bin/activate"
    return "\n".join([f"mkdir -p {folder}", *others])


def review(page):
    """Marks by the help centre's own answers, and returns each answerable question's recall."""
    corpus, recalls = load_corpus(), []
    texts = {article.id: article.text for article in corpus.articles}
    for number in range(1, 11):
        expect(page.get_by_text(f"Request {number} of 10")).to_be_visible()
        expect(page.locator("#review")).to_have_attribute("aria-busy", "false")
        right = corpus.answers[page.get_by_role("heading", level=1).inner_text()]
        shown = enumerate(page.locator(".passage").all_inner_texts(), 1)
        keys = "".join(str(key) for key, text in shown if any(texts[id] in text for id in right))
        page.keyboard.type((keys or ("n" if right else "u")) + "\n")
        recalls += [bool(keys)] if right else []
    expect(page.get_by_text("All reviewed")).to_be_visible()
    return recalls


def test_the_walkthrough_leads_to_an_alert_and_a_reviewed_week(terminal, browser, tmp_path):
    [install], [start], *_ = steps(PAGE)
    terminal.run(without_installing(install))
    terminal.run(start)
    url = terminal.logged(r'"Ready", "url": "(.*?)"')[1]
    [code], healthy, broken, reviewed, [stop] = steps(PAGE.replace(ADDRESS, url))[2:]
    assert url in code
    (tmp_path / "ragmon-walkthrough/traced.py").write_text(code)

    ask, status = healthy
    assert_shows(terminal.run(ask), status)

    break_index, list_alerts, alert = broken
    terminal.run(break_index)
    terminal.logged(r"monitor\.alerts.*helpdesk: ")
    with local_client(url) as daemon:
        eventually(lambda: "gone silent" in daemon.get("/v1/status").text)
    assert_shows(terminal.run(list_alerts), alert)

    draw, drawn, print_report, report = reviewed
    assert_shows(terminal.run(draw), drawn)
    with browser.new_page() as page:
        page.goto(url + re.search(rf"Open <{ADDRESS}(.*?)>", PAGE)[1])
        recalls = review(page)
    printed = terminal.run(print_report)
    assert_shows(printed, report)
    recall = sum(recalls) / len(recalls)
    assert_shows(printed, f"recall@5 {recall:.3f} …, from {len(recalls)} requests")

    terminal.run(f"{stop}\nwait $!")
