"""Simulated weeks of real questions, put to an index that lacks whole subjects."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, timedelta
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.cluster import AgglomerativeClustering

from benchmarks.collection import Collection
from benchmarks.drift_indexes import Bm25
from tests.support.review import WEEK

LEFT_OUT, RESULTS, ARTICLES, DISTINCT = 5, 5, 48, 40
RATED = 0.1
DOWN_AFTER_HIT, DOWN_AFTER_MISS = 0.12, 0.75


@dataclass(frozen=True)
class SimulatedWeek:
    records: list[dict]
    subjects: dict[str, int]
    """By request id."""
    left_out: set[int]
    misses: set[str]

    def found(self, examples: Iterable[Sequence[str]]) -> int:
        """How many left-out subjects are the commonest among the examples of one of ten groups."""
        counted = [Counter(self.subjects[one] for one in group) for group in examples][:10]
        return len(self.left_out & {count.most_common(1)[0][0] for count in counted})


class Subjects:
    """A collection's subjects are its FAQ's, or else its articles."""

    def __init__(self, folder: Path, *, distinct: bool = False) -> None:
        self.name = folder.name + (", distinct subjects" if distinct else "")
        passages, questions = (_lines(folder / f"{name}.jsonl") for name in ("corpus", "queries"))
        self._texts = [passage["text"] for passage in passages]
        self._questions = [question["text"] for question in questions]
        vectors = np.load(folder / "vectors.npz")
        self._corpus, self._asked = _unit(vectors["corpus"]), _unit(vectors["queries"])
        place, qrels = {p["_id"]: n for n, p in enumerate(passages)}, Collection(folder).qrels
        self._relevant = [[place[doc] for doc in qrels[one["_id"]]] for one in questions]
        if "subject" in passages[0]:
            self._of_passage = np.unique([p["subject"] for p in passages], return_inverse=True)[1]
        else:
            # The files name no articles, but keep their order: these are runs of like sentences.
            chain = sparse.eye_array(len(passages), k=1)
            runs = AgglomerativeClustering(ARTICLES, connectivity=chain)
            self._of_passage = runs.fit_predict(self._corpus)
        self._of_question = self._of_passage[[docs[0] for docs in self._relevant]]
        self._subjects = self._most_distinct() if distinct else np.unique(self._of_question)

    def week(
        self,
        seed: int,
        requests: int = 5_000,
        left_out: int = LEFT_OUT,
        logged: Sequence[str] = ("scores", "texts", "thumbs"),
        retriever: str = "dense",
    ) -> SimulatedWeek:
        """No question is asked twice."""
        random = np.random.default_rng(seed)
        gone = random.choice(self._subjects, left_out, replace=False)
        kept = np.flatnonzero(np.isin(self._of_passage, np.setdiff1d(self._subjects, gone)))
        asked = random.permutation(np.flatnonzero(np.isin(self._of_question, self._subjects)))
        asked = asked[:requests].tolist()
        records, misses = [], set()
        for n, (question, best, scores) in enumerate(
            zip(asked, *self._search(asked, kept, retriever), strict=True)
        ):
            found, scores = kept[best[best >= 0]].tolist(), scores[best >= 0]
            hit = bool(set(found) & set(self._relevant[question]))
            rated, down = random.random(2) < (RATED, DOWN_AFTER_HIT if hit else DOWN_AFTER_MISS)
            record = {
                "request_id": f"q{question}",
                "timestamp": WEEK.start(UTC) + timedelta(days=7) * n / len(asked),
                "query": self._questions[question],
                "retrieved_doc_ids": [f"p{passage}" for passage in found],
            }
            if "scores" in logged:
                record["retrieval_scores"] = scores.astype(float).round(4).tolist()
            if "texts" in logged:
                record["retrieved_texts"] = [self._texts[passage] for passage in found]
            if "thumbs" in logged and rated:
                record["feedback"] = "down" if down else "up"
            records.append(record)
            if not hit:
                misses.add(record["request_id"])
        subjects = {f"q{question}": int(self._of_question[question]) for question in asked}
        return SimulatedWeek(records, subjects, set(gone.tolist()), misses)

    def _search(
        self, asked: list[int], kept: np.ndarray, retriever: str
    ) -> tuple[np.ndarray, np.ndarray]:
        if retriever == "bm25":
            run = Bm25([self._texts[n] for n in kept]).search([self._questions[n] for n in asked])
            return run.passages[:, :RESULTS], run.scores[:, :RESULTS]
        scores = self._asked[asked] @ self._corpus[kept].T
        best = np.argpartition(-scores, range(RESULTS), axis=1)[:, :RESULTS]
        return best, np.take_along_axis(scores, best, axis=1)

    def _most_distinct(self) -> np.ndarray:
        """Drops one of the two most alike subjects, again and again."""
        left = np.unique(self._of_question).tolist()
        centres = _unit(np.array([self._asked[self._of_question == s].mean(axis=0) for s in left]))
        alike = centres @ centres.T - np.eye(len(left))
        while len(left) > DISTINCT:
            left.pop(int(alike[np.ix_(left, left)].max(axis=1).argmax()))
        return np.array(left)


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _lines(path: Path) -> list[dict]:
    return list(map(json.loads, path.read_text("utf-8").splitlines()))
