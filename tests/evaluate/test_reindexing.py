"""`eval` where the index has changed since the labels were made."""

import json

import numpy as np
import pytest

from benchmarks.documents import Documents
from benchmarks.rechunking import TOLERANCE, golden_set, measure
from monitor.errors import InputError
from monitor.evaluate import Case, Gate, evaluate, read_golden
from monitor.evaluate.golden.cases import fingerprint
from monitor.evaluate.golden.reading import parse_cases
from monitor.evaluate.golden.writing import SUFFIXES, golden_bytes
from monitor.passages.ids import hash_text
from tests.passages.test_matching import FIRST, LABELLED, SECOND, THIRD, document
from tests.support.workspace import write_records

TEXTS = [document(n, "abcdefgh ")[:400] for n in range(20)]
WITH_TEXTS = [Case(n, f"{n}?", [f"d{n}"], relevant_texts=[text]) for n, text in enumerate(TEXTS)]
WITH_HASHES = [
    Case(n, f"{n}?", [f"d{n}"], passage_hashes={f"d{n}": fingerprint(hash_text(text))})
    for n, text in enumerate(TEXTS)
]


def run(doc="d{}", text=lambda text: text, lost=()):
    """Each question finds its own passage, or if that is lost the next one's."""
    found = {n: (n + 1) % 20 if n in lost else n for n in range(20)}
    return {n: [{"id": doc.format(m), "text": text(TEXTS[m])}] for n, m in found.items()}


@pytest.fixture
def gate(tmp_path):
    def check(golden, results, **limits):
        evaluate(golden, run()).save(tmp_path / "baseline.json")
        result = evaluate(golden, results)
        outcome = Gate(baseline=tmp_path / "baseline.json", **limits).check(result)
        return outcome.passed, {how: count for how, count in result.matches.items() if count}

    return check


@pytest.mark.parametrize(
    ("results", "with_texts", "with_hashes"),
    [
        (run(), (True, {"id": 20}), (True, {"id": 20})),
        (run("new{}"), (True, {"text": 20}), (True, {"text": 20})),
        (run(text=lambda text: None), (True, {"id": 20}), (True, {"id": 20})),
        (run("new{}", lost=range(10)), (False, {"text": 10}), (False, {"text": 10})),
        (
            run("new{}", lambda text: text[200:]),
            (True, {"overlap": 20}),
            (False, {"set_aside": 20}),
        ),
        (run(text=lambda text: "403 Forbidden"), (False, {}), (False, {"set_aside": 20})),
        (run("new{}", lambda text: None), (False, {"set_aside": 20}), (False, {"set_aside": 20})),
        ({n: [{"id": "x", "text": FIRST}] for n in range(20)}, (False, {}), (False, {})),
    ],
)
def test_the_gate_passes_a_new_index_and_fails_a_broken_one(gate, results, with_texts, with_hashes):
    assert gate(WITH_TEXTS, results) == with_texts
    assert gate(WITH_HASHES, results) == with_hashes


def test_labels_that_cannot_be_placed_are_no_misses_and_only_a_few_may_be(gate):
    def edited(count):
        return run(text=lambda text: text + " More." * (text in TEXTS[:count]))

    result = evaluate(WITH_HASHES, edited(2))
    assert (result["recall@5"], result.counts["scored"]) == (1, 18)
    assert (result.counts["no_relevant_passage"], result.failing) == (0, [])
    assert "2 labels that can no longer be placed" in result.notes[0]
    assert gate(WITH_HASHES, edited(2)) == (True, {"id": 18, "set_aside": 2})
    assert not gate(WITH_HASHES, edited(3))[0]
    assert gate(WITH_HASHES, edited(3), ceilings={"set_aside": 3})[0]


def test_a_result_that_cannot_be_told_is_no_miss():
    golden = [Case(n, "?", ["a"]) for n in range(4)]
    result = evaluate(golden, {0: [None, "a"], 1: [None, "b"], 2: ["b"], 3: [{"text": FIRST}]})
    np.testing.assert_equal(result.values("mrr"), [0.5, np.nan, 0, np.nan])


def test_parts_earn_once_and_a_chunk_that_holds_two_labels_is_one_result():
    whole = Case("whole", "?", relevant_texts=[LABELLED])
    halves = Case("halves", "?", relevant_texts=[FIRST, SECOND])
    results = {"whole": [{"text": SECOND}, {"text": FIRST}], "halves": [{"text": LABELLED}]}
    result = evaluate([whole, halves], results)
    for metric, value in {"recall@1": 1, "precision@2": 0.5, "ndcg@10": 1}.items():
        assert result.values(metric).tolist() == [value, value]


def test_a_failing_case_is_diagnosed_by_text_too():
    golden = [Case(n, "?", ["a"], relevant_texts=[FIRST]) for n in range(2)]
    results = {0: [*({"text": x} for x in "vwxyz"), {"id": "b", "text": FIRST}]}
    results[1] = [{"id": "a", "text": "403 Forbidden"}]
    assert [one.diagnosis.detail for one in evaluate(golden, results).failing] == [
        "b is at rank 6, past the top 5.",
        "a as labelled is not among the results.",
    ]


def test_document_recall_counts_another_chunk_of_the_right_document(ragmon, tmp_path):
    labels = {"relevant_texts": [FIRST], "relevant_sources": ["terms.pdf"]}
    golden = write_records(
        tmp_path / "g.jsonl", [{"id": n, "question": "?"} | labels for n in "12"]
    )
    results = [
        {"id": "1", "retrieved_texts": [SECOND], "retrieved_sources": ["terms.pdf"]},
        {"id": "2", "retrieved_texts": [THIRD], "retrieved_sources": ["shipping.pdf"]},
    ]
    command = "eval", "--golden", golden, "--run", write_records(tmp_path / "r.jsonl", results)
    printed = ragmon(*command, "--min", "document_recall@5=0.5", "--json")
    metrics = printed.json["metrics"]
    assert (printed.status, metrics["recall@5"], metrics["document_recall@5"]) == (0, 0, 0.5)
    shown = ragmon(*command).out
    assert "Document recall" in shown
    assert "0 by id, 0 by text, 0 by overlap" in shown


def test_the_labelled_corpus_carries_a_set_of_ids_to_a_new_index(tmp_path):
    corpus = write_records(tmp_path / "corpus.jsonl", [{"id": d, "text": LABELLED} for d in "ab"])
    golden = [Case("1", "?", ["a"])]
    assert evaluate(golden, {"1": [{"id": "x", "text": FIRST}]}, passages=corpus)["mrr"] == 1
    assert evaluate(golden, {"1": ["b"]}, passages=corpus)["mrr"] == 0


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ragas.csv", f'user_input,reference_contexts,reference\nWhy?,"{[FIRST, SECOND]}",So.\n'),
        (
            "ragas.jsonl",
            {"user_input": "Why?", "reference": "So."}
            | {"reference_contexts": [f"<1-hop>\n\n{FIRST}", f"<2-hop>\n\n{SECOND}"]},
        ),
        (
            "old_ragas.json",
            [{"question": "Why?", "contexts": [FIRST, SECOND], "ground_truth": "So."}],
        ),
        (
            "deepeval.json",
            [{"input": "Why?", "context": [FIRST, SECOND], "expected_output": "So."}],
        ),
        ("deepeval.csv", f'input,expected_output,context\nWhy?,So.,"{FIRST}|{SECOND}"\n'),
        ("rows.csv", f'question,answer,relevant_text\nWhy?,So.,"{FIRST}"\nWhy?,So.,"{SECOND}"\n'),
    ],
)
@pytest.mark.parametrize(
    "reply",
    [[FIRST], {"retrieved_contexts": [FIRST]}, {"contexts": [FIRST]}, [{"id": 1, "text": FIRST}]],
)
def test_a_set_of_texts_alone_works_as_it_is(tmp_path, name, content, reply):
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    [case] = read_golden(tmp_path / name)
    assert list(case.relevant_texts.values()) == [FIRST, SECOND]
    assert (case.reference_answer, case.tags, case.extra) == ("So.", {}, {})
    assert evaluate(tmp_path / name, lambda _: reply)["recall@5"] == 0.5


def test_texts_cannot_be_scored_against_ids_alone(ragmon, tmp_path):
    golden = write_records(
        tmp_path / "g.jsonl", [{"id": 1, "question": "?", "relevant_texts": [FIRST]}]
    )
    ids = write_records(tmp_path / "run.jsonl", [{"id": 1, "doc_ids": ["a"]}])
    printed = ragmon("eval", "--golden", golden, "--run", ids, "--json")
    assert (printed.json["metrics"]["recall@5"], "--passages" in printed.err) == (None, True)
    assert printed.json["cases"][0]["set_aside"] == list(printed.json["cases"][0]["relevant"])
    checked = ragmon("golden", "check", golden, "--json")
    assert (checked.status, checked.json["cases"]) == (0, 1)


EXPORTED = Case(
    "1",
    "Why?",
    {"a": 2, "b": 1, "c": 0},
    passage_hashes={
        doc: fingerprint(hash_text(text)) for doc, text in (("a", FIRST), ("c", "=x\n"))
    },
    relevant_texts={"a": FIRST, "c": "=x\n"},
    relevant_sources={"a": "Smith, J.pdf"},
)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_texts_and_sources_read_back_as_written(tmp_path, suffix):
    assert parse_cases(golden_bytes([EXPORTED], tmp_path / f"g{suffix}"), "g") == [EXPORTED]


@pytest.mark.parametrize("ids", [["a"], ["new", "c", "b", "a"], ["c", "new", "a"]])
def test_editing_only_the_ids_of_an_exported_case_leaves_each_text_with_its_id(tmp_path, ids):
    record = json.loads(golden_bytes([EXPORTED], tmp_path / "g.jsonl")) | {"relevant_doc_ids": ids}
    [case] = parse_cases(json.dumps(record).encode(), "g.jsonl")
    assert case.relevant_texts == {d: t for d, t in EXPORTED.relevant_texts.items() if d in ids}
    assert case.relevant_sources == EXPORTED.relevant_sources


def test_texts_that_do_not_line_up_with_the_ids_are_refused():
    record = {"question": "?", "relevant_doc_ids": ["a", "b"], "relevant_texts": [FIRST]}
    with pytest.raises(InputError, match="2 relevant ids have 1 relevant_texts"):
        parse_cases(json.dumps(record).encode(), "g.jsonl")


def test_a_chunk_id_goes_before_its_documents_in_a_golden_set_and_a_run_alike(tmp_path):
    passage = {"doc_id": "manual", "chunk_id": "manual-7"}
    golden = write_records(tmp_path / "g.jsonl", [{"query_id": 1, "question": "?"} | passage])
    assert evaluate(golden, {1: [passage]})["recall@5"] == evaluate(golden, golden)["recall@5"] == 1


def test_recall_stays_near_the_truth_at_half_and_twice_the_chunk_size(public_data):
    documents = Documents(public_data / "squad_sentences")
    golden = golden_set(documents, documents.chunks(600, by_sentence=True), range(0, 10_570, 15))
    for size in (300, 1200):
        figures = measure(documents, golden, documents.chunks(size, by_sentence=True))
        assert figures.recall == pytest.approx(figures.truth, abs=TOLERANCE)
