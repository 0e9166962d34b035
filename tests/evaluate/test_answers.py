"""Diagnosis and answer grading in `ragmon eval`."""

import pytest

from monitor.evaluate import Case, evaluate
from tests.support.workspace import write_records

GOLDEN = [
    *({"id": n, "question": f"Is {n} open?", "relevant_doc_ids": [f"d{n}"]} for n in range(4)),
    {"id": "none", "question": "Who wins?", "should_abstain": True},
]


@pytest.fixture
def graded(ragmon, judge, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    judge.configure(monkeypatch)
    write_records(tmp_path / "golden.jsonl", GOLDEN)
    write_records(
        tmp_path / "corpus.jsonl", [{"id": f"d{n}", "text": f"{n} is open."} for n in range(4)]
    )

    def run(*options, **changed):
        answers = {str(n): f"{n} is open." for n in range(4)} | {"none": "I don't know"}
        answers |= {name.removeprefix("case_"): answer for name, answer in changed.items()}
        run = [
            {"id": case, "doc_ids": [f"d{case}"] * (case != "none"), "answer": answer}
            for case, answer in answers.items()
        ]
        write_records(tmp_path / "run.jsonl", run)
        files = ("--golden=golden.jsonl", "--run=run.jsonl", "--passages=corpus.jsonl")
        return ragmon("eval", *files, *options)

    return run


def test_each_failing_case_gets_its_stage_without_a_judge():
    golden = [Case(name, "?", {"guide#3": 1}) for name in ("ok", "cut", "near", "never")]
    run = {
        "ok": ["guide#3"],
        "cut": {"retrieved_doc_ids": ["guide#3", "x"], "reranked_doc_ids": ["x"]},
        "near": ["guide#4"],
        "never": ["x"],
    }
    assert {one.case.id: one.diagnosis.stage for one in evaluate(golden, run).failing} == {
        "cut": "lost_in_ranking",
        "near": "neighbouring_chunk",
        "never": "never_retrieved",
    }


def test_answers_are_graded_diagnosed_and_gated(graded):
    healthy = graded("--json", "--save=base.json", "--min=faithfulness=0.9")
    assert healthy.status == 0
    assert healthy.json["metrics"]["faithfulness"] == healthy.json["metrics"]["abstention"] == 1
    changed = {"case_0": "0 is not open.", "case_1": "It is free.", "case_none": "Blue wins."}
    worse = graded("--json", "--baseline=base.json", **changed)
    assert (worse.status, worse.json["metrics"]["faithfulness"]) == (1, 0.4)
    assert {case["id"]: case["stage"] for case in worse.json["cases"] if "stage" in case} == {
        "0": "contradicts_passage",
        "1": "unsupported_detail",
        "none": "answers_unanswerable",
    }
    assert "faithfulness fell" in worse.err
    assert "abstention fell" in worse.err
    assert "Contradicts its passage: 1." in graded(**changed).out


def test_refusing_everything_does_not_pass(graded):
    graded("--save=base.json")
    printed = graded("--baseline=base.json", **{f"case_{n}": "I don't know" for n in range(4)})
    assert printed.status == 1
    assert "answerable questions answered fell 100.0%" in printed.out


def test_the_gate_fails_when_too_few_answers_were_scored(graded, judge):
    judge.fail_with = "malformed"
    printed = graded("--json")
    assert (printed.status, printed.json["answers"]["scored"]) == (1, 0)


def test_scores_of_different_judges_are_never_compared(graded, judge, monkeypatch):
    graded("--save=base.json")
    monkeypatch.setenv("RAGMON_JUDGE__MODEL", "another-model")
    printed = graded("--json", "--baseline=base.json")
    assert (printed.status, "faithfulness" in printed.json["gate"]["changes"]) == (1, False)
    assert "Save a new baseline" in printed.err
    calls = len(judge.requests)
    assert graded("--baseline=base.json", "--no-judge", case_0="New.").status == 0
    assert len(judge.requests) == calls


def test_a_limit_on_answers_needs_a_judge(graded):
    assert "needs a judge" in graded("--no-judge", "--min=faithfulness=0.9").err
