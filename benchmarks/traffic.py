"""Simulated production traffic over a collection.

Query popularity is lognormal. Each topic's log-weight wanders from day to day as an AR(1) process.
Some requests repeat a query verbatim; the rest are reworded, which makes their text unique and adds
noise to their scores.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from benchmarks.collection import Collection

MONDAY = datetime(2026, 1, 5, tzinfo=UTC)
DAY = 86_400
POPULARITY_SIGMA = 1.0
WANDER_PHI, WANDER_SIGMA = 0.7, 0.3
REWORDING_SIGMA = 0.02


@dataclass(frozen=True)
class Arrivals:
    """Who asked what and when: one entry a request, in time order."""

    number: np.ndarray
    seconds: np.ndarray
    query: np.ndarray
    reworded: np.ndarray
    tenant: np.ndarray


class Traffic:
    """A stream that carries on from call to call, so that runs can follow one another.

    With `rhythm`, traffic is busy by day and thin at night and at weekends. With `reorder`, a
    rewording moves each score on its own and so changes the ranking; without, it moves them
    together. `tenants` deals requests evenly into the tag values tenant-0, tenant-1 and so on.
    """

    def __init__(
        self,
        collection: Collection,
        *,
        seed: int = 0,
        start: datetime = MONDAY,
        per_day: int = 2_000,
        verbatim: float = 0.3,
        depth: int = 10,
        tenants: int = 0,
        rhythm: bool = False,
        reorder: bool = False,
        texts: bool = False,
        latency: float | None = None,
    ) -> None:
        self.collection, self.seed, self.start = collection, seed, start
        self.per_day, self.verbatim, self.depth = per_day, verbatim, depth
        self.tenants, self.rhythm, self.reorder, self.texts = tenants, rhythm, reorder, texts
        self.latency = latency
        self.query_ids = list(collection.queries)
        self.random = np.random.default_rng(seed)
        self.popularity = self.random.lognormal(0, POPULARITY_SIGMA, len(self.query_ids))
        names, self.topic = np.unique(
            [collection.topics[query_id] for query_id in self.query_ids], return_inverse=True
        )
        settled = WANDER_SIGMA / np.sqrt(1 - WANDER_PHI**2)
        self._wander = [self.random.normal(0, settled, len(names))]
        self._wander_random = np.random.default_rng([seed, 1])
        self.elapsed_days = 0.0
        self.sent = 0

    @property
    def now(self) -> datetime:
        """Where the stream has got to."""
        return self.start + timedelta(days=self.elapsed_days)

    def arrivals(self, days: float) -> Arrivals:
        first, last = self.elapsed_days, self.elapsed_days + days
        times, queries = [], []
        for day in range(int(first), int(np.ceil(last))):
            within = self._times_of_day(day, max(first, day) - day, min(last, day + 1) - day)
            weights = self.popularity * np.exp(self._topic_weights(day))[self.topic]
            times.append(self.start.timestamp() + (day + within) * DAY)
            queries.append(self.random.choice(len(weights), len(within), p=weights / weights.sum()))
        seconds = np.concatenate(times)
        count = len(seconds)
        self.elapsed_days, self.sent = last, self.sent + count
        return Arrivals(
            number=np.arange(self.sent - count, self.sent),
            seconds=seconds,
            query=np.concatenate(queries),
            reworded=self.random.random(count) >= self.verbatim,
            tenant=self.random.integers(max(self.tenants, 1), size=count),
        )

    def records(
        self, days: float, run: str = "healthy", *, only_tenant: int | None = None, **fields: object
    ) -> Iterator[dict]:
        """Log records for the next `days`, answered by `run`, each with `fields` added.

        With `only_tenant`, the other tenants are answered by the `healthy` run.
        """
        # Drawn here and not in the generator, so that `now` has moved on when this returns.
        return self._answered(self.arrivals(days), run, only_tenant, fields)

    def _answered(
        self, asked: Arrivals, run: str, only_tenant: int | None, fields: dict
    ) -> Iterator[dict]:
        rankings, healthy = self.collection.run(run), self.collection.run("healthy")
        columns = (asked.number, asked.seconds, asked.query, asked.reworded, asked.tenant)
        for number, seconds, query, reworded, tenant in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            query_id = self.query_ids[query]
            ranking = (rankings if only_tenant in (None, tenant) else healthy)[query_id]
            text = self.collection.queries[query_id]
            doc_ids, scores = ranking.doc_ids, ranking.scores
            if reworded:
                text = f"{text} #{number}"
                doc_ids, scores = self._reworded(doc_ids, scores)
            record = {
                "request_id": f"{self.seed}-{number}",
                "timestamp": datetime.fromtimestamp(seconds, UTC).isoformat(),
                "query": text,
                "retrieved_doc_ids": doc_ids[: self.depth],
                "retrieval_scores": scores[: self.depth],
                "query_id": query_id,
            }
            if self.texts:
                record["retrieved_texts"] = list(
                    map(self.collection.passage, doc_ids[: self.depth])
                )
            if self.latency:
                record["total_latency_ms"] = self.latency
            if self.tenants:
                record["tags"] = {"tenant": f"tenant-{tenant}"}
            yield record | fields

    def _reworded(self, doc_ids: list[str], scores: list[float]) -> tuple[list[str], list[float]]:
        noise = self.random.normal(0, REWORDING_SIGMA, len(scores) if self.reorder else None)
        moved = (np.array(scores) + noise).round(4)
        if not self.reorder or not scores:
            return doc_ids, moved.tolist()
        order = np.argsort(-moved if scores[0] >= scores[-1] else moved, kind="stable")
        return [doc_ids[place] for place in order], moved[order].tolist()

    def _topic_weights(self, day: int) -> np.ndarray:
        while len(self._wander) <= day:
            step = self._wander_random.normal(0, WANDER_SIGMA, len(self._wander[0]))
            self._wander.append(WANDER_PHI * self._wander[-1] + step)
        return self._wander[day]

    def _times_of_day(self, day: int, first: float, last: float) -> np.ndarray:
        if not self.rhythm:
            return np.sort(self.random.uniform(first, last, round(self.per_day * (last - first))))
        # Thinning: draw at the afternoon's peak rate, and keep fewer the quieter the hour.
        weekend = (self.start + timedelta(days=day)).weekday() >= 5
        peak = 1.9 * self.per_day * (0.35 if weekend else 1.26)
        times = np.sort(self.random.uniform(first, last, round(peak * (last - first))))
        busy = (1 + 0.9 * np.cos(2 * np.pi * (times - 14 / 24))) / 1.9
        return times[self.random.random(len(times)) < busy]


def write_json_lines(path: Path, *streams: Iterable[dict]) -> Path:
    with path.open("w", encoding="utf-8") as out:
        for records in streams:
            out.writelines(json.dumps(record) + "\n" for record in records)
    return path
