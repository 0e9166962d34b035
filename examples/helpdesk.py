"""A LangChain help desk that needs no API key, and simulated users. See docs/walkthrough.md."""

import argparse
from random import Random

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import SimpleChatModel
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

# The made-up articles and questions of `ragmon demo`. The app uses nothing else of ragmon's.
from monitor.demo.corpus import load_corpus


class WordEmbeddings(Embeddings):
    """Stands in for a hosted embedding model: TF-IDF over parts of words, reduced by SVD."""

    def __init__(self, texts):
        self.words = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4))
        self.topics = TruncatedSVD(48, random_state=0).fit(self.words.fit_transform(texts))

    def embed_documents(self, texts):
        return (self.words.transform(texts) @ self.topics.components_.T).tolist()

    def embed_query(self, text):
        return self.embed_documents([text])[0]


class QuotingModel(SimpleChatModel):
    """Stands in for a hosted chat model: it answers with the first passage of its prompt."""

    _llm_type = "quoting"

    def _call(self, messages, stop=None, run_manager=None, **kwargs):
        return messages[0].content.splitlines()[1]


def build_chain(articles, left_out):
    documents = [
        Document(f"{each.title}. {each.text}", metadata={"source": each.id.split("/")[0] + ".md"})
        for each in articles
    ]
    store = InMemoryVectorStore(WordEmbeddings([each.page_content for each in documents]))
    store.add_documents([each for each in documents if each.metadata["source"] not in left_out])
    retriever = store.as_retriever(search_kwargs={"k": 5})
    prompt = ChatPromptTemplate(
        [("system", "Answer from these passages:\n{context}"), ("human", "{question}")]
    )
    context = retriever | (lambda found: "\n".join(each.page_content for each in found))
    return {"context": context, "question": RunnablePassthrough()} | prompt | QuotingModel()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=10, help="How many to ask.")
    parser.add_argument("--leave-out", nargs="+", default=[], help="Documents not to index.")
    options = parser.parse_args()
    corpus = load_corpus()
    chain = build_chain(corpus.articles, options.leave_out)
    # Seeded, so that a run of the same length asks the same questions.
    for question in Random(options.questions).choices(list(corpus.answers), k=options.questions):
        answer = chain.invoke(question)
    print(f"Answered {options.questions} questions. The last was: {question}\n{answer.content}")


if __name__ == "__main__":
    main()
