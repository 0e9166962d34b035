"""Dense and BM25 retrieval over a public collection, healthy and with faults.

Every ranking is computed from the index as it then stands. Dense retrieval needs the collection's
`vectors.npz`, which holds `corpus` and `queries` in file order.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans2

from benchmarks.collection import Collection

RESULTS, TOPICS, DOCUMENTS = 5, 20, 48
# Enough candidates that five are left after any fault that only removes some.
_CANDIDATES = 60
_BOTH = (
    "lost10",
    "lost20",
    "lost_documents",
    "template",
    "skipped",
    "near_copies",
    "offset",
    "hub",
)
FAULTS = {
    "dense": (*_BOTH, "dims64", "noisy_vectors", "mixed_models", "unnormalised"),
    "bm25": (*_BOTH, "cut_query", "no_idf"),
}


@dataclass(frozen=True)
class Run:
    """A row a question. Passage `n + k * len(corpus)` is the k-th near copy of passage n."""

    passages: np.ndarray
    scores: np.ndarray

    def without(self, gone: np.ndarray) -> "Run":
        order = np.argsort(gone, axis=1, kind="stable")
        left = ~np.take_along_axis(gone, order, axis=1)
        return Run(
            np.where(left, np.take_along_axis(self.passages, order, axis=1), -1),
            np.take_along_axis(self.scores, order, axis=1),
        )


class Bm25:
    def __init__(self, texts: Sequence[str], *, idf: bool = True) -> None:
        self._columns: dict[str, int] = {}
        for text in texts:
            for word in _words(text):
                self._columns.setdefault(word, len(self._columns))
        counts = self._count(texts).tocoo()
        length = counts.sum(axis=1)
        holding = np.bincount(counts.col)
        rarity = np.log1p((len(texts) - holding + 0.5) / (holding + 0.5))
        damping = 1.2 * (0.25 + 0.75 * length / length.mean())
        counts.data = 2.2 * counts.data / (counts.data + damping[counts.row])
        counts.data *= rarity[counts.col] if idf else rarity.mean() / 2
        self._weights = counts.T.tocsr().astype(np.float32)

    def search(self, queries: Sequence[str]) -> Run:
        asked = self._count(queries).sign()
        return _best(lambda rows: (asked[rows] @ self._weights).toarray(), len(queries))

    def _count(self, texts: Sequence[str]) -> sparse.csr_array:
        cells = Counter(
            (row, self._columns[word])
            for row, text in enumerate(texts)
            for word in _words(text)
            if word in self._columns
        )
        shape = (len(texts), len(self._columns))
        return sparse.csr_array((list(cells.values()), np.array(list(cells)).T), shape, np.float32)


class Index:
    """Runs that take long are kept in `cache`, if it is given."""

    def __init__(self, folder: Path, retriever: str, cache: Path | None = None) -> None:
        self.folder, self.retriever, self._cache = folder, retriever, cache
        self.name = f"{folder.name}, {retriever}"
        collection = Collection(folder)
        self.texts = list(collection.passages.values())
        with (folder / "queries.jsonl").open(encoding="utf-8") as lines:
            questions = [json.loads(line) for line in lines]
        self.questions = [question["text"] for question in questions]
        place = {doc_id: number for number, doc_id in enumerate(collection.passages)}
        self._relevant = [
            {place[doc_id] for doc_id in collection.qrels.get(str(question["_id"]), ())}
            for question in questions
        ]
        # Passages come in their articles' order, so a run of them stands for a document.
        self.document = np.arange(len(self.texts)) * DOCUMENTS // len(self.texts)
        self._searched: dict[str, Run] = {}

    @cached_property
    def topics(self) -> np.ndarray:
        if not (self.folder / "vectors.npz").exists():
            return self.document[self._search("healthy").passages[:, 0]] % TOPICS
        return kmeans2(self._vectors["queries"], TOPICS, minit="points", seed=0)[1]

    def run(self, state: str, seed: int = 0) -> Run:
        """The first five results of every question. The seed decides which passages suffer."""
        random, size = np.random.default_rng([seed, 7]), len(self.texts)
        luck = random.permutation(size) / size
        run = self._search("healthy")
        if state == "lost_documents":
            run = run.without(random.permutation(DOCUMENTS)[self.document][run.passages] < 10)
        elif state.startswith("lost"):
            run = run.without(luck[run.passages] < int(state.removeprefix("lost")) / 100)
        elif state == "skipped":  # an approximate search that misses a third of the candidates
            run = run.without(random.random(run.passages.shape) < 1 / 3)
        elif state == "near_copies":  # three in ten passages have four
            run = _with_copies(run, luck < 0.3, random)
        elif state == "offset":  # paging that starts from the second result
            run = Run(run.passages[:, 1:], run.scores[:, 1:])
        elif state == "hub":  # one passage comes first in a third of the lists
            boosted = np.insert(run.passages[:, :-1], 0, luck.argmax(), axis=1)
            chosen = random.random((len(boosted), 1)) < 1 / 3
            run = Run(np.where(chosen, boosted, run.passages), run.scores)
        elif state == "rank_fusion":
            run = _fused(run, Index(self.folder, "bm25", self._cache)._search("healthy"))
        else:
            run = self._search(state)
        return Run(run.passages[:, :RESULTS], run.scores[:, :RESULTS])

    def text(self, passage: int) -> str:
        copy, original = divmod(passage, len(self.texts))
        return self.texts[original] + (f" ({copy})" if copy else "")

    def hit_rate(self, run: Run) -> float:
        found = (run.passages % len(self.texts)).tolist()
        return np.mean(
            [bool(right & set(one)) for right, one in zip(self._relevant, found, strict=True)]
        )

    @cached_property
    def _vectors(self) -> dict[str, np.ndarray]:
        stored = np.load(self.folder / "vectors.npz")
        return {name: _unit(stored[name].astype(np.float32)) for name in ("corpus", "queries")}

    def _search(self, state: str) -> Run:
        if state not in self._searched:
            name = f"{self.folder.name}-{self.retriever}-{state}.npz"
            if self._cache and (self._cache / name).exists():
                run = Run(**np.load(self._cache / name))
            else:
                run = self._dense(state) if self.retriever == "dense" else self._lexical(state)
                if self._cache:
                    np.savez(self._cache / name, **vars(run))
            self._searched[state] = run
        return self._searched[state]

    def _dense(self, state: str) -> Run:
        corpus, queries = self._vectors["corpus"], self._vectors["queries"]
        random = np.random.default_rng(0)
        if state == "dims64":
            corpus, queries = _unit(corpus[:, :64]), _unit(queries[:, :64])
        elif state == "template":
            queries = _unit(queries + 1.5 * _unit(queries[random.integers(1_000, size=8)].sum(0)))
        elif state == "noisy_vectors":
            queries = _unit(queries + 1.5 * _unit(random.standard_normal(queries.shape, "f")))
        elif state == "mixed_models":  # a quarter of the passages are embedded by another model
            other = corpus[:, random.permutation(corpus.shape[1])]
            corpus = np.where(random.random((len(corpus), 1)) < 0.25, other, corpus)
        elif state == "unnormalised":
            corpus = corpus * random.lognormal(0, 0.25, (len(corpus), 1)).astype(np.float32)
        return _best(lambda rows: queries[rows] @ corpus.T, len(queries))

    def _lexical(self, state: str) -> Run:
        queries = self.questions
        if state == "template":
            wrapper = "Answer the following question using only the information given in context:"
            queries = [f"{wrapper} {' '.join(self.questions[:3])} {one}" for one in queries]
        elif state == "cut_query":
            queries = [" ".join(one.split()[:5]) for one in queries]
        return Bm25(self.texts, idf=state != "no_idf").search(queries)


def _best(score: Callable[[slice], np.ndarray], questions: int) -> Run:
    passages, scores = [], []
    for start in range(0, questions, 1_000):
        block = -score(slice(start, min(start + 1_000, questions)))
        best = np.argpartition(block, _CANDIDATES, axis=1)[:, :_CANDIDATES]
        order = np.argsort(np.take_along_axis(block, best, axis=1), axis=1, kind="stable")
        passages.append(np.take_along_axis(best, order, axis=1))
        scores.append(-np.take_along_axis(block, passages[-1], axis=1))
    return Run(np.vstack(passages), np.vstack(scores))


def _with_copies(run: Run, copied: np.ndarray, random: np.random.Generator) -> Run:
    top, scores = run.passages[:, :RESULTS], run.scores[:, :RESULTS]
    passages = np.hstack([top + copy * len(copied) for copy in range(5)])
    near = [scores * random.normal(1, 0.005, scores.shape) for _ in range(4)]
    scores = np.hstack([scores, *(np.where(copied[top], one, -1) for one in near)])
    order = np.argsort(-scores, axis=1, kind="stable")
    return Run(*(np.take_along_axis(one, order, axis=1) for one in (passages, scores)))


def _fused(*runs: Run) -> Run:
    """Reciprocal rank fusion of each run's first twenty."""
    passages = np.hstack([run.passages[:, :20] for run in runs])
    same = passages[:, :, None] == passages[:, None, :]
    scores = same @ np.tile(1 / np.arange(61, 81), len(runs)) * ~np.tril(same, -1).any(axis=2)
    order = np.argsort(-scores, axis=1, kind="stable")
    return Run(*(np.take_along_axis(one, order, axis=1) for one in (passages, scores)))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
