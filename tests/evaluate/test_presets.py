"""Golden sets, runs and retrievers as the field's tools write them."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import pytrec_eval

from monitor.errors import InputError
from monitor.evaluate import Case, evaluate, read_golden
from monitor.evaluate.runs.corpus import read_passages
from tests.support import tools

IDS, SCORES, TEXTS, SOURCES = map(list, zip(*tools.PASSAGES, strict=True))
GOLDEN = [Case("q1", "Is it free?", {"b": 1})]
SAVED = tools.AS_JSON | tools.REPLIES | tools.PRINTED


@pytest.fixture
def file(tmp_path):
    def write(content, name="file"):
        if isinstance(content, pa.Table):
            pq.write_table(content, tmp_path / name)
        else:
            text = content if isinstance(content, str) else json.dumps(content)
            (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def table(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def first_list(result):
    assert not result.run.errors
    return [(one.id, one.score, one.text, one.source) for one in result.run[0].passages]


@pytest.mark.parametrize("tool", tools.AS_JSON | tools.REPLIES | tools.OBJECTS)
def test_a_reply(tool):
    reply = (SAVED | tools.OBJECTS)[tool]()
    assert first_list(evaluate(GOLDEN, lambda question: reply)) == tools.PASSAGES


@pytest.mark.parametrize("key", ["results", "got"])
@pytest.mark.parametrize("tool", SAVED)
def test_a_run(file, tool, key):
    run = file({"query_id": "q1", key: SAVED[tool]()})
    assert first_list(evaluate(GOLDEN, run)) == tools.PASSAGES


@pytest.mark.parametrize("key", ["value", "retrievalResults", "source_documents"])
def test_an_empty_reply_is_no_error(key):
    assert first_list(evaluate(GOLDEN, lambda question: {key: []})) == []


@pytest.mark.parametrize(
    "content",
    [
        table(
            ["input", "actual_output", "retrieval_context"], ["Is it free?", "Y", "|".join(TEXTS)]
        ),
        table(["question", "contexts", "answer"], ["Is it free?", TEXTS, "Y"]),
        table(
            ["user_input", "retrieved_contexts", "response"], ["Is it free?", tools.azure(), "Y"]
        ),
        {"question": ["Is it free?"], "contexts": [TEXTS], "answer": ["Y"]},
    ],
)
def test_an_evaluation_set_is_a_run(file, content):
    result = evaluate([Case("q1", "Is it free?", relevant_texts=TEXTS[1:])], file(content))
    assert (result["mrr"], result.run[0].answer) == (0.5, "Y")


def test_a_printed_cell_that_hides_its_ids_is_refused(file):
    content = table(["query_id", "doc_ids"], ["q1", [object()]])
    for read in (read_golden, lambda path: evaluate(GOLDEN, path)):
        with pytest.raises(InputError, match=r"row 2: .* printed Python object"):
            read(file(content))


def test_llamaindexs_retrieval_dataset(file):
    dataset = {"queries": {"q1": "Hours?"}, "corpus": dict(zip(IDS, TEXTS, strict=True))}
    path = file(dataset | {"relevant_docs": {"q1": ["a"]}, "mode": "text"})
    assert list(read_golden(path)) == [Case("q1", "Hours?", {"a": 1}, relevant_texts=TEXTS[:1])]
    assert [passage.text for passage in read_passages(path).values()] == TEXTS


BY = {"model_name": "m", "type": "ai"}
OLD_RAGAS = {"question": "Hours?", "contexts": TEXTS, "ground_truth": "Nine"}
OLD_RAGAS |= {"evolution_type": "simple", "metadata": [{"source": one} for one in SOURCES]}
DEEPEVAL = {"input": "Hours?", "actual_output": "Ten", "expected_output": "Nine", "name": "n"}


@pytest.mark.parametrize(
    ("content", "tags", "sources"),
    [
        (
            {
                "examples": [
                    {"query": "Hours?", "query_by": BY, "reference_contexts": TEXTS}
                    | {"reference_answer": "Nine", "reference_answer_by": BY}
                ]
            },
            {},
            [],
        ),
        (
            table([*OLD_RAGAS, "episode_done"], [*OLD_RAGAS.values(), True]),
            {"evolution_type": "simple"},
            SOURCES,
        ),
        (
            {key: {"0": value} for key, value in OLD_RAGAS.items()},
            {"evolution_type": "simple"},
            SOURCES,
        ),
        ([{"question": "Hours?", "contexts": TEXTS, "ground_truths": ["Nine"]}], {}, []),
        (
            {"user_input": "Hours?", "reference": "Nine", "response": "Ten"}
            | {"reference_contexts": [f"<{n}-hop>\n\n{text}" for n, text in enumerate(TEXTS, 1)]},
            {},
            [],
        ),
        (
            [DEEPEVAL | {"context": TEXTS, "additional_metadata": {"Plan": "pro"}}],
            {"plan": "pro"},
            [],
        ),
        (
            table(
                [*DEEPEVAL, "context", "source_file"], [*DEEPEVAL.values(), "|".join(TEXTS), "f"]
            ),
            {"source_file": "f"},
            ["f", "f"],
        ),
    ],
)
def test_a_test_set(file, content, tags, sources):
    [case] = read_golden(file(content))
    assert (case.question, case.reference_answer, case.tags) == ("Hours?", "Nine", tags)
    assert list(case.relevant_texts.values()) == TEXTS
    assert list(case.relevant_sources.values()) == sources


@pytest.mark.parametrize("tool", tools.AS_JSON | tools.PRINTED)
def test_results_as_labels(file, tool):
    [case] = read_golden(file({"question": "Hours?", "relevant_docs": SAVED[tool]()}))
    assert (case.relevant, list(case.relevant_texts.values())) == ({"a": 1, "b": 1}, TEXTS)


@pytest.mark.parametrize(
    "content",
    [
        *("q1\ta\t1\nq1\tb\t2\n", " q1  a 0\r\nq1 b 1", "q1,b,0.5\nq1,a,0.75\nq1,c,0.1\n"),
        "q1\t7\t1\t20.5\nq1\tb\t2\t19\n",
        pa.table({"q_id": ["q1", "q1"], "doc_id": ["b", "a"], "score": [0.5, 0.75]}),
        pa.table({"query_id": ["q1"], "doc_ids": [IDS]}),
    ],
)
def test_a_run_with_no_header_or_in_parquet(file, content):
    assert evaluate(GOLDEN, file(content))["mrr"] == 0.5


@pytest.mark.parametrize("odd", ["q1\tc\tNaN", "q1\tc", "Total\t\t6", "q1\tc\t4\t5"])
def test_a_faulty_line_with_no_header_is_named(file, odd):
    with pytest.raises(InputError, match="line 4: expected a query, a passage and a number"):
        read_golden(file(f"q1\ta\t1\n  \nq1\tb\t1\n{odd}\nq2\tb\t1\n"))


def test_a_third_column_is_not_guessed(file):
    run = file("q1\ta\t3\nq1\tb\t2\n")
    with pytest.raises(InputError, match="--preset msmarco"):
        evaluate(GOLDEN, run)
    assert [evaluate(GOLDEN, run, preset=name)["mrr"] for name in ("msmarco", "ranx")] == [1, 0.5]
    ranks = file("".join(f"q1\td{rank}\t{rank}\n" for rank in range(1, 11)))
    with pytest.raises(InputError, match="swapped"):
        read_golden(ranks)
    assert len(read_golden(ranks, "qrels")[0].relevant) == 10


@pytest.mark.parametrize(
    "content",
    [
        "007\treport 2024\t2\n007\tb\t0\n",
        pa.table({"q_id": ["007"] * 2, "doc_id": ["report 2024", "b"], "score": [2, 0]}),
    ],
)
def test_qrels_with_no_header_or_in_parquet(file, content):
    assert list(read_golden(file(content))) == [Case("007", "", {"report 2024": 2, "b": 0})]


@pytest.mark.parametrize("scores", [(0.70000001, 0.7), (0.7000001, 0.7), (16777217.0, 16777216.0)])
def test_scores_tie_as_in_trec_eval(file, scores):
    run = {"q1": dict(zip(IDS, scores, strict=True))}
    wanted = pytrec_eval.RelevanceEvaluator({"q1": {"b": 1}}, {"recip_rank"}).evaluate(run)
    rows = [("q1", doc, score) for doc, score in run["q1"].items()]
    for content in (
        run,
        "".join(f"q1 Q0 {doc} 0 {score} name\n" for _, doc, score in rows),
        table(["query_id", "doc_id", "score"], *rows),
        pa.table({"q_id": ["q1"] * 2, "doc_id": IDS, "score": scores}),
    ):
        result = evaluate(GOLDEN, file(content))
        assert result["mrr"] == wanted["q1"]["recip_rank"]
        assert {one.id: one.score for one in result.run[0].passages} == run["q1"]


RETRIEVERS = """
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever
from haystack.document_stores.in_memory import InMemoryDocumentStore
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore
from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.llms import MockLLM

from tests.support import tools

documents = [document for document, _ in tools.langchain()]
store = InMemoryVectorStore.from_documents(documents, DeterministicFakeEmbedding(size=8))
langchain = store.as_retriever()
nodes = [one.node for one in tools.llamaindex()]
index = VectorStoreIndex(nodes, embed_model=MockEmbedding(8), transformations=[lambda n: n])
llamaindex = index.as_retriever()
engine = index.as_query_engine(llm=MockLLM())
(passages := InMemoryDocumentStore()).write_documents(tools.haystack())
haystack = InMemoryBM25Retriever(passages)
"""


@pytest.mark.parametrize("name", ["langchain", "llamaindex", "engine", "haystack"])
def test_a_frameworks_retriever(ragmon, file, name):
    golden = file({"question": "Is it free?", "relevant_doc_ids": ["b"]})
    target = f"{file(RETRIEVERS, 'framework_retrievers.py')}:{name}"
    outcome = ragmon("eval", "--golden", golden, "--retriever", target, "--json")
    assert outcome.json["metrics"]["recall@5"] == 1


def test_the_right_id_over_another_text_blames_the_text():
    golden = [Case("q1", "Hours?", {"a": 1}, relevant_texts=TEXTS[:1])]
    result = evaluate(golden, {"q1": [{"id": "a", "text": "Refunds take five days."}]})
    [note] = result.notes
    assert result["recall@5"] == 0
    assert "unrelated texts" in note
    assert "Refunds take" in note
    assert "spelled" not in note
