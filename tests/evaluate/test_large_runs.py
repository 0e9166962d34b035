"""Runs with many queries."""

import json

import pytest

from monitor.errors import InputError
from monitor.evaluate import Case, evaluate
from monitor.evaluate.output.as_json import to_json


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_every_failing_case_of_a_large_trec_run_has_its_stage(tmp_path, ragmon):
    lists = [["x"], [*"uvwxy", "g#1"], ["g#2"], ["g#1"]]
    (tmp_path / "qrels").write_text("".join(f"{n} 0 g#1 1\n" for n in range(4000)))
    (tmp_path / "run").write_text(
        "".join(
            f"{n} Q0 {doc} {rank} {-rank} run\n"
            for n in range(4000)
            for rank, doc in enumerate(lists[n % 4])
        )
    )
    found = ragmon("eval", "--golden", tmp_path / "qrels", "--run", tmp_path / "run", "--json").json
    stages = ["never_retrieved", "lost_in_ranking", "neighbouring_chunk"]
    assert found["stages"] == dict.fromkeys(stages, 1000)
    assert [case.get("stage") for case in found["cases"]] == [*stages, None] * 1000


GOLDEN = [
    Case("1", "First?", ["7", "8"]),
    Case("2", "Second?", ["9"]),
    Case("3", "Third?", should_abstain=True),
]
FIRST = {"query_id": "1", "query": "First?", "doc_ids": ["6", "7"], "scores": [0.9, 0.8]}
FIRST |= {"error": None, "latency_ms": 12}


@pytest.mark.parametrize(
    ("second", "mrr"),
    [
        ({}, 0.5),
        ({"doc_ids": [], "scores": []}, 0),
        ({"scores": [None, 0.1]}, 0.5),
        ({"query_id": "other"}, 0.5),
        ({"doc_ids": [" 9", "5"]}, 1),
        ({"doc_ids": ["-1", "9"]}, 1),
        ({"doc_ids": [None, 9.0]}, 0.5),
        ({"scores": [0.4]}, 0.5),
        ({"error": "timed out"}, 0),
        ({"reranked_doc_ids": ["9"]}, 1),
    ],
)
def test_a_record_unlike_the_others_is_read_in_lines_and_in_a_list(tmp_path, second, mrr):
    records = [
        FIRST,
        FIRST | {"query_id": "2", "query": "Second?", "doc_ids": ["5", "9"]} | second,
        FIRST | {"query_id": "3", "query": "Third?", "scores": [0.4, 0.1]},
    ]
    lines = evaluate(GOLDEN, write_lines(tmp_path / "run.jsonl", records))
    (tmp_path / "run.json").write_text(json.dumps(records))
    assert to_json(lines) == to_json(evaluate(GOLDEN, tmp_path / "run.json"))
    assert lines.values("mrr")[:2].tolist() == [0.5, mrr]


def test_a_query_with_two_different_lists_is_refused(tmp_path):
    run = write_lines(tmp_path / "run.jsonl", [FIRST, FIRST | {"doc_ids": ["8", "7"]}])
    with pytest.raises(InputError, match="line 2: the query '1' has two different result lists"):
        evaluate(GOLDEN, run)
