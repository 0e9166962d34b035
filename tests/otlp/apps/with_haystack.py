"""Haystack pipelines."""

from dataclasses import replace

from haystack import Document, Pipeline, component
from haystack.components.builders import ChatPromptBuilder
from haystack.components.joiners import DocumentJoiner
from haystack.components.retrievers import InMemoryBM25Retriever, InMemoryEmbeddingRetriever
from haystack.dataclasses import ChatMessage
from haystack.document_stores.in_memory import InMemoryDocumentStore

from tests.otlp.apps import help_centre as centre


@component
class WordTextEmbedder:
    model = "embedder-1"

    @component.output_types(embedding=list[float])
    def run(self, text: str):
        return {"embedding": centre.vector(text)}


@component
class ShortestFirstRanker:
    @component.output_types(documents=list[Document])
    def run(self, query: str, documents: list[Document], top_k: int | None = None):
        ranked = sorted(documents, key=lambda one: len(one.content))[:2]
        return {"documents": [replace(one, score=1 / len(one.content)) for one in ranked]}


@component
class FixedChatGenerator:
    @component.output_types(replies=list[ChatMessage])
    def run(self, messages: list[ChatMessage]):
        return {"replies": [ChatMessage.from_assistant(centre.ANSWER, {"model": "writer-1"})]}


def answer(connections, last, asked, question=centre.QUESTION):
    """Runs the components that `connections` name. Those in `asked` are given the question."""
    store = InMemoryDocumentStore()
    store.write_documents(
        [
            Document(
                name, text, meta={"file_path": centre.source(name)}, embedding=centre.vector(text)
            )
            for name, text in centre.PASSAGES.items()
        ]
    )
    template = [ChatMessage.from_user("{{ documents | map(attribute='content') | join }}")]
    components = {
        "embedder": WordTextEmbedder(),
        "dense": InMemoryEmbeddingRetriever(store, top_k=2),
        "bm25": InMemoryBM25Retriever(store, top_k=1),
        "joiner": DocumentJoiner("reciprocal_rank_fusion"),
        "ranker": ShortestFirstRanker(),
        "prompt": ChatPromptBuilder(template, required_variables="*"),
        "llm": FixedChatGenerator(),
    }
    connections = [*connections, (last, "prompt.documents"), ("prompt", "llm")]
    pipeline = Pipeline()
    for name in sorted({end.partition(".")[0] for pair in connections for end in pair}):
        pipeline.add_component(name, components[name])
    for sender, receiver in connections:
        pipeline.connect(sender, receiver)
    pipeline.run({name: {"text" if name == "embedder" else "query": question} for name in asked})


DENSE = [("embedder.embedding", "dense.query_embedding")]
HYBRID = [*DENSE, ("dense", "joiner"), ("bm25", "joiner")]
MIXED = "Open when? Free for customers?"


def dense(config):
    answer(DENSE, "dense", ["embedder"])


def bm25(config):
    answer([], "bm25", ["bm25"], MIXED)


def hybrid(config):
    answer(HYBRID, "joiner", ["embedder", "bm25"], MIXED)


def hybrid_ranked(config):
    answer([*HYBRID, ("joiner", "ranker")], "ranker", ["embedder", "bm25", "ranker"], MIXED)
