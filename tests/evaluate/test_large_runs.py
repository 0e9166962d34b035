"""The ways that keep a large run quick give what the plain ones give."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.errors import InputError
from monitor.evaluate import Case, evaluate
from monitor.evaluate.output.as_json import to_json
from monitor.evaluate.runs.plain_runs import read_plain_run

docs = st.sampled_from([*"abcdef", "g#1", "g#2", "g_chunk_3", "g#9", "gx#2", "doc-1", "doc-2"])
labels = st.dictionaries(docs, st.sampled_from([0, 1, 2]), max_size=4)


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@given(st.lists(st.tuples(labels, st.lists(docs, max_size=9)), min_size=1), st.sampled_from([0, 2]))
def test_diagnosing_all_cases_at_once_equals_diagnosing_each(queries, min_grade):
    golden = [Case(str(n), "?", relevant) for n, (relevant, _) in enumerate(queries)]
    run = {str(n): results for n, (_, results) in enumerate(queries)}
    result = evaluate(golden, run, min_grade=min_grade)
    one_by_one = {n: result.case(n).diagnosis for n in range(len(queries))}
    assert result.diagnoses == {n: found for n, found in one_by_one.items() if found}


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
    ("second", "is_plain"),
    [
        ({}, True),
        ({"doc_ids": [], "scores": []}, True),
        ({"scores": [None, 0.1]}, True),
        ({"query_id": "other"}, True),
        ({"doc_ids": [" 9", "5"]}, False),
        ({"doc_ids": ["-1", "9"]}, False),
        ({"doc_ids": [None, 9.0]}, False),
        ({"scores": [0.4]}, False),
        ({"error": "timed out"}, False),
        ({"reranked_doc_ids": ["9"]}, False),
    ],
)
def test_a_run_read_into_columns_equals_one_read_by_record(tmp_path, second, is_plain):
    records = [
        FIRST,
        FIRST | {"query_id": "2", "query": "Second?", "doc_ids": ["5", "9"]} | second,
        FIRST | {"query_id": "3", "query": "Third?", "scores": [0.4, 0.1]},
    ]
    lines = write_lines(tmp_path / "run.jsonl", records)
    (tmp_path / "run.json").write_text(json.dumps(records))
    assert (read_plain_run(lines.read_bytes()) is not None) == is_plain
    by_record = json.loads(to_json(evaluate(GOLDEN, tmp_path / "run.json")))
    assert json.loads(to_json(evaluate(GOLDEN, lines))) == by_record


def test_a_query_with_two_different_lists_is_refused(tmp_path):
    run = write_lines(tmp_path / "run.jsonl", [FIRST, FIRST | {"doc_ids": ["8", "7"]}])
    with pytest.raises(InputError, match="line 2: the query '1' has two different result lists"):
        evaluate(GOLDEN, run)
