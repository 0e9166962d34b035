"""Ranking metrics as trec_eval defines them, computed for many queries at once.

A repeated id keeps its slot and earns credit once. A query with no relevant passage has no value
(NaN) and is left out of every mean. Gain is linear, and a grade of 0 or less gains nothing.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Labels = Mapping[str, float] | Collection[str]

METRIC_NAME = re.compile(r"mrr|(recall|precision|hit_rate|ndcg|mrr)@[1-9][0-9]{0,5}")


@dataclass(frozen=True)
class _Slots:
    """The places in each query's list that hold a passage with a positive grade."""

    query: Ints
    rank: Ints
    grade: Floats


class Rankings:
    """Result lists set against their labels. Every array returned has one value a query."""

    def __init__(
        self,
        result_counts: Ints,
        result_docs: Ints,
        label_counts: Ints,
        label_docs: Ints,
        label_grades: Floats,
        min_grade: float = 0,
    ) -> None:
        """Takes flat columns, query after query and best result first, with ids as integer codes.

        A result's code is -1 where no label names it. A query labels a passage at most once.
        Passages under `min_grade` still gain in nDCG but are not relevant, as with trec_eval -l.
        """
        self._count = len(result_counts)
        self._min_grade = min_grade
        positive = label_grades > 0
        query = np.repeat(np.arange(self._count), label_counts)[positive]
        docs, grades = label_docs[positive], label_grades[positive]
        self._found = _find(result_counts, result_docs, query, docs, grades)
        best_first = np.lexsort((-grades, query))
        ideal_ranks = ranks_within(np.bincount(query, minlength=self._count))
        self._ideal = _Slots(query, ideal_ranks, grades[best_first])
        self.relevant_counts: Floats = self._hits(self._ideal, np.inf)
        self.answerable: Mask = self.relevant_counts > 0

    def values(self, metric: str) -> Floats:
        """Each query's recall@k, precision@k, hit_rate@k, ndcg@k, mrr or mrr@k."""
        if not METRIC_NAME.fullmatch(metric):
            raise ValueError(f"unknown metric {metric!r}")
        name, _, cutoff = metric.partition("@")
        k = float(cutoff or np.inf)
        with np.errstate(invalid="ignore"):
            if name == "recall":
                values = self._hits(self._found, k) / self.relevant_counts
            elif name == "precision":
                values = self._hits(self._found, k) / k
            elif name == "ndcg":
                values = self._gain(self._found, k) / self._gain(self._ideal, k)
            else:
                first = self.first_relevant_rank()
                within = np.isfinite(first) & (first <= k)
                values = within / (first if name == "mrr" else 1.0)
        return np.where(self.answerable, values, np.nan)

    def mean(self, metric: str) -> float | None:
        """The mean over answerable queries, or None where there are none."""
        values = self.values(metric)[self.answerable]
        return float(values.mean()) if len(values) else None

    def first_relevant_rank(self) -> Floats:
        """The rank, from 1, of each query's first relevant result: infinite where there is none."""
        relevant = self._found.grade >= self._min_grade
        first = np.full(self._count, np.inf)
        np.minimum.at(first, self._found.query[relevant], self._found.rank[relevant].astype(float))
        return first

    def _hits(self, slots: _Slots, k: float) -> Floats:
        return self._sum(slots, (slots.rank <= k) & (slots.grade >= self._min_grade))

    def _gain(self, slots: _Slots, k: float) -> Floats:
        return self._sum(slots, (slots.rank <= k) * slots.grade / np.log2(slots.rank + 1))

    def _sum(self, slots: _Slots, weights: Floats | Mask) -> Floats:
        return np.bincount(slots.query, weights, minlength=self._count).astype(np.float64)


def rank_lists(
    retrieved: Sequence[Sequence[str | None]], relevant: Sequence[Labels], min_grade: float = 0
) -> Rankings:
    """Rankings from plain lists: for each query, its ids best first, and its relevant ids.

    Labels are a collection of ids, each of grade 1, or a mapping from id to grade.
    """
    if len(retrieved) != len(relevant):
        raise ValueError("each result list needs its labels")
    graded = [ids if isinstance(ids, Mapping) else dict.fromkeys(ids, 1.0) for ids in relevant]
    codes: dict[str | None, int] = {}
    label_docs = [codes.setdefault(doc, len(codes)) for labels in graded for doc in labels]
    return Rankings(
        np.array([len(ids) for ids in retrieved], np.int64),
        np.array([codes.get(doc, -1) for ids in retrieved for doc in ids], np.int64),
        np.array([len(labels) for labels in graded], np.int64),
        np.array(label_docs, np.int64),
        np.array([grade for labels in graded for grade in labels.values()], np.float64),
        min_grade,
    )


def ranks_within(counts: Ints) -> Ints:
    """1, 2, 3, ... for each of a series of lists with these lengths, end to end."""
    return np.arange(1, counts.sum() + 1) - np.repeat(np.cumsum(counts) - counts, counts)


def _find(counts: Ints, docs: Ints, label_query: Ints, label_docs: Ints, grades: Floats) -> _Slots:
    """Where each labelled passage first stands in its own query's results."""
    width = int(max(docs.max(initial=0), label_docs.max(initial=0))) + 1
    label_keys = label_query * width + label_docs
    order = np.argsort(label_keys)
    # The sentinel gives every search a place to land, also where there are no labels.
    sorted_keys = np.append(label_keys[order], np.iinfo(np.int64).max)
    places = np.flatnonzero(docs >= 0)
    query = np.repeat(np.arange(len(counts)), counts)[places]
    keys = query * width + docs[places]
    nearest = np.searchsorted(sorted_keys, keys)
    matched = np.flatnonzero(sorted_keys[nearest] == keys)
    labels, first = np.unique(nearest[matched], return_index=True)
    hits = matched[first]
    starts = np.cumsum(counts) - counts
    return _Slots(query[hits], places[hits] - starts[query[hits]] + 1, grades[order[labels]])
