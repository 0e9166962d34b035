"""Applications with no framework, whose functions an SDK's decorators trace."""

from uuid import uuid4

from tests.otlp.apps import help_centre as centre

FOUND = [
    {"id": name, "page_content": centre.PASSAGES[name], "metadata": {"source": centre.source(name)}}
    for name in ("hours", "sunday")
]


def mlflow_trace(config):
    import mlflow
    from mlflow.entities import Document

    @mlflow.trace(span_type="RETRIEVER")
    def search(text, k=2):
        return [Document(**one) for one in FOUND]

    @mlflow.trace(span_type="LLM")
    def write(prompt):
        return centre.ANSWER

    @mlflow.trace
    def respond(question):
        who = {"user.id": centre.USER, "session.id": centre.SESSION}
        mlflow.get_current_active_span().set_attributes(who)
        mlflow.update_current_trace(tags={"tenant": "acme"})
        return write(str(search(question)))

    respond(centre.QUESTION)


def langfuse_observe(config):
    from langfuse import get_client, observe, propagate_attributes

    @observe(as_type="retriever")
    def search(text, k=2):
        return FOUND

    @observe(as_type="generation")
    def write(prompt):
        get_client().update_current_generation(model="writer-1")
        return centre.ANSWER

    @observe
    def respond(question):
        who = {"user_id": centre.USER, "session_id": centre.SESSION}
        with propagate_attributes(**who, metadata={"tenant": "acme"}):
            return write(str(search(question)))

    respond(centre.QUESTION)


def chroma_alone(config):
    import chromadb

    client = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
    collection = client.create_collection(uuid4().hex, embedding_function=None)
    names, texts = list(centre.PASSAGES), list(centre.PASSAGES.values())
    sources = [{"source": centre.source(name)} for name in names]
    collection.add(names, list(map(centre.vector, texts)), sources, texts)
    collection.query(query_embeddings=[centre.vector(centre.QUESTION)], n_results=2)
