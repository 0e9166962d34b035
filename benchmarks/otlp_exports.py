"""Simulated OTLP exports in three shapes, of 512 spans each, as an SDK's batches have."""

import json
import random
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, islice

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

BATCH = 512
PASSAGES = 50_000
WITH_TEXTS = 5


class Traffic:
    """Questions of 10 words, answers of 60, and passages of about 100, some far more popular."""

    def __init__(self, most_requests: int) -> None:
        self.chance = chance = random.Random(1)
        self._words = [
            "".join(chance.choices("etaoinshrdlucm", k=chance.randint(3, 9))) for _ in range(5000)
        ]
        self._popularity = list(accumulate(1 / (rank + 10) for rank in range(PASSAGES)))
        self._texts: dict[int, str] = {}
        # Recent, so that the metrics of live traffic count them.
        self._clock = time.time_ns() - most_requests * 10**6

    def start_ns(self) -> int:
        self._clock += 10**6
        return self._clock

    def words(self, count: int) -> str:
        return " ".join(self.chance.choices(self._words, k=count))

    def scores(self, count: int) -> list[float]:
        return sorted(self.chance.random() for _ in range(count))[::-1]

    def passages(self) -> Iterator[tuple[str, str, str, float]]:
        """Each one's id, text, source and score."""
        found: dict[int, None] = {}
        while len(found) < WITH_TEXTS:
            found[self.chance.choices(range(PASSAGES), cum_weights=self._popularity)[0]] = None
        for number, score in zip(found, self.scores(WITH_TEXTS), strict=True):
            if number not in self._texts:
                self._texts[number] = self.words(self.chance.randint(60, 140))
            yield f"doc-{number}", self._texts[number], f"pages/{number // 10}.md", score

    def retriever(self) -> Span:
        start = self.start_ns()
        span = Span(
            trace_id=self.chance.randbytes(16),
            span_id=self.chance.randbytes(8),
            name="retrieve",
            start_time_unix_nano=start,
            end_time_unix_nano=start + self.chance.randint(10**7, 10**8),
        )
        span.attributes.add(key="openinference.span.kind").value.string_value = "RETRIEVER"
        span.attributes.add(key="input.value").value.string_value = self.words(10)
        return span


def with_ids(traffic: Traffic) -> Iterator[list[Span]]:
    """One retriever span a request, with 10 ids and their scores."""
    while True:
        add = (span := traffic.retriever()).attributes.add
        for rank, score in enumerate(traffic.scores(10)):
            document = f"retrieval.documents.{rank}.document"
            add(key=f"{document}.id").value.string_value = f"doc-{traffic.chance.randrange(50_000)}"
            add(key=f"{document}.score").value.double_value = score
        yield [span]


def with_texts(traffic: Traffic) -> Iterator[list[Span]]:
    """One retriever span a request, with 5 ids, scores, texts and sources."""
    while True:
        add = (span := traffic.retriever()).attributes.add
        for rank, (doc_id, text, source, score) in enumerate(traffic.passages()):
            document = f"retrieval.documents.{rank}.document"
            add(key=f"{document}.id").value.string_value = doc_id
            add(key=f"{document}.score").value.double_value = score
            add(key=f"{document}.content").value.string_value = text
            add(key=f"{document}.metadata").value.string_value = json.dumps({"source": source})
        yield [span]


def whole_traces(traffic: Traffic) -> Iterator[list[Span]]:
    """Copies of a real trace, each with its own ids, times, question, passages and answer."""
    recorded = langchain_trace()
    first_ns = min(span.start_time_unix_nano for span in recorded)
    blank = re.compile(r"(@\w+@|0\.9\d{3}87654321)")
    blanks = [[blank.split(pair.value.string_value) for pair in s.attributes] for s in recorded]
    while True:
        values = {"@question@": traffic.words(10), "@answer@": traffic.words(60)}
        for rank, passage in enumerate(traffic.passages()):
            values.update(zip(map(str, _blanks(rank)), map(str, passage), strict=True))
        trace_id, shift = traffic.chance.randbytes(16), traffic.start_ns() - first_ns
        ids = {b"": b""} | {span.span_id: traffic.chance.randbytes(8) for span in recorded}
        spans = [Span.FromString(span.SerializeToString()) for span in recorded]
        for span, attributes in zip(spans, blanks, strict=True):
            span.trace_id, span.span_id = trace_id, ids[span.span_id]
            span.parent_span_id = ids[span.parent_span_id]
            span.start_time_unix_nano += shift
            span.end_time_unix_nano += shift
            for pair, pieces in zip(span.attributes, attributes, strict=True):
                if len(pieces) > 1:
                    pair.value.string_value = "".join(map(values.get, pieces, pieces))
        yield spans


def _blanks(rank: int) -> tuple[str, str, str, float]:
    return f"@id{rank}@", f"@text{rank}@", f"@source{rank}@", float(f"0.9{rank:03}87654321")


def langchain_trace() -> list[Span]:
    """What OpenInference sends for a LangChain chain: retriever, prompt, model and parser."""
    from langchain_core.documents import Document
    from langchain_core.language_models import FakeListChatModel
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import RunnablePassthrough
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    class Retriever(BaseRetriever):
        def _get_relevant_documents(self, query: str, *, run_manager: object) -> list[Document]:
            return [
                Document(text, id=doc_id, metadata={"source": source, "score": score})
                for doc_id, text, source, score in map(_blanks, range(WITH_TEXTS))
            ]

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    LangChainInstrumentor().instrument(tracer_provider=provider)
    prompt = ChatPromptTemplate([("system", "Answer from {context}"), ("human", "{input}")])
    chain = {"context": Retriever(), "input": RunnablePassthrough()} | prompt
    chain |= FakeListChatModel(responses=["@answer@"]) | StrOutputParser()
    chain.invoke("@question@", {"metadata": {"tenant": "acme"}})
    LangChainInstrumentor().uninstrument()
    return list(encode_spans(exporter.get_finished_spans()).resource_spans[0].scope_spans[0].spans)


@dataclass(frozen=True)
class Shape:
    traces: Callable[[Traffic], Iterator[list[Span]]]
    is_whole: str
    """SQL that is true of a request that was stored with all that its trace held."""


SHAPES = {
    "ids": Shape(with_ids, "len(retrieval_scores) = 10"),
    "texts": Shape(with_texts, f"list_count(retrieved_sources) = {WITH_TEXTS}"),
    "traces": Shape(whole_traces, f"len(retrieval_scores) = {WITH_TEXTS} AND answer <> ''"),
}


@dataclass(frozen=True)
class Exports:
    bodies: list[bytes]
    """A trace of several spans may start in one and end in the next."""
    spans_a_request: int

    @property
    def spans(self) -> int:
        return len(self.bodies) * BATCH

    @property
    def requests(self) -> float:
        return self.spans / self.spans_a_request


def exports(shape: str, batches: int) -> Exports:
    traces = SHAPES[shape].traces(Traffic(batches * BATCH))
    spans_a_request = len(next(traces))
    spans, bodies = (span for trace in traces for span in trace), []
    for _ in range(batches):
        export = ExportTraceServiceRequest()
        group = export.resource_spans.add()
        group.resource.attributes.add(key="service.name").value.string_value = "benchmark"
        group.scope_spans.add().spans.extend(islice(spans, BATCH))
        bodies.append(export.SerializeToString())
    return Exports(bodies, spans_a_request)
