"""A small real retriever: cosine over TF-IDF vectors reduced by SVD, then a keyword reranker."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from monitor.passages.passage import Passage

DIMENSIONS = 48
MODEL = f"lsa-{DIMENSIONS}"
RESULTS = 10
_STEM_LENGTH = 5
_TITLE_BONUS = 0.1
_STOP_WORDS = set(
    re.findall(
        r"\w+",
        "a an and are as at be by can do does for from have how i if in is it me my not of on or "
        "our s so that the their then there they this to under we what when where why with you "
        "your",
    )
)


@dataclass(frozen=True)
class SearchResults:
    articles: list[Passage]
    scores: list[float]
    reranked: list[Passage]


class Retriever:
    """Searches every article but those of the `lost` sections."""

    def __init__(self, articles: Sequence[Passage], lost: Collection[str] = ()) -> None:
        texts = [f"{article.title} {article.title} {article.text}" for article in articles]
        stems = sorted({stem for text in texts for stem in _stems(text)})
        self._columns = {stem: column for column, stem in enumerate(stems)}
        counts = np.array([self._count(text) for text in texts])
        rarity = np.log(len(texts) / np.count_nonzero(counts, axis=0))
        directions = np.linalg.svd(_unit(counts * rarity), full_matrices=False).Vh[:DIMENSIONS]
        self._projection = (directions * rarity).T
        kept = [article.id.split("/")[0] not in lost for article in articles]
        self.articles = [article for article, keep in zip(articles, kept, strict=True) if keep]
        self._vectors = _unit(counts[kept] @ self._projection)
        self._titles = [set(_stems(article.title or "")) for article in self.articles]
        self.search = cache(self._search)

    def _search(self, query: str) -> SearchResults:
        counts = self._count(query)
        if not counts.any():
            return SearchResults([], [], [])
        scores = self._vectors @ _unit(counts @ self._projection)
        best = np.argsort(-scores, kind="stable")[:RESULTS]
        found = {row: round(float(scores[row]), 4) for row in best}
        asked = set(_stems(query))
        reranked = sorted(
            found, key=lambda one: -found[one] - _TITLE_BONUS * len(asked & self._titles[one])
        )
        articles = [[self.articles[row] for row in rows] for rows in (found, reranked)]
        return SearchResults(articles[0], list(found.values()), articles[1])

    def _count(self, text: str) -> NDArray[np.float64]:
        known = [self._columns[stem] for stem in _stems(text) if stem in self._columns]
        return np.log1p(np.bincount(np.array(known, np.intp), minlength=len(self._columns)))


def _stems(text: str) -> list[str]:
    words = re.findall(r"\w+", text.lower())
    return [word.removesuffix("s")[:_STEM_LENGTH] for word in words if word not in _STOP_WORDS]


def _unit(vectors: NDArray[np.float64]) -> NDArray[np.float64]:
    unit: NDArray[np.float64] = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return unit
