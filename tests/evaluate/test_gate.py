"""`ragmon eval` as a CI job uses it."""

import json
import subprocess
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from scipy.stats import ttest_rel

from tests.support.commands import RAGMON
from tests.support.workspace import write_records

GOLDEN = [{"id": n, "question": f"question {n}", "relevant_doc_ids": [f"d{n}"]} for n in range(100)]


@pytest.fixture
def run_eval(ragmon, tmp_path, monkeypatch):
    """Scores a run that finds the answers of the cases in `found`."""
    monkeypatch.chdir(tmp_path)

    def run(found, *options, golden=GOLDEN):
        results = [
            {"query_id": n, "doc_ids": ["x", f"d{n}"][: 1 + (n in found)]} for n in range(101)
        ]
        write_records(tmp_path / "golden.jsonl", golden)
        write_records(tmp_path / "run.jsonl", results)
        return ragmon("eval", "--golden", "golden.jsonl", "--run", "run.jsonl", *options)

    return run


def test_it_needs_no_data_folder_and_prints_strict_json(run_eval, data_dir):
    printed = run_eval(range(80), "--json", "-k", "2")
    assert printed.status == 0
    assert printed.json["metrics"]["recall@2"] == printed.json["metrics"]["hit_rate@5"] == 0.8
    assert printed.json["cases"][0]["ranks"] == {"d0": 2}
    assert printed.json["cases"][99]["metrics"]["mrr"] == 0
    assert not data_dir.exists()


@pytest.mark.parametrize(("found", "status"), [(100, 0), (97, 0), (96, 1)])
def test_recall_may_fall_three_percent_and_no_more(run_eval, tmp_path, found, status):
    (tmp_path / "printed.json").write_text(run_eval(range(100), "--json").out)
    assert run_eval(range(found), "--baseline", "printed.json").status == status
    assert run_eval(range(found), "--baseline", "printed.json", "--max-drop", "4%").status == 0


def test_the_drop_is_relative(run_eval):
    run_eval(range(50), "--save", "base.json")
    assert run_eval(range(48), "--baseline", "base.json").status == 1


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["--min", "recall@5=0.85", "--min", "MRR=0.425"], 0),
        (["--min", "recall@5=0.85,mrr=0.70"], 1),
        (["--min", "recall@7=86%"], 1),
        (["--max", "errors=0"], 0),
        (["--max", "false_confidence=0.5"], 1),
    ],
)
def test_floors_and_ceilings_decide_the_exit_status(run_eval, options, status):
    assert run_eval(range(85), *options).status == status


def test_each_change_has_a_paired_test_and_regressions_say_what_they_missed(run_eval):
    before, after = range(90), range(10, 93)
    run_eval(before, "--save", "base.json")
    gate = run_eval(after, "--baseline", "base.json", "--json").json["gate"]
    change = gate["changes"]["recall@5"]
    expected = ttest_rel(*([float(n in found) for n in range(100)] for found in (before, after)))
    assert (change["worse"], change["better"]) == (10, 3)
    assert change["p_value"] == pytest.approx(expected.pvalue)
    assert len(gate["regressions"]) == 10
    assert gate["regressions"][0]["missed"] == [{"doc_id": "d0", "rank_before": 2, "rank": None}]
    assert "d0 (was rank 2, now absent)" in run_eval(after, "--baseline", "base.json").out


@pytest.mark.parametrize(
    ("golden", "named"),
    [
        (GOLDEN[1:], "1 removed (such as '0')"),
        ([*GOLDEN, {"id": 100, "question": "new", "relevant_doc_ids": ["z"]}], "1 new"),
        ([GOLDEN[0] | {"relevant_doc_ids": ["z"]}, *GOLDEN[1:]], "1 changed"),
        ([GOLDEN[0] | {"question": "another"}, *GOLDEN[1:]], "1 changed"),
    ],
)
def test_a_different_golden_set_is_never_compared_silently(run_eval, golden, named):
    run_eval(range(100), "--save", "base.json")
    refused = run_eval(range(100), "--baseline", "base.json", golden=golden)
    assert (refused.status, named in refused.err) == (2, True)
    options = ("--baseline", "base.json", "--allow-different-golden")
    allowed = run_eval(range(100), *options, golden=golden)
    assert (allowed.status, named in allowed.out) == (0, True)


def test_order_and_tags_do_not_make_a_golden_set_different(run_eval):
    run_eval(range(90), "--save", "base.json")
    golden = [case | {"level": "hard"} for case in reversed(GOLDEN)]
    printed = run_eval(range(90), "--baseline", "base.json", "--json", golden=golden)
    assert (printed.status, printed.json["gate"]["regressions"]) == (0, [])


def test_a_failing_run_does_not_replace_its_own_baseline(run_eval, tmp_path):
    run_eval(range(100), "--save", "base.json")
    assert run_eval(range(50), "--baseline", "base.json", "--save", "base.json").status == 1
    assert json.loads((tmp_path / "base.json").read_text())["metrics"]["recall@5"] == 1


def test_users_text_stays_text_in_every_output(run_eval, tmp_path):
    odd = "[red]a|b[/red] <b>x</b> \x1b[2J @team `c` \ufffe"
    golden = [GOLDEN[0] | {"question": odd}, *GOLDEN[1:]]
    run_eval(range(100), "--save", "base.json", golden=golden)
    outputs = ("--markdown", "out/pr.md", "--junit", "junit.xml", "--min", "mrr=0.1")
    shown = run_eval(range(1, 90), "--baseline", "base.json", *outputs, golden=golden)
    assert "[red]a|b[/red]" in shown.out
    assert "\x1b" not in shown.out
    html = MarkdownIt().enable("table").render((tmp_path / "out/pr.md").read_text())
    assert html.startswith("<h3>Gate failed</h3>")
    assert "[red]a|b[/red] &lt;b&gt;x&lt;/b&gt;" in html
    assert "@team" not in html
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert "fell 11.0%" in suite.find("testcase/failure").get("message")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--min", "recal@5=0.8"], "cannot have a floor"),
        (["--min", "recall@5=85"], "between 0 and 1"),
        (["--min", "recall@5=nan"], "between 0 and 1"),
        (["--min", "0.85"], "METRIC=VALUE"),
        (["--baseline", "golden.jsonl"], "is not a result of"),
        (["--baseline", "absent.json"], "Cannot read absent.json"),
        (["--baseline", "absent.json", "--max-drop", "3"], "write 3% or 0.03"),
        (["--max-drop", "3%"], "need a --baseline"),
        (["--save", "golden.jsonl"], "would be overwritten"),
        (["--retriever", "a:b"], "Give one retriever"),
        (["-k", "0"], "between 1 and"),
        (["--json", "--markdown", "-"], "Only one output"),
    ],
)
def test_unusable_options_exit_2_with_the_cause(run_eval, options, message):
    refused = run_eval(range(100), *options)
    assert (refused.status, refused.out) == (2, "")
    assert message in refused.err


def test_an_endpoint_is_scored_from_the_command_line(ragmon, retriever, tmp_path):
    retriever.answer = lambda body: {"results": [{"id": body["q"].replace("question ", "d")}]}
    golden = write_records(tmp_path / "golden.jsonl", GOLDEN[:20])
    options = ("--header", "Authorization: Bearer a:b", "--body", '{"q": "$query"}', "--json")
    printed = ragmon("eval", "--golden", golden, "--endpoint", retriever.url, *options)
    assert printed.json["metrics"]["mrr"] == 1
    assert retriever.seen[0][1]["Authorization"] == "Bearer a:b"


def test_a_function_that_prints_or_hangs_cannot_spoil_the_json_or_the_exit(tmp_path):
    write_records(tmp_path / "golden.jsonl", GOLDEN[:2])
    (tmp_path / "app.py").write_text(
        "import time\nprint('loading')\n"
        "def search(question):\n    print(question)\n"
        "    return time.sleep(600) if '1' in question else ['d0']\n"
    )
    command = [
        "eval",
        "--golden",
        "golden.jsonl",
        "--retriever",
        "app:search",
        "--timeout",
        "2",
        "--json",
    ]
    done = subprocess.run([*RAGMON, *command], cwd=tmp_path, capture_output=True, timeout=120)
    printed = json.loads(done.stdout)
    assert printed["metrics"]["recall@5"] == 0.5
    assert printed["errors"] == [{"id": "1", "error": "no reply within 2 s"}]


def test_the_public_runs_get_their_published_recall_and_verdicts(ragmon, public_data, tmp_path):
    def score(run, *options):
        files = (
            "--golden",
            public_data / "scifact",
            "--run",
            public_data / f"scifact/runs/{run}.jsonl",
        )
        return ragmon("eval", *files, "--json", *options)

    healthy = score("healthy", "--save", tmp_path / "base.json").json
    assert (round(healthy["metrics"]["recall@5"], 3), healthy["patterns"]) == (0.736, [])
    assert score("bm25", "--baseline", tmp_path / "base.json").status == 0
    copies = score("near_dups", "--baseline", tmp_path / "base.json")
    assert (copies.status, round(copies.json["metrics"]["recall@5"], 3)) == (1, 0.618)
    assert "near_duplicates" in [pattern["name"] for pattern in copies.json["patterns"]]
