"""The docs are checked against the product."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from monitor.config.settings import Settings
from monitor.records import LogRecord
from monitor.weeks import Week
from monitor.workspace import open_workspace
from tests.docs import references
from tests.support.review import DOCS, review_week
from tests.support.workspace import record, store, write_records

ROOT = references.DOCS.parent
PAGES = [ROOT / "README.md", *sorted(references.DOCS.glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def command_lines(page):
    """Those that run to their end against ragmon alone. The others are tested in tests/deploy."""
    if page.name == "walkthrough.md":  # It has a test of its own.
        return []
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    return re.findall(r"^(?:ragmon (?!.*\b(?:run|demo)\b *(?:#|$))|curl ).*", script, re.MULTILINE)


@pytest.mark.parametrize("page", references.pages(), ids=lambda page: page.name)
def test_the_references_are_those_of_the_code(page):
    assert page.read_text() == references.pages()[page], "Run `make docs`"


def test_the_readme_lists_every_page_and_the_log_page_every_field():
    readme, logs = PAGES[0].read_text(), (references.DOCS / "sending-logs.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    assert [name for name in LogRecord.model_fields if f"`{name}`" not in logs] == []


def test_every_benchmark_is_on_its_page():
    named = re.findall(
        r"python -m benchmarks\.([a-z_]+)", (references.DOCS / "benchmarks.md").read_text()
    )
    modules = (ROOT / "benchmarks").glob("[a-z]*.py")
    assert set(named) == {one.stem for one in modules if "__main__" in one.read_text()}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@every_page
def test_example_settings_load_and_named_commands_and_options_exist(page):
    for example in blocks(page, "toml"):
        Settings.model_validate(tomllib.loads(example))
    commands = dict(references.leaf_commands())
    for mention in re.findall(r"`(ragmon [a-z][^`]*)`", page.read_text()):
        words = mention.split()
        command = commands.get(" ".join(words[:3])) or commands.get(" ".join(words[:2]))
        assert command or any(name.startswith(mention) for name in commands), mention
        known = (
            {name for p in command.params for name in p.opts + p.secondary_opts}
            if command
            else set()
        )
        assert {word for word in words if word.startswith("--")} <= known | {"--help"}, mention


@pytest.fixture
def project(tmp_path, data_dir, monkeypatch, ragmon, retriever):
    """A folder with the files that the examples name, and a store with two reviewed weeks."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        for week in ("2026-W49", "2026-W50"):
            review_week(ws, Week.parse(week), misses=10)
        store(ws, [record(tags={"variant": value}) for value in ("control", "reranker")])
        store(ws, [record(timestamp=datetime.now(UTC) - timedelta(weeks=1), retrieved_doc_ids=[])])
    write_records(Path("requests.jsonl"), [record(request_id=1)])
    answerable = {"id": "1", "question": "What colour is it?", "relevant_doc_ids": ["d1"]}
    abstain = {"id": "2", "question": "Who won?", "should_abstain": True}
    write_records(Path("golden.jsonl"), [answerable, abstain])
    answered = {"doc_ids": ["d1"], "texts": ["It is blue."], "answer": "It is blue."}
    refused = {"doc_ids": [], "answer": ""}
    write_records(Path("run.jsonl"), [{"id": "1"} | answered, {"id": "2"} | refused])
    write_records(Path("corpus.jsonl"), [{"id": doc, "text": f"About {doc}"} for doc in DOCS])
    labelled = {
        "query": "q",
        "context": "It is blue.",
        "answer": "It is blue.",
        "label": "faithful",
    }
    write_records(Path("labelled.jsonl"), [labelled])
    Path("app").mkdir()
    Path("app/search.py").write_text(f"def search(question):\n    return {DOCS}\n")
    retriever.answer = lambda body: DOCS
    return {"http://127.0.0.1:8000/search": retriever.url}


@pytest.mark.parametrize("page", list(filter(command_lines, PAGES)), ids=lambda page: page.name)
def test_the_example_commands_work_in_order(
    page, project, ragmon, start_daemon, judge, monkeypatch, request
):
    lines = command_lines(page)
    if any("ragmon judge" in line for line in lines):
        judge.configure(monkeypatch)
    ragmon("eval", "--golden", "golden.jsonl", "--run", "run.jsonl", "--save", "baseline.json")
    if page.name == "cluster.md":
        request.getfixturevalue("cluster_settings")
        project["/var/lib/ragmon"] = str(request.getfixturevalue("data_dir"))
    if any(line.startswith("curl") for line in lines):
        project["http://127.0.0.1:8741"] = start_daemon().url
    else:
        monkeypatch.setenv("RAGMON_HTTP__PORT", "0")
    for line in lines:
        for documented, here in project.items():
            line = line.replace(documented, here)
        program, *arguments = shlex.split(line, comments=True)
        if program == "curl":
            assert all(url.startswith(tuple(project.values())) for url in arguments if "://" in url)
            reply = subprocess.check_output(["curl", "--fail", "--silent", *arguments])
            assert json.loads(reply)["stored"] == 1, line
        else:
            outcome = ragmon(*arguments)
            is_gate = line.startswith("ragmon judge audit")
            assert outcome.status in ((0, 1) if is_gate else (0,)), f"{line}\n{outcome}"


def test_the_example_of_a_gate_in_pytest_passes(project):
    from monitor.evaluate import evaluate

    evaluate("golden.jsonl", "run.jsonl").save("baseline.json")
    (example,) = blocks(references.DOCS / "ci-gate.md", "python")
    Path("test_example.py").write_text(example)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "test_example.py"]
    done = subprocess.run(command, capture_output=True)
    assert b"1 passed" in done.stdout
