"""LangChain applications. Each takes the config that its instrumentor needs."""

from uuid import uuid4

import chromadb
from langchain.agents import create_agent
from langchain_chroma import Chroma
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import create_retriever_tool
from langchain_core.vectorstores import InMemoryVectorStore

from tests.otlp.apps import help_centre as centre

DOCUMENTS = [
    Document(text, id=name, metadata={"source": centre.source(name)})
    for name, text in centre.PASSAGES.items()
]
PROMPT = ChatPromptTemplate([("system", "Answer from {context}"), ("human", "{input}")])


class Embedder(Embeddings):
    def embed_query(self, text):
        return centre.vector(text)

    def embed_documents(self, texts):
        return list(map(centre.vector, texts))


class Model(FakeMessagesListChatModel):
    model: str = "writer-1"

    def bind_tools(self, tools, **options):
        return self


def saying(text):
    return Model(responses=[AIMessage(text)])


def retriever(documents=DOCUMENTS):
    store = InMemoryVectorStore.from_documents(documents, Embedder())
    return store.as_retriever(search_kwargs={"k": 2})


def answer_from(found, config):
    steps = {"context": found, "input": RunnablePassthrough()} | PROMPT | saying(centre.ANSWER)
    (steps | StrOutputParser()).invoke(centre.QUESTION, config)


def chain(config):
    answer_from(retriever(), config)


def nothing_found(config):
    answer_from(retriever([]), config)


def without_ids(config):
    class Fixed(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            return [one.model_copy(update={"id": None}) for one in DOCUMENTS[:2]]

    answer_from(Fixed(), config)


def on_chroma(config):
    client = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
    store = Chroma.from_documents(DOCUMENTS, Embedder(), collection_name=uuid4().hex, client=client)
    answer_from(store.as_retriever(search_kwargs={"k": 2}), config)


def on_bedrock(config):
    from langchain_aws import AmazonKnowledgeBasesRetriever

    from tests.otlp.apps.with_bedrock import KNOWLEDGE_BASE, knowledge_base

    with knowledge_base() as client:
        found = AmazonKnowledgeBasesRetriever(knowledge_base_id=KNOWLEDGE_BASE, client=client)
        answer_from(found, config)


def chat(config):
    rewrite = ChatPromptTemplate([MessagesPlaceholder("chat_history"), ("human", "{input}")])
    search = rewrite | saying(centre.REWRITTEN) | StrOutputParser() | retriever()
    steps = RunnablePassthrough.assign(context=search) | PROMPT | saying(centre.ANSWER)
    history = [HumanMessage(centre.QUESTION), AIMessage("At nine.")]
    metadata = {"session_id": centre.SESSION}
    (steps | StrOutputParser()).invoke(
        {"input": centre.FOLLOW_UP, "chat_history": history}, config | {"metadata": metadata}
    )


def agent(config):
    calls = [
        AIMessage(centre.SCRATCH, tool_calls=[{"name": "search", "args": {"query": q}, "id": q}])
        for q in centre.SEARCHES
    ]
    model = Model(responses=[*calls, AIMessage(centre.ANSWER)])
    tool = create_retriever_tool(retriever(), "search", "Searches the help centre.")
    earlier = [("user", "Hello"), ("assistant", "Hello!")]
    create_agent(model, [tool]).invoke(
        {"messages": [*earlier, ("user", centre.ERRAND)]},
        config | {"configurable": {"thread_id": centre.SESSION}},
    )
