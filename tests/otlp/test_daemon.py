"""OTLP through the real daemon, from the real SDK and from Kafka."""

import gzip
import itertools
import random
import time

import httpx
import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.language_models import FakeListChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

from tests.support.daemon import Daemon, eventually
from tests.support.forking import KILLED_IN_A_WRITE, Crash, Fork
from tests.support.spans import PROTOBUF, as_json, as_protobuf, llm, retriever, span

JSON = {"content-type": "application/json"}


def provider_for(daemon, processor, service):
    provider = TracerProvider(resource=Resource.create({"service.name": service}))
    exporter = OTLPSpanExporter(f"{daemon.url}/v1/traces", compression=Compression.Gzip, timeout=60)
    provider.add_span_processor(processor(exporter))
    return provider


class Reversing(BaseRetriever):
    inner: BaseRetriever

    def _get_relevant_documents(self, query, *, run_manager):
        return self.inner.invoke(query, {"callbacks": run_manager.get_child()})[::-1]


@pytest.mark.parametrize("processor", [SimpleSpanProcessor, BatchSpanProcessor])
def test_a_langchain_chain_with_nested_retrievers_is_one_request(start_daemon, ragmon, processor):
    store = InMemoryVectorStore(DeterministicFakeEmbedding(size=16))
    store.add_documents([Document(f"passage {n}", id=f"00{n}") for n in range(9)])
    found = store.similarity_search("how do I log in?", k=3)[::-1]
    outer = Reversing(inner=store.as_retriever(search_kwargs={"k": 3}))
    chain = (
        {"context": outer, "question": RunnablePassthrough()}
        | ChatPromptTemplate.from_template("{context} {question}")
        | FakeListChatModel(responses=["With your badge."])
        | StrOutputParser()
    )
    provider = provider_for(start_daemon(), processor, "helpdesk")
    LangChainInstrumentor().instrument(tracer_provider=provider)
    try:
        chain.invoke("how do I log in?", {"metadata": {"tenant": "acme"}})
    finally:
        LangChainInstrumentor().uninstrument()
        provider.shutdown()

    (request,) = ragmon("sql", "FROM requests", "--json").json
    expected = {
        "query": "how do I log in?",
        "retrieved_doc_ids": [document.id for document in found],
        "retrieved_texts": [document.page_content for document in found],
        "retrieval_scores": None,
        "answer": "With your badge.",
        "pipeline": "helpdesk",
        "tags": {"tenant": "acme"},
    }
    assert {name: request[name] for name in expected} == expected
    assert request["total_latency_ms"] > request["retrieval_latency_ms"] > 0


def test_ranks_hold_past_the_sdks_attribute_limit_and_slow_answers_are_counted(
    start_daemon, ragmon
):
    daemon = start_daemon()
    provider = provider_for(daemon, SimpleSpanProcessor, "wide")
    tracer = provider.get_tracer("test")
    with tracer.start_as_current_span("request"):
        with tracer.start_as_current_span("search") as search:
            search.set_attributes(retriever(ids=[f"d{rank}" for rank in range(70)]))
        eventually(lambda: daemon.metric("ragmon_latency_seconds_count", stage="total") == 0)
        with tracer.start_as_current_span("answer", attributes=llm("Done.")):
            pass
    provider.shutdown()

    (request,) = ragmon("sql", "FROM requests", "--json").json
    known = [(rank, one) for rank, one in enumerate(request["retrieved_doc_ids"]) if one]
    assert len(known) >= 63
    assert all(doc_id == f"d{rank}" for rank, doc_id in known)
    assert request["extra"] == {"dropped_attributes": 14}
    for stage in ("generation", "total"):
        eventually(lambda s=stage: daemon.metric("ragmon_latency_seconds_count", stage=s) == 1)


def test_replies_follow_the_protocol(start_daemon):
    http = start_daemon().http

    def post(body, headers):
        return http.post("/v1/traces", content=body, headers=headers)

    good, undated = span(1, attributes=retriever()), span(1, None, (-9e11, 0), retriever(), 2)
    reply = post(as_json([good]), JSON)
    assert (reply.status_code, reply.json()) == (200, {})
    reply = post(as_json([good, span(1, traceId="nonsense")]), JSON)
    assert reply.json()["partialSuccess"]["rejectedSpans"] == "1"
    reply = post(as_protobuf([good, undated]), PROTOBUF)
    assert reply.headers["content-type"] == PROTOBUF["content-type"]
    partly = ExportTraceServiceResponse.FromString(reply.content).partial_success
    assert (partly.rejected_spans, partly.error_message[:9]) == (1, "timestamp")
    assert post(b"", PROTOBUF).status_code == 200
    assert post(b"nonsense", PROTOBUF).status_code == 400
    reply = post(b'{"resourceSpans": [', JSON)
    assert (reply.status_code, reply.json()["message"][:12]) == (400, "Invalid JSON")
    inflates = gzip.compress(bytes(65 * 2**20), 1)
    assert post(inflates, PROTOBUF | {"content-encoding": "gzip"}).status_code == 413


def test_no_acknowledged_span_is_lost_or_doubled_by_kill_9(data_dir, start_daemon, ragmon):
    def exports():
        """Each answer comes one export after its retrieval, so some come after a restart."""
        for first in itertools.count(21, 20):
            traces = range(first, first + 20)
            searches = [span(2, 1, attributes=retriever(), trace=trace) for trace in traces]
            answers = [span(3, 1, (10, 20), llm("Yes."), trace - 20) for trace in traces]
            yield as_protobuf(searches + answers)

    bodies, acknowledged, chance = exports(), 0, random.Random(9)
    body = next(bodies)
    for _ in range(3):
        crash = Crash("monitor.ingest.otlp.storing", chance.uniform(0.05, 0.2))
        daemon = Daemon(data_dir, Fork(crash=crash))
        deadline = time.monotonic() + 120
        with pytest.raises(httpx.TransportError):
            while time.monotonic() < deadline:
                daemon.http.post("/v1/traces", content=body, headers=PROTOBUF).raise_for_status()
                acknowledged, body = acknowledged + 1, next(bodies)
        assert daemon.process.wait(60) == KILLED_IN_A_WRITE
        daemon.kill()
        (stored,) = ragmon("sql", "SELECT count(*) AS n FROM requests", "--json").json
        assert stored["n"] in (acknowledged * 20, acknowledged * 20 + 20)
    start_daemon().http.post("/v1/traces", content=body, headers=PROTOBUF).raise_for_status()
    counts = "count(*) AS n, count(DISTINCT request_id) AS ids, count(answer) AS answered"
    total = acknowledged * 20 + 20
    expected = [{"n": total, "ids": total, "answered": total - 20}]
    assert ragmon("sql", f"SELECT {counts} FROM requests", "--json").json == expected


def test_a_trace_spread_over_kafka_partitions_is_one_request(broker, start_daemon, ragmon):
    logs, topic = broker.create_topic(1), broker.create_topic(3)
    exports = [
        as_json([span(3, 1, (10, 90), llm("Yes."))]),
        b"not otlp",
        as_protobuf([span(2, 1, attributes=retriever())]),
        as_protobuf([span(1, None, (0, 100))]),
    ]
    broker.send(topic, exports)
    start_daemon(
        kafka__bootstrap_servers=broker.servers, kafka__topic=logs, kafka__otlp_topic=topic
    )
    query = """
        SELECT answer, total_latency_ms, (SELECT list(source) FROM rejects) AS rejects FROM requests
    """
    expected = [{"answer": "Yes.", "total_latency_ms": 100, "rejects": ["otlp"]}]
    eventually(lambda: ragmon("sql", query, "--json").json == expected)
