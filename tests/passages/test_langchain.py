"""A LangChain app on Chroma, under its own instrumentor, over SQuAD's questions."""

import csv
import random
import re
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import chromadb
import pytest
from langchain_chroma import Chroma
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding, Embeddings
from openinference.instrumentation import TraceConfig
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks.documents import SENTENCES_A_DOCUMENT, Documents
from monitor.weeks import Week
from tests.support.daemon import eventually

DOCUMENTS, A_DAY, REVIEWED = 70, 500, 200


def chroma(embeddings, documents):
    client = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
    store = Chroma(uuid4().hex, embeddings, client=client)
    store.add_documents(documents)
    return store


@contextmanager
def traced(daemon, day=None, config=None):
    """Sends the block's spans to the daemon, spread over `day` if one is given."""
    provider, recorded = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(recorded))
    LangChainInstrumentor().instrument(tracer_provider=provider, config=config or TraceConfig())
    try:
        yield
    finally:
        LangChainInstrumentor().uninstrument()
    spans = list(recorded.get_finished_spans())
    for place, span in enumerate(spans if day else ()):
        start = int((day + timedelta(days=place / len(spans))).timestamp() * 1e9)
        kept = span.name, span.context, span.parent, span.resource, span.attributes
        # One length for all, or the load on this machine would be a latency incident.
        spans[place] = ReadableSpan(*kept, start_time=start, end_time=start + 20_000_000)
    assert OTLPSpanExporter(f"{daemon.url}/v1/traces", timeout=60).export(spans).name == "SUCCESS"


class App(Embeddings):
    """Its embedder looks up vectors that all-MiniLM-L6-v2 made."""

    def __init__(self, documents):
        self.documents = documents
        self.vectors = dict(zip(documents.questions, documents.question_vectors, strict=True))
        self.answers = dict(zip(documents.questions, documents.answers, strict=True))
        self.sources = [documents.source_of(n * SENTENCES_A_DOCUMENT) for n in range(DOCUMENTS)]
        self.unasked = [
            q for q, n in self.answers.items() if documents.source_of(n) in self.sources
        ]
        random.Random(0).shuffle(self.unasked)
        self.cuts = {size: documents.chunks(size, by_sentence=True) for size in (800, 400)}
        self.vectors |= {one.text: one.vector for cut in self.cuts.values() for one in cut}

    def embed_query(self, text):
        return self.vectors[text].tolist()

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))

    def index(self, size, lost=()):
        kept = [one for one in self.cuts[size] if one.source in {*self.sources} - {*lost}]
        self.store = chroma(self, [Document(c.text, metadata={"source": c.source}) for c in kept])

    def serve(self, daemon, day, requests=A_DAY):
        retriever = self.store.as_retriever(search_kwargs={"k": 5})
        with traced(daemon, day):
            for _ in range(requests):
                retriever.invoke(self.unasked.pop())

    def search(self, question, k):
        return self.store.similarity_search(question, k)


def review(ragmon, app, week, sheet):
    """A simulated reviewer, who knows each answer's sentence and names it where it is missed."""
    ragmon("sample", "--week", week)
    ragmon("review", "export", "--week", week, "-o", sheet)
    logged = "SELECT unnest(retrieved_texts) AS text, unnest(retrieved_doc_ids) AS id FROM requests"
    ids = {row["text"]: row["id"] for row in ragmon("sql", logged, "--json").json}
    holder = {n: chunk.text for chunk in app.cuts[800] for n in chunk.sentences}
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        right = holder.get(app.answers[row["query"]])
        row["relevant"] = "yes" if row["passage"].removeprefix("'") == right else "no"
        row["missing_doc_ids"] = ids.get(right, "")
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    assert ragmon("review", "import", sheet).status == 0


def test_re_indexing_is_harmless_and_losing_documents_is_not(
    public_data, start_daemon, ragmon, slack, tmp_path, monkeypatch
):
    app = App(Documents(public_data / "squad_sentences"))
    monkeypatch.setitem(sys.modules, "app", SimpleNamespace(search=app.search))
    monkeypatch.chdir(tmp_path)
    daemon = start_daemon(slack__webhook_url=slack.webhook_url, review__sample_size=REVIEWED)
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    days = [midnight - timedelta(days=ago) for ago in range(8, 0, -1)]
    scored = "eval", "--golden", "golden.jsonl", "--retriever", "app:search"

    def gate():
        printed = ragmon(*scored, "--baseline", "baseline.json", "--json")
        return printed.status, {how for how, count in printed.json["matches"].items() if count}

    def alerts():
        return [one for one in ragmon("drift", "--json").json if one["severity"] == "alert"]

    # The sample is all of the first day's requests, so that no run draws differently.
    app.index(800)
    app.serve(daemon, days[0], REVIEWED)
    review(ragmon, app, Week.containing(days[0], UTC), tmp_path / "sheet.csv")
    assert ragmon("golden", "export", "-o", "golden.jsonl", "--json").json["cases"] > 0.8 * REVIEWED
    recall = ragmon(*scored, "--save", "baseline.json", "--json").json["metrics"]["recall@5"]
    assert 0.7 < recall < 0.95

    for day in days[1:4]:
        app.index(800)
        app.serve(daemon, day)
    assert gate() == (0, {"text"})
    for day in days[4:6]:
        app.index(400)
        app.serve(daemon, day)
    assert gate() == (0, {"overlap"})
    assert ragmon("golden", "check", "golden.jsonl").status == 0
    assert alerts() == []

    lost = app.sources[::2]
    for day in days[6:]:
        app.index(400, lost)
        app.serve(daemon, day)
    [alert] = alerts()
    assert alert["sources"]
    assert set(alert["sources"]) <= set(lost)
    assert gate()[0] == 1

    def posted():
        return [text for text in map(str, slack.messages) if alert["sources"][0] in text]

    assert len(eventually(posted)) == 1


@pytest.fixture
def small_store():
    documents = [Document(f"passage {n}", metadata={"source": "faq.md"}) for n in range(9)]
    return chroma(DeterministicFakeEmbedding(size=16), documents)


def test_the_retriever_in_the_docs_logs_scores(start_daemon, ragmon, small_store):
    page = (Path(__file__).parents[2] / "docs" / "opentelemetry.md").read_text()
    [example] = [
        code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "class " in code
    ]
    names = {"vector_store": small_store}
    exec(example, names)
    with traced(start_daemon()):
        names["retriever"].invoke("passage 3")
    [request] = ragmon("sql", "FROM requests", "--json").json
    found = small_store.similarity_search_with_score("passage 3", 5)
    assert request["retrieval_scores"] == [score for _, score in found]
    assert request["retrieved_sources"] == ["faq.md"] * 5


def test_hidden_documents_without_ids_are_unknown(start_daemon, ragmon, small_store):
    without_ids = small_store.as_retriever()
    search = small_store.similarity_search
    small_store.similarity_search = lambda *a, **k: [Document(d.page_content) for d in search(*a)]
    daemon = start_daemon()
    with traced(daemon, config=TraceConfig(hide_outputs=True)):
        without_ids.invoke("passage 3")
    assert ragmon("sql", "FROM requests", "--json").json[0]["retrieved_doc_ids"] == [None] * 4
    assert "Cannot see retrieval" in daemon.http.get("/").text
    page = daemon.http.get("/requests/1").text
    assert ("Hidden, or not logged" in page, "Nothing was found" in page) == (True, False)
