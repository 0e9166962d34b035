from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from monitor.config.settings import Settings
from monitor.evaluate import read_golden
from monitor.workspace import open_workspace
from tests.support.workspace import store, write_records


@pytest.fixture
def opened(data_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    @contextmanager
    def open_it():
        with open_workspace(Settings(data_dir=data_dir)) as ws:
            yield ws

    return open_it


def request(name, query, docs, day=2, **fields):
    texts = [f"text of {doc}" for doc in docs]
    timestamp = datetime(2026, 3, 1, tzinfo=UTC) + timedelta(days=day - 1)
    known = {"request_id": name, "timestamp": timestamp, "query": query}
    return known | {"retrieved_doc_ids": docs, "retrieved_texts": texts} | fields


@pytest.fixture
def reviewed(opened, label):
    with opened() as ws:
        records = [
            request("r1", "Reset password", ["007", "b"], tags={"tenant": "acme"}),
            request("r2", "reset  PASSWORD", ["c", "b"], day=9, tags={"tenant": "acme"}),
            request("r3", "Reset password", ["g"], tags={"tenant": "globex"}),
            request("r4", "=1+1", ["b"]),
            request("r5", "Nobody knows", ["b"]),
        ]
        store(ws, records)
        label(ws, "2026-W10", {"r1": "007,b", "r3": "g", "r4": None, "r5": "none"})
        label(ws, "2026-W11", {"r2": "c"})


def labels(path):
    cases = read_golden(path)
    return {(c.question.lower(), c.tenant): c.should_abstain or dict(c.relevant) for c in cases}


@pytest.mark.parametrize("file", ["golden.jsonl", "golden.csv", "golden.json", "golden.xlsx"])
def test_export_has_one_case_for_each_question_and_tenant(ragmon, reviewed, file):
    printed = ragmon("golden", "export", "-o", file, "--json").json
    assert (printed["added"], printed["left_out"]) == (3, 1)
    assert labels(file) == {
        ("reset  password", "acme"): {"007": 1, "c": 1},
        ("reset password", "globex"): {"g": 1},
        ("=1+1", None): True,
    }


def test_exporting_again_changes_nothing_and_keeps_edits(ragmon, reviewed, tmp_path):
    mine = [
        {"id": "mine", "question": "RESET password", "tenant": "acme", "relevant": {"c": 3}},
        {"question": "=1+1", "relevant_doc_ids": ["sums"], "notes": "keep", "links": ["a"]},
    ]
    file = write_records(tmp_path / "golden.jsonl", mine)
    first = ragmon("golden", "export", "-o", file, "--json").json
    assert (first["added"], first["updated"], len(first["conflicts"])) == (1, 1, 1)
    cases = read_golden(file)
    assert (cases[0].id, cases[0].relevant) == ("mine", {"c": 3, "007": 1})
    assert (cases[1].relevant, cases[1].extra) == ({"sums": 1}, {"notes": "keep", "links": ["a"]})
    before = file.read_bytes()
    assert "0 added, 0 updated" in ragmon("golden", "export", "-o", file).out
    assert file.read_bytes() == before
    ragmon("golden", "export", "-o", file, "--prefer-reviews")
    assert labels(file)["=1+1", None] is True


def test_a_workbook_is_merged_from_and_never_overwritten(ragmon, reviewed):
    ragmon("golden", "export", "-o", "old.xlsx")
    assert "would lose its formatting" in ragmon("golden", "export", "-o", "old.xlsx").err
    ragmon("golden", "export", "-o", "new.jsonl", "--merge", "old.xlsx")
    assert list(read_golden("new.jsonl")) == list(read_golden("old.xlsx"))


def test_draw_gives_distinct_questions_of_the_last_90_days(ragmon, opened):
    def asked(query, days_ago):
        return request(None, query, ["a"], timestamp=datetime.now(UTC) - timedelta(days=days_ago))

    records = [asked(f"Question {n % 12}", 1 + n / 10) for n in range(600)]
    with opened() as ws:
        store(ws, [*records, asked("question  3", 1), asked("too old", 91)])
    assert ragmon("golden", "draw", "-o", "a.csv", "-n", 5, "--json").json["added"] == 5
    assert ragmon("golden", "draw", "-o", "a.csv", "--json").json == {"cases": 12, "added": 7}
    questions = {" ".join(case.question.lower().split()) for case in read_golden("a.csv")}
    assert questions == {f"question {n}" for n in range(12)}


def flagged(printed):
    return {one["doc_id"]: one["problem"] for one in printed.json["flagged"]}


def test_check_flags_passages_by_what_the_logs_now_say(ragmon, reviewed, opened, tmp_path):
    ragmon("golden", "export", "-o", "golden.jsonl")
    assert ragmon("golden", "check", "golden.jsonl").status == 0
    with (tmp_path / "golden.jsonl").open("a") as file:
        file.write('{"question": "Old?", "relevant_doc_ids": ["deleted"]}\n')
    with opened() as ws:
        store(ws, [request("r9", "?", ["007", "c"], 60, retrieved_texts=["new", "text of c"])])
    printed = ragmon("golden", "check", "golden.jsonl", "--json")
    assert flagged(printed) == {"007": "changed", "g": "not_retrieved", "deleted": "gone"}
    assert printed.status == 1


def test_check_flags_passages_against_a_corpus_file(ragmon, reviewed, tmp_path):
    ragmon("golden", "export", "-o", "golden.jsonl")
    corpus = [{"_id": "007", "text": "rewritten"}, {"_id": "c", "text": "text of c"}]
    write_records(tmp_path / "corpus.jsonl", corpus)
    printed = ragmon("golden", "check", "golden.jsonl", "--passages", "corpus.jsonl", "--json")
    assert flagged(printed) == {"007": "changed", "g": "gone"}


@pytest.mark.parametrize("command", [("export",), ("draw", "--days", "36500")])
def test_tags_that_may_name_people_are_written_only_when_asked_for(ragmon, opened, label, command):
    kept = {"tenant": "acme", "language": "de"}
    tags = kept | {"user_id": "u1", "email": "ann@example.com", "plan": "team"}
    with opened() as ws:
        store(ws, [request("r1", "Reset password", ["a"], tags=tags)])
        label(ws, "2026-W10", {"r1": "a"})
    assert "email, plan, user_id" in ragmon("golden", *command, "-o", "plain.jsonl").err
    assert read_golden("plain.jsonl")[0].tags == kept
    ragmon("golden", *command, "-o", "more.jsonl", "--tag", "plan")
    assert read_golden("more.jsonl")[0].tags == kept | {"plan": "team"}
