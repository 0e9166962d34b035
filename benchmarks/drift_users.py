"""Simulated users who ask a collection's real questions, each at most once."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from benchmarks.drift_indexes import TOPICS, Index
from benchmarks.traffic import MONDAY, WANDER_PHI, WANDER_SIGMA

PER_DAY, POPULAR = 500, 200
HARMLESS = ("growth", "new_ids", "daily_new_ids", "topic_surge", "rank_fusion")


@dataclass(frozen=True)
class Log:
    """A row a request. A passage gets another id whenever its `edition` changes."""

    number: np.ndarray
    question: np.ndarray
    passages: np.ndarray
    editions: np.ndarray
    scores: np.ndarray


class Users:
    """The topics' weights wander daily. A share of `repeats` come from 200 popular questions."""

    def __init__(self, index: Index, seed: int, repeats: float, history: int) -> None:
        self.index, self.seed, self.repeats, self.history = index, seed, repeats, history

    def before(self, change: str = "healthy") -> Log:
        return self._log(np.arange(self.history), "lost10" if change == "growth" else "healthy")

    def after(self, change: str, requests: int) -> Log:
        numbers = self.history + np.arange(requests)
        state = "healthy" if change in HARMLESS[:4] else change
        log = self._log(numbers, state, surge=change == "topic_surge")
        if change == "new_ids":
            log.editions[:] = 1
        elif change == "daily_new_ids":
            random = np.random.default_rng([self.seed, 3])
            days = (numbers - self.history) // PER_DAY
            renewed = random.random((days[-1] + 1, len(self.index.texts))) < 0.02
            log.editions[:] = renewed.cumsum(axis=0)[days[:, None], log.passages]
        return log

    def records(self, log: Log, *, scores: bool, texts: bool) -> Iterator[dict]:
        index = self.index
        for number, question, passages, editions, scored in zip(
            *(column.tolist() for column in vars(log).values()), strict=True
        ):
            found = [passage for passage in passages if passage >= 0]
            record = {
                "request_id": str(number),
                "timestamp": (MONDAY + timedelta(days=number / PER_DAY)).isoformat(),
                "query": index.questions[question],
                "retrieved_doc_ids": [f"p{p}e{e}" for p, e in zip(found, editions, strict=False)],
            }
            if scores:
                record["retrieval_scores"] = scored[: len(found)]
            if texts:
                record["retrieved_texts"] = list(map(index.text, found))
            yield record

    def _log(self, numbers: np.ndarray, state: str, *, surge: bool = False) -> Log:
        asked = self._ask(numbers[-1] + 1, surge)[numbers]
        run = self.index.run(state, self.seed)
        passages = run.passages[asked]
        return Log(numbers, asked, passages, np.zeros_like(passages), run.scores[asked])

    def _ask(self, requests: int, surge: bool) -> np.ndarray:
        random, topics = np.random.default_rng(self.seed), self.index.topics
        popular = random.choice(len(topics), POPULAR, replace=False)
        surging, unasked = random.integers(TOPICS), np.ones(len(topics), bool)
        weights = random.normal(0, WANDER_SIGMA / np.sqrt(1 - WANDER_PHI**2), TOPICS)
        days = []
        for start in range(0, requests, PER_DAY):
            weights = WANDER_PHI * weights + random.normal(0, WANDER_SIGMA, TOPICS)
            boost = np.log(10) * (surge and 0 <= start - self.history < PER_DAY)
            # The Gumbel trick draws without replacement.
            draw = weights[topics] + boost * (topics == surging) + random.gumbel(size=len(topics))
            fresh = random.permutation(np.argsort(np.where(unasked, -draw, np.inf))[:PER_DAY])
            repeated = random.random(PER_DAY) < self.repeats
            unasked[fresh[~repeated]] = False
            days.append(np.where(repeated, random.choice(popular, PER_DAY), fresh))
        return np.concatenate(days)
