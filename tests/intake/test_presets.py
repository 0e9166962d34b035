"""Logs as the field's tools and shippers write them."""

import csv
import io
import json
import tomllib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.config.settings import Settings
from monitor.ingest.parsing import RecordParser
from tests.support import tools

IDS, SCORES, TEXTS, SOURCES = map(list, zip(*tools.PASSAGES, strict=True))


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def parsed(record, **settings):
    return RecordParser(Settings(**settings)).record_in(json.dumps(record).encode())


def results_of(record):
    parts = ("retrieved_doc_ids", "retrieval_scores", "retrieved_texts", "retrieved_sources")
    return [getattr(record, part) for part in parts]


@pytest.mark.parametrize("key", ["docs", "retrieved_doc_ids", "retrieved_texts"])
@pytest.mark.parametrize("tool", tools.AS_JSON | tools.PRINTED)
def test_a_list_of_results_under_any_name(tool, key):
    record = parsed({"question": "Hours?", key: (tools.AS_JSON | tools.PRINTED)[tool]()})
    assert results_of(record) == [IDS, SCORES, TEXTS, SOURCES]
    assert (record.query, record.model_extra) == ("Hours?", {})


@pytest.mark.parametrize("tool", tools.REPLIES)
def test_a_whole_reply_in_the_record_or_under_a_name(tool):
    reply = tools.REPLIES[tool]()
    for logged in (reply, {"got": reply}):
        record = parsed({"query": "Hours?", **logged})
        assert results_of(record) == [IDS, SCORES, TEXTS, SOURCES]
        assert record.answer == ("At nine." if "At nine." in str(reply) else None)
        assert TEXTS[0] not in str(record.model_extra)


def test_what_has_two_readings_is_not_read():
    assert parsed({"query": "q", "before": tools.azure(), "after": tools.azure()}) is None
    assert parsed({"query": "q", "ids": [["a"], ["b"]]}) is None
    assert parsed({"query": "q", "source_documents": ["An id or a text"]}) is None


def test_a_tables_question_in_any_case_and_its_footer(load, select):
    rows = [["QUESTION", "DOCS", "n"], ["q", tools.azure(), 1], ["r", [], 1], ["", "", 2]]
    assert load(table(*rows)).json["rejected"] == 1
    assert select("query, retrieved_doc_ids") == [("q", IDS), ("r", [])]


def test_misses_are_kept_with_the_hits(load, select):
    logged = [{"query": "q", "docs": docs} for docs in ([], tools.azure(), [])]
    assert load(lines(*logged)).json["rejected"] == 0
    assert select("retrieved_doc_ids") == [[], IDS, []]


@pytest.mark.parametrize(
    "content",
    [
        lines({"user_input": "q", "retrieved_contexts": TEXTS, "response": "r"}),
        table(["User Input", "RETRIEVED_CONTEXTS", "response"], ["q", TEXTS, "r"]),
        table(["question", "contexts", "answer"], ["q", TEXTS, "r"]),
        table(["input", "actual_output", "retrieval_context"], ["q", "r", "|".join(TEXTS)]),
    ],
)
def test_what_ragas_and_deepeval_save(load, select, content):
    load(content + "\n")
    load(lines({"query": "q", "answer": "r", "retrieved_texts": TEXTS}))
    theirs, ours = select("query, answer, retrieved_doc_ids, retrieved_texts")
    assert theirs == ours


def test_a_preset_can_be_named(load, select):
    content = table(["question", "contexts"], ["q", TEXTS])
    assert load(content, "--dry-run", "--json").json["requests"] == 0
    assert "presets for logs are langchain" in load(content, "--preset", "rags").err
    assert load(content, "--preset", "ragas", "--json").json["stored"] == 1
    assert select("retrieved_texts") == [TEXTS]


@pytest.mark.parametrize("column", ["retrieved_doc_ids", "retrieved_texts", "source_documents"])
def test_a_printed_cell_is_read_or_rejected(load, select, column):
    printed = str([document for document, _ in tools.langchain()])
    cells = [printed, printed[:90], tools.haystack(), [object()], "['a' ... 'z']"]
    assert load(table(["query", column], *(["q", cell] for cell in cells))).json["rejected"] == 4
    assert select("retrieved_doc_ids, retrieved_texts") == [(IDS, TEXTS)]
    assert all("printed Python object" in reason for reason in select("reason", "rejects"))


def test_objects_that_a_logger_turned_into_strings_are_no_ids():
    for found in (tools.langchain()[0][0], tools.llamaindex()[0], tools.haystack()[0], object()):
        assert parsed({"query": "q", "retrieved_doc_ids": [str(found)]}) is None
    assert parsed({"query": "q", "retrieved_doc_ids": ["<1f3a@mail.test>"]})


def test_printed_numbers(load, select):
    rows = [["[[3 7]]", "[[0.5  0.25]]"], ["[np.int64(3) np.int64(7)]", "array([0.5 , 0.25])"]]
    load(table(["retrieved_doc_ids", "retrieval_scores", "query"], *([*row, "q"] for row in rows)))
    assert select("retrieved_doc_ids, retrieval_scores") == [(["3", "7"], [0.5, 0.25])] * 2


@pytest.mark.parametrize(
    ("preset", "envelope"),
    [
        ("fluent-bit", lambda text: {"date": 1772452800.0, "log": text + "\n", "pipeline": "x"}),
        ("vector", lambda text: {"timestamp": "2026-03-02T12:00:00Z", "message": text}),
    ],
)
def test_an_envelope(preset, envelope):
    text = json.dumps({"query": "cut \ud83d", "docs": tools.azure(), "pipeline": "faq"})
    record = parsed(envelope(text), mapping={"preset": preset})
    assert (record.query, record.pipeline, record.retrieved_doc_ids) == ("cut \ufffd", "faq", IDS)
    assert (record.timestamp.timestamp(), record.model_extra) == (1772452800, {})


@pytest.mark.parametrize(
    "drop", [["retrieved_texts", "answer"], ["source_documents", "result"]], ids=str
)
def test_dropped_fields_are_gone_from_requests_and_rejects(drop):
    parser = RecordParser(Settings(privacy={"drop": drop}, mapping={"preset": "vector"}))
    logged = {"query": "q", **tools.REPLIES["langchain chain"]()}
    for text in (json.dumps(logged), json.dumps(logged)[:-9]):
        payload = json.dumps({"message": text}).encode()
        assert "nine" not in f"{parser.record_in(payload)} {parser.keepable(payload)}"
    assert parser.record_in(json.dumps(logged).encode()).retrieved_doc_ids == IDS


def test_a_part_of_each_result_can_be_dropped():
    record = parsed({"query": "q", "docs": tools.azure()}, privacy={"drop": ["docs[].chunk"]})
    assert results_of(record) == [IDS, SCORES, None, SOURCES]


def parquet_with(query):
    texts = pa.array([query], pa.binary()).view(pa.string())
    pq.write_table(pa.table({"query": texts, "retrieved_doc_ids": [["a"]]}), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("config", ["", "privacy.redact = 'email'"])
@pytest.mark.parametrize(
    "content",
    [
        rb'{"query": "\u00e9 \ud83d", "retrieved_doc_ids": ["a"]}',
        b'[{"query": "\xc3\xa9 \xf0\x9f", "retrieved_doc_ids": ["a"]}]',
        b"query,retrieved_doc_ids\n\xc3\xa9 \xf0\x9f\x98,a\n",
        parquet_with(b"\xc3\xa9 \xf0\x9f"),
    ],
    ids=["surrogate", "bytes", "csv", "parquet"],
)
def test_text_cut_inside_an_emoji(load, select, content, config):
    load(content, config=config)
    assert select("query") == ["é \ufffd"]


def test_tags_follow_the_rules_of_headers(load, select):
    header = "QUERY,RETRIEVED_DOC_IDS,TAGS.TENANT,Tags. Price Plan,tags.app.version,tags.E-Mail\n"
    load(header + "q,a,acme ,Team,1.10,x\n", config="privacy.drop = 'tags.E-Mail'")
    assert select("tags") == [{"tenant": "acme", "price_plan": "Team", "app.version": "1.10"}]
    assert "tags.a twice" in load("query,retrieved_doc_ids,tags.a,TAGS.A\nq,a,1,2\n").err


@pytest.mark.parametrize("name", ["tenant", "TENANT"])
def test_forget_reaches_a_tag_however_it_was_spelled(load, select, ragmon, name):
    tags = [{"TENANT": "acme "}, {"tenant": "acme"}, {"tenant": "other"}]
    load(lines(*({"query": "q", "retrieved_doc_ids": [], "tags": one} for one in tags)))
    ragmon("forget", "--tag", f"{name}=acme", "--yes")
    assert select("tags") == tags[2:]


@pytest.mark.parametrize(
    ("logged", "mapping"),
    [
        (
            {"question": "q", "retrieved_chunk_ids": ["a"], "retrieved_scores": [0.9]},
            {"query": "question", "retrieved_doc_ids": "retrieved_chunk_ids"}
            | {"retrieval_scores": "retrieved_scores"},
        ),
        (
            {"query": "q", "sources_used": [{"source_id": "a", "distance": 0.4}], "n": {"docs": 1}},
            {"retrieved_doc_ids": "sources_used[].source_id"}
            | {"retrieval_scores": "sources_used[].distance"},
        ),
        (
            {"q": "q", "docs": ["We open at nine, daily."], "scores": [1, 2], "time": 0.3},
            {"query": "q", "retrieved_texts": "docs"},
        ),
        (
            {"query": "q", "hits": [["a", 0.5]], "messages": [{"id": 1, "content": "Hello"}]},
            {"retrieved_doc_ids": "hits[][0]", "retrieval_scores": "hits[][1]"},
        ),
        (
            {"query": "q", "sources": [{"source": "a.pdf", "page": 6}]},
            {"retrieved_doc_ids": "sources[].source"},
        ),
        ({"query": "q", "reranked": tools.azure(), "first": tools.azure()}, {"results": "first"}),
        ({"log": '{"query": "q", "retrieved_doc_ids": ["a"]}'}, {"preset": "fluent-bit"}),
    ],
)
def test_a_suggested_mapping_works(load, logged, mapping):
    err = load(lines(logged), "--dry-run").err
    suggested = err[err.index("[mapping]") :]
    assert tomllib.loads(suggested)["mapping"] == mapping
    assert load(lines(logged), "--dry-run", "--json", config=suggested).json["requests"] == 1


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("docs", 3, "No mapping"),
        ("top_source", "A report on the year.pdf", "No mapping"),
        ("result", "We open at nine every day.", "No mapping"),
        ("docs", [object()], "docs is a printed Python object"),
    ],
)
def test_no_mapping_is_suggested_where_none_works(load, column, cell, cause):
    err = load(table(["question", column], ["q", cell]), "--dry-run").err
    assert f"Its fields are question, {column}. {cause}" in err
    assert "[mapping]" not in err
