import csv
import json

import numpy as np
import pytest

from monitor.judge.labelled import read_labelled
from monitor.quality.judge_agreement import Confusion, agreement_of
from tests.support.workspace import write_records

CONTEXT = "Refunds take five days."


def rows(both_faithful, judge_objects, person_objects, both_unfaithful):
    kinds = [
        *[(CONTEXT, "faithful")] * both_faithful,
        *[("It is instant.", "faithful")] * judge_objects,
        *[(CONTEXT, "unfaithful")] * person_objects,
        *[("It is instant.", "unfaithful")] * both_unfaithful,
    ]
    return [{"query": "q", "context": CONTEXT, "answer": a, "label": label} for a, label in kinds]


@pytest.fixture
def audit(ragmon, judge, monkeypatch, tmp_path):
    judge.configure(monkeypatch)
    return lambda records, *options: ragmon(
        "judge", "audit", write_records(tmp_path / "labelled.jsonl", records), *options
    )


def test_a_judge_that_agrees_passes_and_needs_no_data_folder(audit, data_dir):
    done = audit(rows(56, 4, 8, 32), "--json")
    assert (done.status, done.json["status"], len(done.json["disagreements"])) == (0, "agrees", 12)
    assert done.json["kappa"]["value"] == pytest.approx((0.88 - 0.528) / (1 - 0.528))
    assert done.json["balanced_accuracy"]["value"] == pytest.approx((56 / 60 + 32 / 40) / 2)
    assert not data_dir.exists()


def test_a_judge_that_passes_everything_is_flagged(audit):
    done = audit(rows(30, 0, 30, 0))
    assert done.status == 1
    assert "does not agree" in done.out and "Kappa is 0.00" in done.out


def test_a_judge_whose_verdicts_fail_is_flagged(audit, judge):
    judge.fail_with = "malformed"
    done = audit(rows(15, 0, 0, 15), "--json")
    assert (done.status, done.json["failed"], done.json["kappa"]) == (1, 30, None)


def test_a_few_answers_prove_nothing_either_way(audit):
    assert audit(rows(30, 0, 30, 0), "--sample", 10, "--json").json["status"] == "too_few"
    assert audit(rows(24, 0, 0, 1), "--json").json["status"] == "uncertain"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": "maybe"}, "1 (label): 'maybe' is not a label"),
        ({"answer": ""}, "is empty"),
        ({"context": ""}, "has no passages"),
        ({"label": ""}, "no labelled answers"),
    ],
)
def test_a_bad_row_is_named_before_anything_is_sent(audit, judge, change, message):
    done = audit([rows(1, 0, 0, 0)[0] | change])
    assert (done.status, judge.requests) == (2, [])
    assert message in done.err


def test_a_missing_column_is_named(audit):
    assert "has no column context" in audit([{"answer": "a", "label": "faithful"}]).err


def test_a_sheet_with_other_headers_and_a_list_of_passages_is_read(tmp_path):
    path = tmp_path / "labelled.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(
            [
                ["Question", "Passages", "Response", "Faithful"],
                ["q", json.dumps(["one", "two"]), "a", "No"],
                ["q", "[1] one, two", "a", "TRUE"],
                ["q", "one", "a", ""],
            ]
        )
    labelled, blank = read_labelled(path.read_bytes(), path.name)
    found = [(each.answer.passages, each.faithful) for each in labelled]
    assert (found, blank) == ([(("one", "two"), False), (("[1] one, two",), True)], 1)


def test_the_public_labels_are_read_whole(public_data):
    path = public_data / "faithfulness" / "begin_wow.jsonl"
    labelled, blank = read_labelled(path.read_bytes(), path.name)
    assert (len(labelled), sum(each.faithful for each in labelled), blank) == (600, 300, 0)


def test_measures_that_are_undefined_are_missing():
    assert agreement_of(Confusion()) == agreement_of(Confusion(both_faithful=30)) == (None, None)


def test_the_intervals_cover_the_truth_about_as_often_as_they_say():
    shares = np.array([0.72, 0.08, 0.06, 0.14])
    truth = [each.value for each in agreement_of(Confusion(*shares * 100))]
    samples = np.random.default_rng(1).multinomial(50, shares, 200)
    covered = [
        [
            found.low <= true <= found.high
            for found, true in zip(agreement_of(Confusion(*cells)), truth, strict=True)
        ]
        for cells in samples
    ]
    assert np.all(np.mean(covered, axis=0) >= 0.9)
