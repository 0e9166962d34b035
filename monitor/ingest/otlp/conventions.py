"""Where each tracing convention keeps the parts of a request. The same code reads them all."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from monitor.store.traffic.spans import SpanRole

Keys = tuple[str, ...]
"""Attributes. The first that can be read counts."""


@dataclass(frozen=True, eq=False)
class Convention:
    marks: Keys
    """A span with one of these follows the convention."""
    kind: Keys = ()
    """What the span does. Where not given, its mark says so."""
    kinds: Mapping[str, SpanRole] = field(default_factory=dict)
    """By a pattern for the whole kind, in any case."""
    names: Mapping[str, SpanRole] = field(default_factory=dict)
    """For other kinds, by a pattern for the span's whole name."""
    having: Mapping[str, SpanRole] = field(default_factory=dict)
    """For the rest, by an attribute."""
    query: Keys = ()
    input: Keys = ()
    """A text, a call's arguments or a chat's messages."""
    output: Keys = ()
    """Results or a model's reply, in whatever shape the traced function gave them."""
    retrieved: Keys = ()
    reranked: Keys = ()
    """Each holds a list, or starts `KEY.{rank}.document.{part}`."""
    empty_if: Keys = ()
    """With one of these, a retriever that records no results found none."""
    several_if: Keys = ()
    """Where one of these is over 1, the results are those of several questions."""
    cut_if: Keys = ()
    """Where one of these is over 1, a lone result may be only the first of several."""
    model: Keys = ()
    embedded: str = ""
    prompt: str = ""
    reply: str = ""
    """How flattened texts and messages start, with `{}` for their number."""
    prompt_variables: str = ""
    """How the attributes start that hold what was filled into a prompt's template."""
    metadata: Keys = ()
    """How the attributes start that hold one item of the user's metadata each."""
    quoted: bool = False
    """Whether a text may be written as JSON."""


_RETRIEVER, _RERANKER, _JOINER = SpanRole.RETRIEVER, SpanRole.RERANKER, SpanRole.JOINER
_EMBEDDING, _LLM, _CHECK, _AGENT = SpanRole.EMBEDDING, SpanRole.LLM, SpanRole.CHECK, SpanRole.AGENT

_LLAMAINDEX = {
    r"\w*Rerank\w*\.(task|_?a?postprocess_nodes)": _RERANKER,
    r"\w*Agent(Workflow)?\.(run|workflow)": _AGENT,
}
# A function that nobody marked. It counts only if it returns passages.
_UNMARKED = {r".*retriev.*": SpanRole.FALLBACK}
_GENAI_KINDS = {
    "retrieval|retriever|vector_db_retrieve": _RETRIEVER,
    "rerank(er)?": _RERANKER,
    "embeddings?": _EMBEDDING,
    "chat|(text_)?completion|generate_content": _LLM,
}
# OpenInference, MLflow and Langfuse use nearly the same words.
_KINDS = {
    "retriever": _RETRIEVER,
    "reranker": _RERANKER,
    "embedding": _EMBEDDING,
    "llm|chat_model|generation": _LLM,
    "guardrail|evaluator": _CHECK,
    "agent": _AGENT,
}
_GENAI_MODEL = ("gen_ai.response.model", "gen_ai.request.model")
_ASSOCIATION = "traceloop.association.properties."

OPENINFERENCE = Convention(
    marks=("openinference.span.kind",),
    kinds=_KINDS,
    names=_LLAMAINDEX | {r"\w*DocumentJoiner\.run(_async)?": _JOINER},
    query=("reranker.query", "gen_ai.retrieval.query.text"),
    input=("input.value",),
    output=("gen_ai.output.messages", "output.value"),
    retrieved=("retrieval.documents", "gen_ai.retrieval.documents"),
    reranked=("reranker.output_documents",),
    empty_if=("openinference.span.kind",),
    model=("llm.model_name", "embedding.model_name", *_GENAI_MODEL),
    embedded="embedding.embeddings.{}.embedding.text",
    prompt="llm.input_messages.{}.message.",
    reply="llm.output_messages.{}.message.",
)

CONVENTIONS = (
    OPENINFERENCE,
    # MLflow
    Convention(
        marks=("mlflow.spanType",),
        kinds=_KINDS,
        names=_LLAMAINDEX | _UNMARKED,
        input=("mlflow.spanInputs",),
        output=("mlflow.spanOutputs",),
        model=("mlflow.llm.model", "model_name", "model"),
        metadata=("mlflow.traceTag.",),
        quoted=True,
    ),
    # Langfuse
    Convention(
        marks=("langfuse.observation.type",),
        kinds=_KINDS,
        names=_UNMARKED | {r"rerank\w*|\w*ranker": _RERANKER, r"\w*joiner": _JOINER},
        input=("langfuse.observation.input",),
        output=("langfuse.observation.output",),
        model=("langfuse.observation.model.name",),
        metadata=("langfuse.trace.metadata.", "langfuse.observation.metadata."),
        quoted=True,
    ),
    # Haystack's own tracer
    Convention(
        marks=("haystack.component.type", "haystack.pipeline.input_data"),
        kind=("haystack.component.type",),
        kinds={
            r"\w*Retriever": _RETRIEVER,
            r"\w*DocumentJoiner": _JOINER,
            r"\w*Ranker": _RERANKER,
            r"\w*TextEmbedder": _EMBEDDING,
            r"\w*Generator": _LLM,
            "Agent": _AGENT,
        },
        input=("haystack.component.input", "haystack.pipeline.input_data"),
        output=("haystack.component.output",),
    ),
    # OpenLLMetry. It calls every chain an agent.
    Convention(
        marks=("traceloop.span.kind", "llm.request.type"),
        kind=("gen_ai.operation.name", "llm.request.type", "traceloop.span.kind"),
        kinds=_GENAI_KINDS | {"agent": _AGENT},
        names={r"(\w*Retriever|retrieve(?=\.))\.(task|workflow)": _RETRIEVER}
        | _LLAMAINDEX
        | _UNMARKED,
        having={
            "gen_ai.output.messages": _LLM,
            "gen_ai.completion.0.content": _LLM,
            "gen_ai.completion.content": _LLM,
        },
        input=("traceloop.entity.input", "gen_ai.input.messages"),
        output=("gen_ai.output.messages", "traceloop.entity.output"),
        model=_GENAI_MODEL,
        embedded="gen_ai.prompt.{}.content",
        prompt="gen_ai.prompt.{}.",
        reply="gen_ai.completion.{}.",
        metadata=(_ASSOCIATION,),
        quoted=True,
    ),
    # OpenTelemetry GenAI
    Convention(
        marks=("gen_ai.operation.name",),
        kinds=_GENAI_KINDS | {"invoke_agent": _AGENT},
        query=("gen_ai.retrieval.query.text",),
        input=("gen_ai.input.messages", "input.value"),
        output=("gen_ai.output.messages", "output.value"),
        retrieved=("gen_ai.retrieval.documents", "retrieval.documents"),
        model=_GENAI_MODEL,
        reply="gen_ai.completion.{}.",
        prompt_variables="gen_ai.prompt.variable",
        metadata=(_ASSOCIATION,),
    ),
    # OpenLLMetry's vector stores, whose results are the span's events.
    Convention(
        marks=("db.system",),
        names={
            r"(chroma|pinecone)\.query|milvus\.(hybrid_)?search": _RETRIEVER,
            r"qdrant\.(search|query|query_points)": _RETRIEVER,
        },
        empty_if=("db.chroma.query.n_results", "pinecone.query.top_k"),
        several_if=("db.chroma.query.embeddings_count", "db.chroma.query.texts_count"),
        # Older releases record only Chroma's first result.
        cut_if=("db.chroma.query.n_results",),
        metadata=(_ASSOCIATION,),
    ),
)
PLAIN = Convention(marks=(), input=("input.value",))
"""For spans of no convention, such as a web server's. They can still give tags and ids."""

TAG = "ragmon.tags."
IDENTITIES = {
    "user.id": "user_id",
    "enduser.id": "user_id",
    "langfuse.user.id": "user_id",
    "session.id": "session_id",
    "langfuse.session.id": "session_id",
    "gen_ai.conversation.id": "session_id",
}
SESSION_TAGS = ("thread_id", "conversation_id")
"""What LangChain calls a session in its metadata."""
NOT_TAGS = (
    *("ls_", "lc_", "langgraph_", "checkpoint_", "langfuse_", "is_langchain_root", "haystack."),
    *("ragmon.", "request_id", "_"),
)
"""How the metadata starts that frameworks add for their own use."""
STEPS = (
    r"tool|prompt|parser|execute_tool|\w+\._\w+"
    r"|.*(Parser|Splitter|Template|Passthrough|Builder|Refine|Summarize).*"
)
"""The kinds and names of spans whose input is never what the user typed."""
