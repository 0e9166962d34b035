import gzip
import json
import re
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from monitor.errors import InputError
from monitor.evaluate import Case, evaluate, read_golden
from monitor.evaluate.golden.reading import parse_cases
from monitor.evaluate.golden.writing import SUFFIXES, golden_bytes


@pytest.fixture
def file(tmp_path):
    def write(content, name="file"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "content",
    [
        '{"id": 1, "question": "Why?", "relevant_doc_ids": ["007", 42]}\n',
        [{"query_id": "1", "query": "Why?", "relevant_chunk_ids": "007, 42"}],
        {"version": 1, "cases": [{"ID": 1, "Question": "Why?", "relevant": {"007": 1, "42": 1}}]},
        {"1": {"question": "Why?", "expected_ids": [{"id": "007"}, {"doc_id": 42, "grade": 1}]}},
        'Golden set for March 2027\n\nID;Question;Relevant doc IDs\n1;Why?;"007; 42"\n;;\n',
        "id,question,doc_id,grade\n1,Why?,007,1\n1,Why?,42,1.0\n",
        "request_id,query,doc_id,relevant\n1,Why?,007,x\n1,Why?,42,Yes\n",
    ],
)
def test_a_golden_set_reads_the_same_in_each_layout(file, content):
    assert list(read_golden(file(content))) == [Case("1", "Why?", {"007": 1, "42": 1})]


@pytest.mark.parametrize(
    "content",
    [
        {"1": {"a": 2, "b": 1}},
        [{"id": 1, "relevant_doc_ids": ["a", "b"], "grades": [2, 1]}],
        [{"id": 1, "relevant_doc_ids": ["a", "b"], "relevance": {"a": 2}}],
        'id,relevant_doc_ids,grades\n1,"a,b","2,1"\n',
        "query-id\tcorpus-id\tscore\n1\ta\t2\n1\tb\t1\n",
        "query-id,corpus-id,score\n1,a,2\n1,b,1\nTotal,,3\n",
        "1 0 a 2\n1 0 b 1\n",
    ],
)
def test_grades_are_read_in_each_layout(file, content):
    assert list(read_golden(file(content))) == [Case("1", relevant={"a": 2, "b": 1})]


def test_other_columns_become_tags(file):
    text = "question,relevant_ids,abstain,Tenant ID,tags,notes\nWhy?,none,YES,acme,a=b;hard,hm\n"
    [case] = read_golden(file(text))
    assert case.tags == {"tenant": "acme", "a": "b", "hard": "yes"}
    assert (case.should_abstain, case.relevant, case.extra) == (True, {}, {"notes": "hm"})


def test_an_empty_cell_is_not_filled_from_another_column(file):
    [case] = read_golden(file("question,relevant_doc_ids,doc_ids\nWhy?,,a\n"))
    assert case.relevant == {}
    result = evaluate([Case(1, "Why?", ["a"])], file("id,doc_ids,context\n1,,a\n", "run"))
    assert result["mrr"] == 0


def test_a_json_file_keeps_what_stands_beside_its_cases(file):
    path = file({"version": 3, "cases": []}, "golden.json")
    written = json.loads(golden_bytes([Case("1", "Why?")], path))
    assert (written["version"], written["cases"][0]["id"]) == (3, "1")


def test_a_beir_folder_gives_questions_answers_and_tags(file, tmp_path):
    (tmp_path / "qrels").mkdir()
    file("query-id\tcorpus-id\tscore\n1\tJacksonville,_Florida-2\t1\n", "qrels/test.tsv")
    query = {"_id": "1", "text": "Why?", "metadata": {"answer": "So.", "topic": "t"}}
    file(f'{json.dumps(query)}\n{{"_id": "2", "text": "Unjudged"}}\n', "queries.jsonl")
    expected = Case("1", "Why?", {"Jacksonville,_Florida-2": 1}, "So.", tags={"topic": "t"})
    assert list(read_golden(tmp_path)) == list(read_golden(tmp_path / "qrels/test.tsv"))
    assert list(read_golden(tmp_path)) == [expected]


def test_a_gzipped_file_is_read(tmp_path):
    (tmp_path / "qrels.gz").write_bytes(gzip.compress(b"1 0 a 1\n"))
    assert read_golden(tmp_path / "qrels.gz").ids == ["1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,question,relevant_doc_ids\n", "has no cases"),
        ([{"question": "Why?", "stuff": ["a"]}], "Call that field relevant_doc_ids"),
        ('{"id": 1, "relevant": ["a"]}\n{"id": 2,', "line 2: not valid JSON"),
        ("id,question,relevant\n1,Why?,a\n1,How?,b\n", "row 3: the id '1' is used for two"),
        ("id,question,relevant\n1,Why?,a,b\n", "row 2: it has more cells"),
        ("id,doc_id,grade\n1,a,high\n", "row 2: the grade 'high' is not a number"),
        ("id,doc_id,grade\n1,a,\n", "row 2: the grade is missing"),
        ("id,relevant,should_abstain\n1,,maybe\n", "must be yes or no"),
        ("id,relevant,should_abstain\n1,a,yes\n", "should abstain cannot have a relevant"),
        ([{"relevant": ["a"]}], "item 1: the case has neither"),
    ],
)
def test_an_unusable_golden_set_is_refused_with_its_cause(file, content, message):
    with pytest.raises(InputError, match=message):
        read_golden(file(content))


text = st.text("ab07 ,;=\"'é[]{}+-.", min_size=1, max_size=6).map(str.strip).filter(bool)
cases = st.builds(
    Case,
    id=text,
    question=text,
    relevant=st.dictionaries(text, st.sampled_from([1, 1, 0, 2.5]), max_size=3),
    reference_answer=st.none() | text,
    tags=st.dictionaries(st.sampled_from(["tenant", "level"]), text),
)


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=60)
@given(st.lists(cases, min_size=1, max_size=3, unique_by=lambda case: case.id))
@example([Case("1.0", "Why?", {}), Case("2.0", "How?", {})])
@example([Case("1.0", "Why?", {}), Case("1.1", "How?", {})])
def test_what_is_written_reads_back_unchanged(suffix, written):
    path = Path(f"golden{suffix}")
    if "json" not in suffix and all(re.fullmatch(r"\d+\.0", case.id) for case in written):
        with pytest.raises(InputError, match=r"would lose its \.0\. Use \.jsonl"):
            golden_bytes(written, path)
    else:
        assert parse_cases(golden_bytes(written, path), "golden") == written


@pytest.mark.parametrize(
    "content",
    [
        {"query_id": 1, "doc_ids": ["x", 7], "scores": [0.1, 0.9]},
        {"id": "1", "retrieved_doc_ids": ["7"], "reranked_doc_ids": ["x", "7"]},
        {"request_id": "r9", "query": " WHY? ", "retrieved_doc_ids": [None, "7"]},
        [{"qid": 1, "results": [{"id": "x", "score": 1}, {"id": 7, "score": None}]}],
        {"1": {"7": 0.2, "x": 0.9}},
        {"1": ["x", -1, "7"]},
        'query_id,doc_ids\n1,"x, 7"\n',
        "query_id,doc_id,rank\n1,7,2\n1,x,1\n",
        "query_id,doc_id,score\n1,7,0.2\n1,x,0.9\n",
        "query_id;doc_id;score\n1;7;0,2\n1;x;0,9\n",
        "query_id,doc_id,distance\n1,7,0.9\n1,x,0.2\n",
    ],
)
def test_a_run_reads_the_same_in_each_layout(file, content):
    result = evaluate([Case("1", "Why?", {"7": 1})], file(content))
    assert (result["mrr"], result.errors) == (0.5, {})


def test_the_same_question_is_matched_by_tenant(file):
    golden = [Case(name, "Why?", {name: 1}, tags={"tenant": name}) for name in ("a", "b", "c")]
    run = [{"query": "Why?", "tags": {"tenant": name}, "doc_ids": [name]} for name in ("b", "a")]
    assert evaluate(golden, file(run)).values("mrr").tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([{"id": 1, "doc_ids": ["a"]}, {"id": 1, "doc_ids": ["b"]}], "item 2: .* two different"),
        ([{"id": 1, "found": ["a"]}], "no list of results among the fields id, found"),
        ([{"doc_ids": ["a"]}], "neither a query_id nor a query"),
        ([{"id": 1, "results": [{"score": 0.5}]}], "neither an id nor a text"),
    ],
)
def test_an_unusable_run_is_refused_with_its_cause(file, content, message):
    with pytest.raises(InputError, match=message):
        evaluate([Case("1", "Why?", {"a": 1})], file(content))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("golden.csv", "id,doc_id\n1.0,7.0\n2.0,8.0\n", {"1": ["7"], "2": ["8"]}),
        ("golden.csv", "id,doc_id\n1,7.0\n2,7.1\n", {"1": ["7.0"], "2": ["7.1"]}),
        ("golden.jsonl", '{"id": 1.0, "relevant_doc_ids": [7.0, "8.0"]}', {"1": ["7", "8.0"]}),
    ],
)
def test_an_id_saved_as_a_decimal_is_the_whole_number(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    assert {case.id: list(case.relevant) for case in read_golden(tmp_path / name)} == expected


def test_a_run_of_one_line_is_one_query(tmp_path):
    (tmp_path / "run.jsonl").write_text('{"id": "1", "results": [{"id": "a", "score": 0.5}]}')
    assert evaluate([Case("1", "?", ["a"])], tmp_path / "run.jsonl")["mrr"] == 1


@pytest.mark.parametrize(
    "cell", ["a|c", "['a' 'c']", "{a,c}", "('a', 'c')", "{'a', 'c'}", "{'a': 1, 'c': 1}"]
)
def test_a_list_of_ids_is_read_as_data_tools_print_it(tmp_path, cell):
    (tmp_path / "golden.csv").write_text(f'question,relevant_doc_ids\nWhy?,"{cell}"\n')
    assert read_golden(tmp_path / "golden.csv")[0].relevant == {"a": 1, "c": 1}


@pytest.mark.parametrize(("label", "noted"), [("a c", True), ("a:2", True), ("my guide", False)])
def test_a_label_that_may_be_several_ids_is_pointed_out(label, noted):
    result = evaluate([Case("1", "?", [label, "b"])], {"1": ["a", "b"]})
    assert any("is read as one id" in note for note in result.notes) == noted


def test_a_list_under_a_singular_name_is_still_a_list(tmp_path):
    (tmp_path / "golden.jsonl").write_text('{"question": "Why?", "doc_id": ["a", "c"]}')
    assert read_golden(tmp_path / "golden.jsonl")[0].relevant == {"a": 1, "c": 1}


def test_results_listed_under_their_questions_find_their_cases(tmp_path):
    (tmp_path / "run.json").write_text('{"Why not?": ["x", "a"]}')
    assert evaluate([Case("1", "Why not?", ["a"])], tmp_path / "run.json")["mrr"] == 0.5


def test_swapped_trec_files_are_named_as_such(tmp_path):
    (tmp_path / "qrels").write_text("1 0 a 1\n")
    (tmp_path / "run").write_text("1 Q0 a 1 0.5 run\n")
    for name in ("qrels", "run"):
        with pytest.raises(InputError, match="swapped"):
            evaluate(tmp_path / name, tmp_path / name)
