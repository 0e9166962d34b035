"""Real libraries under their real instrumentors, exporting to the daemon over OTLP/HTTP."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from monitor.config.settings import Settings
from monitor.passages.ids import derived_id, hash_text
from monitor.store.traffic import extra_fields, passages
from monitor.workspace import open_workspace
from tests.otlp.apps import help_centre as centre
from tests.support.daemon import Daemon
from tests.support.forking import Fork


def named(module, functions):
    return [f"{module}.{function}" for function in functions.split()]


LANGCHAIN = named("langchain", "chain nothing_found without_ids on_chroma on_bedrock chat agent")
LLAMAINDEX = named("llamaindex", "chain reranked chat agent")
HAYSTACK = named("haystack", "dense bm25 hybrid hybrid_ranked")
RUNS = {
    "openinference": LANGCHAIN + LLAMAINDEX + HAYSTACK,
    "openinference_boto3": named("bedrock", "retrieve retrieve_and_generate"),
    "opentelemetry": [*LANGCHAIN, "llamaindex.chain", "llamaindex.agent"],
    "opentelemetry_without_content": ["langchain.chain"],
    "openllmetry": [*LANGCHAIN, *LLAMAINDEX, "decorators.chroma_alone"],
    "haystack": HAYSTACK,
    "mlflow": [*LANGCHAIN, *LLAMAINDEX, "decorators.mlflow_trace"],
    "langfuse": [*LANGCHAIN, "decorators.langfuse_observe"],
}
BEST = ["hours", "sunday"]
MIXED = "Open when? Free for customers?"


def running(*applications):
    found = [(source, one) for one in applications for source in RUNS if one in RUNS[source]]
    return pytest.mark.parametrize(("source", "app"), found)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """By instrumentor and application, its requests in the order that they were made."""
    data_dir = tmp_path_factory.mktemp("instrumentors") / "data"
    daemon = Daemon(data_dir, Fork())
    try:
        ran = subprocess.run(
            [sys.executable, "-m", "tests.otlp.apps", f"{daemon.url}/v1/traces", json.dumps(RUNS)],
            cwd=Path(__file__).parents[2],
            capture_output=True,
            text=True,
        )
    finally:
        daemon.stop()
    assert ran.returncode == 0, ran.stderr
    extra = ", ".join(map(extra_fields.column, ("original_query", "user_id", "session_id")))
    found = {}
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        assert ws.db.rows("FROM rejects") == []
        rows = ws.db.rows(f"SELECT *, {extra} FROM requests ORDER BY timestamp")
        texts = passages.texts_by_hash(ws.db, [one for r in rows for one in r["text_hashes"] or ()])
    for source, app, start, end in map(json.loads, ran.stdout.splitlines()):
        found[source, app] = [
            SimpleNamespace(**row, texts=list(map(texts.get, row["text_hashes"] or ())))
            for row in rows
            if start <= row["timestamp"].timestamp() <= end and row["pipeline"] == source
        ]
    assert sum(map(len, found.values())) == len(rows)
    return found


def texts_of(names):
    return [centre.PASSAGES[name] for name in names]


def from_texts(names):
    return [derived_id(hash_text(text)) for text in texts_of(names)]


def ids(source, app, names):
    """OpenLLMetry leaves LangChain's ids out."""
    return from_texts(names) if source == "openllmetry" and app in LANGCHAIN else names


@running(
    *("langchain.chain", "langchain.on_chroma", "llamaindex.chain", "haystack.dense"),
    *("decorators.mlflow_trace", "decorators.langfuse_observe"),
)
def test_a_question_is_one_request(stored, source, app):
    (request,) = stored[source, app]
    if source == "opentelemetry_without_content":
        assert (request.query, request.retrieved_doc_ids, request.answer) == ("", [None], None)
        return
    assert (request.query, request.original_query) == (centre.QUESTION, None)
    assert request.retrieved_doc_ids == ids(source, app, BEST)
    assert request.total_latency_ms >= request.retrieval_latency_ms > 0
    if app in LLAMAINDEX + HAYSTACK:
        assert request.retrieval_scores == pytest.approx([0.89465, 0.70755], abs=1e-5)
    # This instrumentor leaves LlamaIndex's models to their own.
    if (source, app) != ("opentelemetry", "llamaindex.chain"):
        assert request.answer == centre.ANSWER
    if source != "opentelemetry":
        assert request.texts == texts_of(BEST)
        assert request.retrieved_sources == ["hours.md", "sunday.md"]


def test_models_are_named_where_the_spans_name_them(stored):
    def sources(field, model, apps):
        return {
            key[0]
            for key, found in stored.items()
            if key[1] in apps and getattr(found[0], field) == model
        }

    writers = sources("llm_model", "writer-1", ["langchain.chain"])
    assert writers >= {"openinference", "opentelemetry", "mlflow", "langfuse"}
    embedders = sources("embedding_model", "embedder-1", ["llamaindex.chain"])
    assert embedders == {"openinference", "openllmetry", "mlflow"}
    assert stored["openinference", "haystack.dense"][0].embedding_model == "embedder-1"
    # It writes "unknown" for a model that it does not know.
    assert stored["openllmetry", "langchain.chain"][0].llm_model is None


@running("langchain.nothing_found")
def test_an_empty_list_is_a_miss(stored, source, app):
    assert [request.retrieved_doc_ids for request in stored[source, app]] == [[]]


@running("langchain.without_ids")
def test_documents_without_ids_are_known_by_their_texts(stored, source, app):
    (request,) = stored[source, app]
    assert (request.retrieved_doc_ids, request.texts) == (from_texts(BEST), texts_of(BEST))


@running("langchain.on_bedrock", "bedrock.retrieve", "bedrock.retrieve_and_generate")
def test_bedrock_gives_its_ids_scores_sources_and_answer(stored, source, app):
    (request,) = stored[source, app]
    assert (request.query, request.retrieved_doc_ids) == (centre.QUESTION, BEST)
    assert request.retrieved_sources == ["s3://kb/hours.md", "s3://kb/sunday.md"]
    # Citations have no scores.
    assert request.retrieval_scores == (None if app.endswith("generate") else [0.75, 0.5])
    assert request.answer == (None if app.endswith(".retrieve") else centre.ANSWER)


@running("haystack.bm25")
def test_haystack_by_keywords(stored, source, app):
    (request,) = stored[source, app]
    assert (request.query, request.retrieved_doc_ids) == (MIXED, ["parking"])
    assert request.retrieval_scores == pytest.approx([3.8945], abs=1e-4)


@running("haystack.hybrid", "haystack.hybrid_ranked")
def test_a_hybrid_pipeline_is_one_request_with_the_joined_list(stored, source, app):
    (request,) = stored[source, app]
    # The first two tie, and Haystack promises no order among its branches.
    joined = [*sorted(request.retrieved_doc_ids[:2]), *request.retrieved_doc_ids[2:]]
    assert (request.query, joined) == (MIXED, ["hours", "parking", "sunday"])
    assert request.retrieval_scores == pytest.approx([0.5, 0.5, 0.4919], abs=1e-4)
    assert request.texts == texts_of(request.retrieved_doc_ids)
    assert request.retrieved_sources == list(map(centre.source, request.retrieved_doc_ids))
    assert request.reranked_doc_ids == (["sunday", "parking"] if "ranked" in app else None)
    assert request.answer == centre.ANSWER


@running("llamaindex.reranked")
def test_a_postprocessor_that_reranks_gives_the_final_list(stored, source, app):
    (request,) = stored[source, app]
    assert (request.retrieved_doc_ids, request.reranked_doc_ids) == (BEST, BEST[::-1])
    assert request.answer == centre.ANSWER


@running("langchain.chat", "llamaindex.chat")
def test_a_rewritten_follow_up_keeps_what_was_typed(stored, source, app):
    (request,) = stored[source, app]
    assert (request.query, request.original_query) == (centre.REWRITTEN, centre.FOLLOW_UP)
    assert request.answer == centre.ANSWER
    assert request.session_id == (centre.SESSION if app in LANGCHAIN else None)


@running("langchain.agent", "llamaindex.agent")
def test_an_agents_searches_keep_the_question_and_the_thumb_goes_with_the_answer(
    stored, source, app
):
    requests = stored[source, app]
    for request, search in zip(requests, centre.SEARCHES, strict=True):
        assert search in request.query
        assert request.original_query == centre.ERRAND
        assert request.session_id == (centre.SESSION if app in LANGCHAIN else None)
    (thumbed,) = [request for request in requests if "-" not in request.request_id]
    assert thumbed.answer == centre.ANSWER
    # With no span for the model's calls, nothing tells the two rounds apart.
    if (source, app) != ("opentelemetry", "llamaindex.agent"):
        assert [request.answer for request in requests] == [None, centre.ANSWER]


@running("decorators.mlflow_trace", "decorators.langfuse_observe")
def test_an_sdks_user_session_and_tags_are_kept(stored, source, app):
    (request,) = stored[source, app]
    assert (request.user_id, request.session_id) == (centre.USER, centre.SESSION)
    assert request.tags == {"tenant": "acme"}


def test_a_vector_store_alone_gives_its_results(stored):
    (request,) = stored["openllmetry", "decorators.chroma_alone"]
    assert (request.query, request.retrieved_doc_ids, request.texts) == ("", BEST, texts_of(BEST))
    assert request.retrieval_scores == pytest.approx([0.2107, 0.5849], abs=1e-4)
