"""What is read from a single span."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config.settings import Settings
from monitor.errors import InputError, TooLarge
from monitor.ingest.otlp.reading import read_in_parts
from monitor.ingest.otlp.wire import decode
from monitor.passages.ids import derived_id, hash_text
from monitor.store.traffic import passages
from tests.support.spans import (
    START,
    as_json,
    as_protobuf,
    as_records,
    llm,
    pairs,
    retriever,
    send,
    span,
)
from tests.support.workspace import configured

both_encodings = pytest.mark.parametrize("encode", [as_protobuf, as_json])
DOCUMENT = "retrieval.documents.{}.document.{}".format
GENAI = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.query.text": "opening hours"}


def as_record(*spans):
    (record,) = as_records(*spans)
    return record


def only_request(ws):
    (request,) = ws.db.rows("FROM requests")
    return request


@both_encodings
def test_a_retriever_span_is_a_request_with_its_ranks_in_numeric_order(ws, encode):
    ids = ["007", 123456789012345678, *"cdefghijkl"]
    attributes = dict(sorted(retriever(ids=ids).items())) | {DOCUMENT(1, "content"): "Größe"}
    send(ws, [span(1, ms=(0, 12.5), attributes=attributes)], {"service.name": "help"}, encode)
    request = only_request(ws)
    assert request["retrieved_doc_ids"] == list(map(str, ids))
    assert request["retrieval_scores"] == [1 / rank for rank in range(2, 14)]
    assert request["request_id"] == f"{1:032x}"
    assert (request["timestamp"], request["pipeline"]) == (START, "help")
    assert request["retrieval_latency_ms"] == request["total_latency_ms"] == 12.5
    assert (
        passages.current(ws.db, ["123456789012345678"], "help")["123456789012345678"].text
        == "Größe"
    )


@both_encodings
@pytest.mark.parametrize("form", [list, json.dumps, lambda found: list(map(json.dumps, found))])
def test_genai_documents_are_read_as_a_structure_or_as_json(ws, encode, form):
    found = form([{"id": "a", "score": 0.0}, {"id": 7}, {"score": 0.25}])
    messages = [{"role": "assistant", "parts": [{"type": "text", "content": "Nine to five."}]}]
    chat = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "writer",
        "gen_ai.response.model": "writer-2026",
        "gen_ai.output.messages": json.dumps(messages),
    }
    embed = {"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "embedder"}
    spans = [
        span(2, 1, (0, 2), embed),
        span(3, 1, (2, 10), GENAI | {"gen_ai.retrieval.documents": found}),
        span(4, 1, (10, 50), chat),
    ]
    send(ws, spans, encode=encode)
    expected = {
        "query": "opening hours",
        "retrieved_doc_ids": ["a", "7", None],
        "retrieval_scores": [0.0, None, 0.25],
        "answer": "Nine to five.",
        "llm_model": "writer-2026",
        "embedding_model": "embedder",
        "generation_latency_ms": 40,
        "total_latency_ms": None,
    }
    assert expected.items() <= only_request(ws).items()


def test_genai_results_that_were_not_recorded_are_no_miss(ws):
    assert send(ws, [span(1, attributes=GENAI)]) == []
    send(ws, [span(1, attributes=GENAI | {"gen_ai.retrieval.documents": "[]"}, trace=2)])
    stored = ws.db.rows("SELECT query, retrieved_doc_ids FROM requests ORDER BY seq")
    assert [tuple(row.values()) for row in stored] == [
        ("opening hours", [None]),
        ("opening hours", []),
    ]


def test_an_unrecorded_search_inside_a_retriever_is_no_reject(ws):
    assert send(ws, [span(2, 1, attributes=GENAI), span(1, attributes=retriever())]) == []
    assert only_request(ws)["retrieved_doc_ids"] == ["a", "b"]
    send(ws, [span(2, 1, attributes=GENAI, trace=2)])
    send(ws, [span(1, attributes=retriever(), trace=2)])
    assert ws.db.rows("FROM rejects") == []
    assert ws.db.column("SELECT retrieved_doc_ids FROM requests") == [["a", "b"]] * 2


FOUND = [
    {"id": "a", "content": "Nine.", "score": 0.8},
    {"id": "b", "content": "Five.", "score": 0.6},
]
AS_LANGCHAIN = [
    {"id": one["id"], "page_content": one["content"], "metadata": {"score": one["score"]}}
    for one in FOUND
]
MARKS = [
    {"openinference.span.kind": "RETRIEVER"},
    {"gen_ai.operation.name": "retrieval"},
    {"mlflow.spanType": '"RETRIEVER"'},
    {"langfuse.observation.type": "retriever"},
]


def test_documents_as_one_value_are_read_wherever_the_span_keeps_them(ws):
    keys = ["retrieval.documents", "gen_ai.retrieval.documents", "output.value", "app.found"]
    keys += ["mlflow.spanOutputs", "langfuse.observation.output"]
    forms = [FOUND, json.dumps(FOUND), json.dumps({"documents": AS_LANGCHAIN})]
    sent = [mark | {key: form} for mark in MARKS for key in keys for form in forms]
    send(ws, [span(1, attributes=one, trace=n) for n, one in enumerate(sent, 1)])
    stored = ws.db.rows("SELECT retrieved_doc_ids AS ids, retrieval_scores AS scores FROM requests")
    assert stored == [{"ids": ["a", "b"], "scores": [0.8, 0.6]}] * len(sent)


@pytest.mark.parametrize(
    ("attributes", "ids"),
    [
        ({"output.value": '["a", "b"]'}, ["a", "b"]),
        ({"output.value": '["We open at nine."]'}, [derived_id(hash_text("We open at nine."))]),
        ({"output.value": '[{"id": "a", "content": "cut \\ud83d"}, 2.5, {}]'}, ["a", None, None]),
        ({"output.value": '{"documents": []}'}, []),
        ({"output.value": json.dumps(FOUND)[:50]}, [None]),
        ({"output.value": "We open at nine."}, [None]),
        ({"output.value": '["<app.Hit object at 0x7f1e>", "Hit(id=3)"]'}, [None, None]),
        ({"retrieval.documents": "__REDACTED__"}, [None]),
        ({"retrieval.documents.0.id": "a"}, [None]),
        ({"app.doc_count": 3}, [None]),
    ],
    ids=range(10),
)
def test_results_that_cannot_be_read_are_unknown_and_only_an_empty_list_is_a_miss(attributes, ids):
    assert as_record(span(1, attributes=retriever(ids=[]) | attributes))["retrieved_doc_ids"] == ids


def test_ranks_that_an_sdk_dropped_are_taken_from_the_output():
    left = MARKS[0] | {DOCUMENT(1, "id"): "b", "output.value": json.dumps(FOUND)}
    record = as_record(span(1, attributes=left, droppedAttributesCount=3))
    assert record["retrieved_doc_ids"] == ["a", "b"]


@pytest.mark.parametrize(
    ("given", "query"),
    [
        ('{"error": 5} means what?', '{"error": 5} means what?'),
        ("E1042", "E1042"),
        ('{"search_for": "hours", "k": 5}', "hours"),
        ('{"args": [], "kwargs": {"question": "hours", "index": "faq"}}', "hours"),
        ('{"retrievalQuery": {"text": "hours"}, "knowledgeBaseId": "KB"}', "hours"),
        ('{"vector": [0.5, 0.25], "index": "faq"}', ""),
        ('{"query_embedding": [0.5, 0.2', ""),
    ],
)
def test_the_query_is_the_question_among_the_arguments_and_never_the_arguments(given, query):
    assert as_record(span(1, attributes=retriever(given)))["query"] == query


TEXT, TOOL = {"type": "text", "text": "Nine."}, {"type": "tool_use", "name": "search"}


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ({"choices": [{"message": {"content": "Nine."}}, {"message": {"content": "9"}}]}, "Nine."),
        ({"role": "assistant", "content": [{"type": "thinking", "text": "Hm."}, TEXT]}, "Nine."),
        ({"output": {"message": {"role": "assistant", "content": [{"text": "Nine."}]}}}, "Nine."),
        ({"output": [{"type": "reasoning"}, {"role": "assistant", "content": [TEXT]}]}, "Nine."),
        ({"role": "assistant", "content": [TEXT, TOOL]}, None),
        ({"usage": {"total_tokens": 9}}, None),
    ],
    ids=range(6),
)
def test_the_answer_is_read_out_of_a_providers_whole_reply(reply, answer):
    call = {"mlflow.spanType": '"CHAT_MODEL"', "mlflow.spanOutputs": json.dumps(reply)}
    assert (
        as_record(span(2, 1, attributes=retriever()), span(3, 1, (10, 20), call))["answer"]
        == answer
    )


def event(name, **parts):
    return {"name": name, "attributes": pairs({f"{name}.{key}": one for key, one in parts.items()})}


@pytest.mark.parametrize(
    ("name", "attributes", "events", "ids"),
    [
        (
            "pinecone.query",
            {},
            [event("db.query.result", id="a", score=0.5, metadata="None")],
            ["a"],
        ),
        ("pinecone.query", {"pinecone.query.top_k": 5}, [], []),
        ("milvus.search", {}, [event("db.search.result", id=7, distance="0.5")], ["7"]),
        (
            "chroma.query",
            {"db.chroma.query.n_results": 4},
            [event("db.query.result", id="a")],
            ["a", None],
        ),
        ("qdrant.query_points", {}, [], [None]),
        (
            "chroma.query",
            {"db.chroma.query.texts_count": 2},
            [event("db.query.result", id="a")],
            [None],
        ),
    ],
)
def test_a_vector_stores_events_are_its_results(ws, name, attributes, events, ids):
    search = span(2, 1, attributes=attributes | {"db.system": "any"}, name=name, events=events)
    task = {"traceloop.span.kind": "task", "traceloop.entity.input": '{"args": ["Open when?"]}'}
    send(ws, [search, span(1, attributes=task)])
    record = only_request(ws)
    assert (record["query"], record["retrieved_doc_ids"]) == ("Open when?", ids)


def test_a_function_named_for_retrieval_counts_only_if_it_returns_passages():
    def traced(output):
        attributes = {"traceloop.span.kind": "task", "traceloop.entity.output": json.dumps(output)}
        return span(1, attributes=attributes, name="retrieve_docs.task")

    assert as_record(traced(FOUND))["retrieved_doc_ids"] == ["a", "b"]
    for other in ([], ["a"], [{"id": 7, "total": 3}], {"answer": "Nine.", "documents": FOUND}):
        assert as_records(traced(other)) == []


def test_a_failed_retrieval_found_nothing(ws):
    send(ws, [span(1, attributes=retriever(ids=[]), status={"code": 2})])
    request = only_request(ws)
    assert (request["retrieved_doc_ids"], request["extra"]) == ([], '{"span_failed":true}')


def test_a_missing_id_comes_from_the_metadata_or_else_from_the_text(ws):
    attributes = retriever(ids=[]) | {
        DOCUMENT(0, "content"): "first",
        DOCUMENT(0, "metadata"): '{"doc_id": "manual", "chunk_id": 12, "score": 0.5}',
        DOCUMENT(1, "content"): "second",
        DOCUMENT(2, "content"): "second",
        DOCUMENT(3, "content"): "__REDACTED__",
    }
    send(ws, [span(1, attributes=attributes | {"input.value": "__REDACTED__"})])
    request = only_request(ws)
    first, second, third, hidden = request["retrieved_doc_ids"]
    assert (first, hidden, request["query"]) == ("12", None, "")
    assert second == third
    assert second.startswith("text-")
    assert request["retrieval_scores"] == [0.5, None, None, None]


def test_top_ranks_that_an_sdk_dropped_are_unknown_and_nothing_moves_up(ws):
    left = {DOCUMENT(1, "content"): "b", DOCUMENT(2, "id"): "c", DOCUMENT(2, "score"): 0.5}
    send(ws, [span(1, attributes=left, droppedAttributesCount=6)])
    request = only_request(ws)
    named = derived_id(hash_text("b"))
    assert (request["retrieved_doc_ids"], request["top_score"]) == ([None, named, "c"], None)


@both_encodings
def test_a_score_that_is_not_finite_is_missing(ws, encode):
    one = span(1, attributes=retriever(ids=["a"]))
    one["attributes"][-1]["value"] = {"doubleValue": "NaN"}
    send(ws, [one], encode=encode)
    assert only_request(ws)["retrieval_scores"] == [None]


@pytest.mark.parametrize(
    ("attributes", "service", "pipeline"),
    [
        ({}, "unknown_service:python", "default"),
        ({"ragmon.pipeline": "faq"}, "help", "faq"),
        ({"metadata": '{"ragmon.pipeline": "faq"}'}, "help", "faq"),
    ],
)
def test_the_pipeline_is_the_service_unless_the_span_names_one(ws, attributes, service, pipeline):
    send(ws, [span(1, attributes=retriever(**attributes))], {"service.name": service})
    assert only_request(ws)["pipeline"] == pipeline


def test_tags_come_from_the_resource_the_metadata_and_the_spans_above(ws):
    metadata = {"language": "de", "ls_provider": "x", "nested": {"a": 1}, "request_id": "r-7"}
    spans = [
        span(1, attributes={"app.tenant": "acme", "ragmon.tags.language": "en", "user.id": "u"}),
        span(2, 1, attributes=retriever(metadata=json.dumps(metadata), **{"ragmon.tags.k": 5})),
    ]
    tagged = configured(ws, otlp={"tag_attributes": ["app.tenant", "service.version"]})
    send(tagged, spans, {"service.version": "1.4", "host.name": "h"})
    request = only_request(ws)
    expected = {"app.tenant": "acme", "language": "de", "k": "5", "service.version": "1.4"}
    assert (request["tags"], request["request_id"]) == (expected, "r-7")


def test_the_mapping_for_logs_leaves_spans_alone(ws):
    mapped = configured(ws, mapping={"query": "answer", "latency_unit": "s"})
    send(mapped, [span(2, 1, attributes=retriever()), span(3, 1, (10, 20), llm("Click here."))])
    assert only_request(ws)["query"] == "reset my password"


def test_a_bad_span_costs_only_itself(ws):
    spans = [
        span(1, attributes=retriever(), startTimeUnixNano="0"),
        span(1, attributes=retriever(), trace=2, startTimeUnixNano=str(2**64 - 1)),
        span(1, attributes=retriever(**{DOCUMENT(99999, "id"): "far"}), trace=3),
        span(1, attributes=retriever("cut in two: \ud83d"), trace=4),
    ]
    reasons = send(ws, spans, encode=as_json)
    assert [reason.split(":")[0] for reason in reasons] == [*["timestamp"] * 2, "retrieved_doc_ids"]
    assert only_request(ws)["query"] == "cut in two: ?"


def test_protobuf_that_starts_like_json_is_still_protobuf(ws):
    bodies = (as_protobuf([span(1, name="n" * length)]) for length in range(200))
    body = next(body for body in bodies if body.startswith(b"\n{"))
    assert len(next(read_in_parts(body, "a test", ws.settings)).arrivals) == 1


KEYS = [
    *retriever(),
    *llm(""),
    *GENAI,
    *("output.value", "retrieval.documents", "gen_ai.input.messages", "mlflow.spanOutputs"),
    *("metadata", "gen_ai.retrieval.documents", "gen_ai.output.messages", "ragmon.tags.a"),
    *(DOCUMENT(0, "metadata"), DOCUMENT(0, "content"), "reranker.output_documents.0.document.id"),
]
VALUES = st.recursive(
    st.sampled_from(
        ["RETRIEVER", "LLM", "RERANKER", "{}", "[1]", '[{"parts":1}]', "", 0, 2.5, True]
    ),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["id", "score", "content", "parts"]), inner, max_size=2)
    ),
    max_leaves=3,
)


def test_no_attribute_of_any_type_makes_storing_fail(ws):
    traces = iter(range(1, 10**6))

    @settings(max_examples=40)
    @given(st.lists(st.dictionaries(st.sampled_from(KEYS), VALUES), min_size=3, max_size=3))
    def check(odd):
        trace = next(traces)
        usual = [retriever(), llm("yes"), {"openinference.span.kind": "RERANKER"}]
        for number in range(3):
            send(ws, [span(number + 2, 1, attributes=usual[number] | odd[number], trace=trace)])
        assert ws.db.value("SELECT count(*) FROM spans") == 3 * trace

    check()


@pytest.mark.parametrize(
    "body",
    [
        b"not otlp",
        b'{"query": "a log record"}',
        b'{"resourceSpans": [',
        b'{"resourceSpans": [{"scopeSpans": [{"spans": 7}]}]}',
        b'{"resourceSpans": ' + b"[" * 100_000,
    ],
    ids=range(5),
)
def test_what_is_not_otlp_is_refused(body):
    with pytest.raises(InputError):
        list(read_in_parts(body, "a test", Settings()))


@pytest.mark.parametrize(
    "body",
    [b"\x0a\x00" * 3_000_001, b'{"resourceSpans": [' + b"{}," * 3_000_000 + b"{}]}"],
    ids=["protobuf", "json"],
)
def test_millions_of_empty_objects_are_refused_before_they_are_decoded(body):
    with pytest.raises(TooLarge, match="too many objects"):
        next(decode(body))
