"""SQuAD's sentences joined into documents, which can be cut into chunks of any size.

Each question's answer is one sentence, so whether a chunk answers it is known for any cut. A
chunk's vector is the mean of its sentences', weighted by how much of each it holds.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from langchain_text_splitters import RecursiveCharacterTextSplitter

SENTENCES_A_DOCUMENT = 40


@dataclass(frozen=True)
class Chunk:
    text: str
    source: str
    sentences: frozenset[int]
    """Those that it holds at least half of."""
    vector: np.ndarray


class Documents:
    def __init__(self, folder: Path) -> None:
        corpus, queries = (
            [json.loads(line) for line in (folder / name).read_text("utf-8").splitlines()]
            for name in ("corpus.jsonl", "queries.jsonl")
        )
        self.sentences = [passage["text"] for passage in corpus]
        self.questions = [query["text"] for query in queries]
        place = {passage["_id"]: number for number, passage in enumerate(corpus)}
        rows = [line.split("\t") for line in (folder / "qrels.tsv").read_text().splitlines()[1:]]
        answer = {query: place[doc] for query, doc, _ in rows}
        self.answers = [answer[query["_id"]] for query in queries]
        vectors = np.load(folder / "vectors.npz")
        self.sentence_vectors, self.question_vectors = (
            _unit(vectors[n]) for n in ("corpus", "queries")
        )

    def source_of(self, sentence: int) -> str:
        return f"wiki/part-{sentence // SENTENCES_A_DOCUMENT:03}.txt"

    def chunks(self, size: int, overlap: float = 0, by_sentence: bool = False) -> list[Chunk]:
        """Of up to `size` characters, cut by LangChain's splitter between words or sentences."""
        splitter = RecursiveCharacterTextSplitter(
            chunk_size=size, chunk_overlap=int(size * overlap), add_start_index=True
        )
        chunks = []
        for first in range(0, len(self.sentences), SENTENCES_A_DOCUMENT):
            sentences = self.sentences[first : first + SENTENCES_A_DOCUMENT]
            lengths = np.array([len(sentence) for sentence in sentences])
            starts = np.cumsum(lengths + 1) - lengths - 1
            for cut in splitter.create_documents([("\n" if by_sentence else " ").join(sentences)]):
                start = cut.metadata["start_index"]
                ends = np.minimum(starts + lengths, start + len(cut.page_content))
                held = np.maximum(ends - np.maximum(starts, start), 0) / lengths
                own = frozenset((first + np.flatnonzero(held >= 0.5)).tolist())
                vector = _unit(held @ self.sentence_vectors[first : first + len(sentences)])
                chunks.append(Chunk(cut.page_content, self.source_of(first), own, vector))
        return chunks


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
