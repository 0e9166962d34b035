"""Simulated users, who put their questions to the real retriever."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import accumulate
from math import cos, pi
from random import Random
from typing import Any

from monitor.demo.corpus import load_corpus
from monitor.demo.retriever import MODEL, Retriever

PIPELINE = "help-centre"
LOST_SECTIONS = ("billing", "payments", "sign-in")
"""What the failed re-index leaves out."""
NEW_SUBJECT = "whatsapp"

Record = dict[str, Any]

_BUSIEST_HOUR = 13
_WEEKEND_SHARE = 0.6
_REWORDED_SHARE = 0.6
_RATED_SHARE = 0.15
_NEW_SUBJECT_INTEREST = 2.5
_RERANKING_MS = 120
_LEAST_SCORE = 0.4
_OPENINGS = ("", "Hi, ", "Hello. ", "Quick question: ", "Sorry, ", "Urgent: ")
_CLOSINGS = ("", " Thanks!", " Please help.", " Any ideas?")


class Traffic:
    def __init__(self, seed: int | None = 0) -> None:
        self.corpus = load_corpus()
        self.retriever = Retriever(self.corpus.articles)
        self.answers: dict[str, list[str]] = {}
        """The right articles for each question as it was worded, for the simulated reviewers."""
        self._random = Random(seed)
        self._questions = list(self.corpus.answers)
        self._popularity = self._weights(0)

    def announce_feature(self) -> None:
        """Users start to ask about something that nobody has written up."""
        self._popularity = self._weights(_NEW_SUBJECT_INTEREST)

    def _weights(self, new_interest: float) -> list[float]:
        """Cumulative. A subject's first question is its commonest, and each next one is rarer."""
        uncovered = {one: name for name, own in self.corpus.uncovered.items() for one in own}
        asked_before: Counter[str] = Counter()
        weights = []
        for question, answers in self.corpus.answers.items():
            subject = uncovered.get(question) or " ".join(answers)
            asked_before[subject] += 1
            weights.append(
                asked_before[subject] ** -0.5 * (new_interest if subject == NEW_SUBJECT else 1)
            )
        return list(accumulate(weights))

    def break_index(self) -> None:
        self.retriever = Retriever(self.corpus.articles, LOST_SECTIONS)

    def between(self, start: datetime, end: datetime, per_hour: float) -> Iterator[Record]:
        """`per_hour` is the rate at the busiest time. Nights and weekends are quieter."""
        at = start
        while (at := at + timedelta(hours=self._random.expovariate(per_hour))) < end:
            busy = 0.6 + 0.4 * cos((at.hour - _BUSIEST_HOUR) * pi / 12)
            if self._random.random() < busy * (_WEEKEND_SHARE if at.weekday() >= 5 else 1):
                yield self.request(at)

    def request(self, at: datetime) -> Record:
        random = self._random
        [question] = random.choices(self._questions, cum_weights=self._popularity)
        query = self._reworded(question) if random.random() < _REWORDED_SHARE else question
        self.answers[query] = self.corpus.answers[question]
        found = self.retriever.search(query)
        retrieval, generation = random.lognormvariate(3.6, 0.35), random.lognormvariate(6.7, 0.4)
        # An experiment: is the reranker worth its time?
        reranks = random.random() < 0.5
        final = found.reranked if reranks else found.articles
        retrieval += _RERANKING_MS * reranks
        sure = bool(final) and found.scores[0] >= _LEAST_SCORE
        record = {
            "request_id": f"req-{random.getrandbits(48):012x}",
            "timestamp": at.isoformat(),
            "pipeline": PIPELINE,
            "query": query,
            "answer": final[0].text if sure else "Sorry, I could not find an answer to that.",
            "retrieved_doc_ids": [article.id for article in found.articles],
            "retrieval_scores": found.scores,
            "reranked_doc_ids": [article.id for article in final] if reranks else None,
            "retrieval_latency_ms": round(retrieval, 1),
            "generation_latency_ms": round(generation, 1),
            "total_latency_ms": round(retrieval + generation + random.uniform(5, 20), 1),
            "embedding_model": MODEL,
            "llm_model": "extractive",
            "tags": {
                "plan": random.choice(("solo", "solo", "team", "team", "business")),
                "channel": random.choice(("web", "web", "mobile")),
                "variant": "reranker" if reranks else "no-reranker",
            },
            "answer_scores": {"correctness": float(sure and final[0].id in self.answers[query])},
        }
        if random.random() < _RATED_SHARE:
            helped = any(article.id in self.answers[query] for article in final[:2])
            record["feedback"] = "up" if random.random() < (0.92 if helped else 0.2) else "down"
        return record

    def _reworded(self, question: str) -> str:
        random = self._random
        opening, closing = random.choice(_OPENINGS), random.choice(_CLOSINGS)
        if random.random() < 0.15:
            slip = random.randrange(1, len(question))
            question = question[:slip] + question[slip + 1 :]
        if closing and not question.endswith("?"):
            question += "."
        worded = opening + question + closing
        return worded.lower() if random.random() < 0.3 else worded
