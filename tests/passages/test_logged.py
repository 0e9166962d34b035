"""A passage gets the same id and source from a log, a span and a retriever."""

import csv
import io
import json

import pytest
from langchain_core.documents import Document

from monitor.evaluate import Case, evaluate
from monitor.ingest.batching import FEWEST_FOR_COLUMNS
from monitor.passages.ids import derived_id, hash_text
from tests.support.spans import retriever, send, span
from tests.support.workspace import configured, record, store

TEXTS = [" We open at nine. Mail desk@example.com\n", "Closed on Sunday."]
IDS = [derived_id(hash_text(text)) for text in TEXTS]
SHARED = [derived_id(hash_text(text), "handbook") for text in TEXTS]


def documents(prefix, metadata, texts=TEXTS):
    return {
        f"{prefix}.{rank}.document.{part}": value
        for rank, text in enumerate(texts)
        for part, value in (("content", text), ("metadata", json.dumps(metadata)))
    }


def stored(ws, column="retrieved_doc_ids"):
    return ws.db.column(f"SELECT {column} FROM requests ORDER BY seq")


@pytest.mark.parametrize("privacy", [{}, {"redact": ["email"]}, {"drop": ["retrieved_texts"]}])
@pytest.mark.parametrize(
    ("logged", "metadata", "ids", "source"),
    [
        ({}, {}, IDS, None),
        ({"retrieved_doc_ids": [None, ""]}, {}, IDS, None),
        (
            {"retrieved_doc_ids": None, "retrieved_sources": ["a.pdf"] * 2},
            {"source": "a.pdf"},
            IDS,
            "a.pdf",
        ),
        ({"retrieved_doc_ids": ["handbook"] * 2}, {"doc_id": "handbook"}, SHARED, "handbook"),
    ],
)
def test_every_way_in_names_a_passage_alike(ws, privacy, logged, metadata, ids, source):
    private = configured(ws, privacy=privacy)
    store(private, [{"query": "Hours?", "retrieved_texts": TEXTS} | logged])
    listed = documents("retrieval.documents", metadata)
    send(private, [span(1, attributes=retriever(ids=[]) | listed)])
    assert stored(ws) == [ids, ids]
    assert stored(ws, "retrieved_sources") == [source and [source] * 2] * 2
    reply = [Document(text, metadata=metadata) for text in TEXTS]
    passages = evaluate([Case("1", "Hours?", ["x"])], lambda _: reply).case(0).retrieval.passages
    assert [(one.id, one.source) for one in passages] == [(doc, source) for doc in ids]


def test_a_record_needs_ids_or_texts(ws):
    counts = store(ws, [{"query": "Hours?"}, {"query": "Hours?", "retrieved_texts": []}])
    assert (counts.stored, stored(ws)) == (1, [[]])
    assert stored(ws, "len(retrieved_doc_ids)") == [0]
    assert ws.db.value("SELECT reason FROM rejects").startswith("retrieved_doc_ids: missing")


def test_texts_and_sources_can_be_mapped_without_ids(ws):
    mapping = {"retrieved_texts": "hits[].body", "retrieved_sources": "hits[].meta.path"}
    hits = [{"body": text, "meta": {"path": "Smith, J.pdf"}} for text in TEXTS]
    store(configured(ws, mapping=mapping), [{"query": "Hours?", "hits": hits}])
    assert (stored(ws), stored(ws, "retrieved_sources")) == ([IDS], [["Smith, J.pdf"] * 2])


def test_a_table_of_texts_alone_is_read(ragmon, tmp_path):
    text = io.StringIO()
    csv.writer(text).writerows([["Query", "Retrieved texts"], ["Hours?", TEXTS], ["Parking?", ""]])
    (tmp_path / "logs.csv").write_text(text.getvalue())
    ragmon("ingest", tmp_path / "logs.csv")
    rows = ragmon(
        "sql", "SELECT retrieved_doc_ids AS ids FROM requests ORDER BY seq", "--json"
    ).json
    assert [row["ids"] for row in rows] == [IDS, []]


CITED = {"page_content": "Open at nine.", "metadata": {"source": "a.pdf"}, "type": "Document"}
ODD_SOURCES = [["a.pdf"], [{"url": "a.pdf"}] * 2, [CITED], {"web": 2}, 2, True, "a.pdf"]


@pytest.mark.parametrize("copies", [1, FEWEST_FOR_COLUMNS])
@pytest.mark.parametrize(
    "settings", [{}, {"privacy": {"redact": ["email"]}}, {"mapping": {"answer": "reply"}}]
)
def test_a_field_that_the_first_release_did_not_know_never_costs_a_request(ws, settings, copies):
    known = ("original_query", "answer_scores", "user_id", "session_id", "retrieved_sources")
    odd = [dict.fromkeys(known, value) for value in ODD_SOURCES]
    results = {"retrieved_doc_ids": ["handbook"] * 2, "retrieved_texts": TEXTS}
    records = [record(**results, **fields) for fields in odd]
    counts = store(configured(ws, **settings), records + [record()] * copies)
    assert (counts.stored, counts.rejected) == (len(odd) + copies, 0)
    assert list(map(json.loads, stored(ws, "extra")[: len(odd)])) == odd
    assert stored(ws)[: len(odd)] == [SHARED] * len(odd)


def test_a_reject_is_not_blamed_on_its_odd_sources(ws):
    store(ws, [record(retrieved_sources=2, feedback="maybe")])
    assert ws.db.value("SELECT reason FROM rejects") == 'feedback: must be "up" or "down"'


def test_odd_sources_are_redacted_or_dropped(ws):
    odd = record(retrieved_sources=[{"from": "jo@example.com"}])
    for privacy in ({"redact": ["email"]}, {"drop": ["retrieved_sources"]}):
        store(configured(ws, privacy=privacy), [odd])
    assert stored(ws, "extra") == ['{"retrieved_sources":[{"from":"[email]"}]}', None]


def test_sources_are_redacted(ws):
    record = {
        "query": "?",
        "retrieved_doc_ids": ["a"],
        "retrieved_sources": ["inbox/jo@example.com"],
    }
    store(configured(ws, privacy={"redact": ["email"]}), [record])
    assert stored(ws, "retrieved_sources") == [["inbox/[email]"]]


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(("texts", "expected"), [(TEXTS, SHARED[1]), (TEXTS[1:], "handbook")])
def test_a_reranker_names_a_passage_as_its_retriever_did(ws, together, texts, expected):
    metadata = {"doc_id": "handbook"}
    search = retriever(ids=[]) | documents("retrieval.documents", metadata, texts)
    rerank = documents("reranker.output_documents", metadata, TEXTS[1:])
    spans = [
        span(2, 1, (0, 5), search),
        span(3, 1, (5, 9), rerank | {"openinference.span.kind": "RERANKER"}),
    ]
    for some in [spans] if together else [spans[:1], spans[1:]]:
        send(ws, some)
    assert (stored(ws, "reranked_doc_ids"), stored(ws, "extra")) == ([[expected]], [None])


@pytest.mark.parametrize(
    ("output", "ids"),
    [
        ('{"documents": []}', []),
        ("[]", []),
        ("__REDACTED__", [None]),
        ('{"documents": ["page_content=..."]}', [None]),
        ("Two passages", [None]),
    ],
)
def test_a_span_found_nothing_only_if_its_output_does_not_say_otherwise(ws, output, ids):
    send(ws, [span(1, attributes=retriever(ids=[]) | {"output.value": output})])
    assert stored(ws) == [ids]
