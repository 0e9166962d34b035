"""LlamaIndex applications."""

import asyncio
import json

from llama_index.core import VectorStoreIndex
from llama_index.core.agent.workflow import ReActAgent
from llama_index.core.chat_engine import CondensePlusContextChatEngine
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.llms import ChatMessage, CompletionResponse, CustomLLM, LLMMetadata
from llama_index.core.llms.callbacks import llm_completion_callback
from llama_index.core.postprocessor import LLMRerank
from llama_index.core.schema import TextNode
from llama_index.core.tools import RetrieverTool

from tests.otlp.apps import help_centre as centre


class Embedder(BaseEmbedding):
    def _get_text_embedding(self, text):
        return centre.vector(text)

    def _get_query_embedding(self, query):
        return centre.vector(query)

    async def _aget_query_embedding(self, query):
        return centre.vector(query)


class Model(CustomLLM):
    replies: list[str]
    model: str = "writer-1"

    @property
    def metadata(self):
        return LLMMetadata(model_name=self.model)

    @llm_completion_callback()
    def complete(self, prompt, formatted=False, **options):
        return CompletionResponse(text=self.replies.pop(0))

    @llm_completion_callback()
    def stream_complete(self, prompt, formatted=False, **options):
        text = self.replies.pop(0)
        yield CompletionResponse(text=text, delta=text)


def index():
    nodes = [
        TextNode(id_=name, text=text, metadata={"file_name": centre.source(name)})
        for name, text in centre.PASSAGES.items()
    ]
    for node in nodes:
        node.embedding = centre.vector(node.text)
    return VectorStoreIndex(nodes, embed_model=Embedder(model_name="embedder-1"))


def chain(config):
    index().as_query_engine(Model(replies=[centre.ANSWER])).query(centre.QUESTION)


def reranked(config):
    ranker = LLMRerank(llm=Model(replies=["Doc: 2, Relevance: 9\nDoc: 1, Relevance: 4"]))
    engine = index().as_query_engine(Model(replies=[centre.ANSWER]), node_postprocessors=[ranker])
    engine.query(centre.QUESTION)


def chat(config):
    model = Model(replies=[centre.REWRITTEN, centre.ANSWER])
    history = [ChatMessage(centre.QUESTION), ChatMessage("At nine.", role="assistant")]
    engine = CondensePlusContextChatEngine.from_defaults(index().as_retriever(), model, history)
    engine.chat(centre.FOLLOW_UP)


def agent(config):
    thoughts = [
        f"Thought: {centre.SCRATCH}\nAction: search\nAction Input: {json.dumps({'input': q})}"
        for q in centre.SEARCHES
    ]
    model = Model(replies=[*thoughts, f"Thought: I can answer.\nAnswer: {centre.ANSWER}"])
    tool = RetrieverTool.from_defaults(index().as_retriever(), name="search")

    async def run():
        await ReActAgent(tools=[tool], llm=model, streaming=False).run(centre.ERRAND)

    asyncio.run(run())
