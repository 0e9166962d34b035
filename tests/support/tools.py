"""Two passages as each tool gives them: from the real library, or as its service documents."""

import json
import os

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

PASSAGES = [("a", 0.75, "We open at nine.", "hours.md"), ("b", 0.5, "It's free, too.", "fees.md")]


def langchain():
    from langchain_core.documents import Document

    return [
        (Document(text, id=doc, metadata={"source": source}), score)
        for doc, score, text, source in PASSAGES
    ]


def llamaindex():
    from llama_index.core import schema

    parent = {schema.NodeRelationship.SOURCE: schema.RelatedNodeInfo(node_id="parent")}
    return [
        schema.NodeWithScore(
            node=schema.TextNode(
                id_=doc, text=text, metadata={"file_name": source}, relationships=parent
            ),
            score=score,
        )
        for doc, score, text, source in PASSAGES
    ]


def haystack():
    from haystack import Document

    return [
        Document(id=doc, content=text, score=score, meta={"file_path": source, "split_id": 0})
        for doc, score, text, source in PASSAGES
    ]


def chroma():
    ids, scores, texts, sources = map(list, zip(*PASSAGES, strict=True))
    about = [{"source": source} for source in sources]
    columns = {"ids": ids, "distances": scores, "documents": texts, "metadatas": about}
    return {name: [column] for name, column in columns.items()} | {"embeddings": None}


def azure():
    return [
        {"@search.score": 0.03, "@search.rerankerScore": score}
        | {"chunk_id": doc, "parent_id": "p", "chunk": text, "title": source}
        for doc, score, text, source in PASSAGES
    ]


def bedrock():
    return [
        {
            "content": {"text": text, "type": "TEXT"},
            "location": {"s3Location": {"uri": source}, "type": "S3"},
            "metadata": {"x-amz-bedrock-kb-chunk-id": doc},
            "score": score,
        }
        for doc, score, text, source in PASSAGES
    ]


def bedrock_by_langchain():
    return [
        {
            "id": None,
            "page_content": one["content"]["text"],
            "metadata": {"source_metadata": one["metadata"]}
            | {name: one[name] for name in ("location", "score")},
        }
        for one in bedrock()
    ]


def _serialised():
    from langchain_core.load import dumpd

    return [[dumpd(document), score] for document, score in langchain()]


AS_JSON = {
    "langchain": lambda: [[document.model_dump(), score] for document, score in langchain()],
    "langchain serialised": _serialised,
    "llamaindex": lambda: [json.loads(node.model_dump_json()) for node in llamaindex()],
    "haystack": lambda: [document.to_dict() for document in haystack()],
    "haystack unflattened": lambda: [one.to_dict(flatten=False) for one in haystack()],
    "azure": azure,
    "bedrock": bedrock,
    "bedrock by langchain": bedrock_by_langchain,
}
"""Lists of results."""
REPLIES = {
    "chroma": chroma,
    "azure reply": lambda: {"@odata.context": "https://search.test", "value": azure()},
    "bedrock reply": lambda: {"ResponseMetadata": {}, "retrievalResults": bedrock()},
    "bedrock citations": lambda: {
        "output": {"text": "At nine."},
        "citations": [{"retrievedReferences": part} for part in (bedrock()[:1], [], bedrock())],
    },
    "langchain chain": lambda: {"result": "At nine.", "source_documents": bedrock_by_langchain()},
    "llamaindex response": lambda: {
        "response": "At nine.",
        "source_nodes": AS_JSON["llamaindex"](),
    },
    "haystack pipeline": lambda: {"retriever": {"documents": AS_JSON["haystack"]()}},
}
PRINTED = {
    "langchain printed": lambda: str(langchain()),
    "llamaindex printed": lambda: str(llamaindex()),
    "bedrock printed": lambda: str(bedrock()),
}
"""As pandas saves them in a cell."""
OBJECTS = {"langchain objects": langchain, "nodes": llamaindex, "haystack objects": haystack}
