"""Ranking metrics as trec_eval defines them, computed for many queries at once.

A repeated id keeps its slot and earns credit once. A query with no relevant passage has no value
(NaN) and is left out of every mean. Gain is linear, and a grade of 0 or less gains nothing.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.quality.metric_names import RANKING_METRIC

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Labels = Mapping[str, float] | Collection[str]


@dataclass(frozen=True)
class _Slots:
    """Where the passages with a positive grade stand in each query's list."""

    query: Ints
    rank: Floats
    grade: Floats


class Rankings:
    """Result lists set against their labels. Methods return one value a query."""

    def __init__(
        self, label_counts: Ints, grades: Floats, label_ranks: Floats, min_grade: float = 0
    ) -> None:
        """Takes the labels as flat columns, query after query, with each one's `first_ranks`.

        Passages under `min_grade` still gain in nDCG but are not relevant, as with trec_eval -l.
        """
        self.label_ranks = label_ranks
        self._count = len(label_counts)
        self._min_grade = min_grade
        positive = grades > 0
        query, grades = _queries(label_counts)[positive], grades[positive]
        self._found = _Slots(query, label_ranks[positive], grades)
        self._distinct = _one_a_slot(self._found)
        query, grades = self._distinct.query, self._distinct.grade
        best_first = np.lexsort((-grades, query))
        ideal_ranks = ranks_within(np.bincount(query, minlength=self._count))
        self._ideal = _Slots(query, ideal_ranks.astype(np.float64), grades[best_first])
        self.relevant_counts: Floats = self._hits(self._found, np.inf)
        self.answerable: Mask = self.relevant_counts > 0

    def values(self, metric: str) -> Floats:
        """Each query's recall@k, precision@k, hit_rate@k, ndcg@k, mrr or mrr@k."""
        if not RANKING_METRIC.fullmatch(metric):
            raise ValueError(f"unknown metric {metric!r}")
        name, _, cutoff = metric.partition("@")
        k = float(cutoff or np.inf)
        with np.errstate(invalid="ignore"):
            if name == "recall":
                values = self._hits(self._found, k) / self.relevant_counts
            elif name == "precision":
                values = self._hits(self._distinct, k) / k
            elif name == "ndcg":
                values = self._gain(self._distinct, k) / self._gain(self._ideal, k)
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
        np.minimum.at(first, self._found.query[relevant], self._found.rank[relevant])
        return first

    def _hits(self, slots: _Slots, k: float) -> Floats:
        return self._sum(slots, (slots.rank <= k) & (slots.grade >= self._min_grade))

    def _gain(self, slots: _Slots, k: float) -> Floats:
        return self._sum(slots, (slots.rank <= k) * slots.grade / np.log2(slots.rank + 1))

    def _sum(self, slots: _Slots, weights: Floats | Mask) -> Floats:
        return np.bincount(slots.query, weights, minlength=self._count).astype(np.float64)


def _one_a_slot(slots: _Slots) -> _Slots:
    """A chunk that holds several labelled passages is still one result, with their best grade."""
    found = np.flatnonzero(slots.rank < np.inf)
    keys = slots.query[found] * (slots.rank[found].max(initial=0) + 1) + slots.rank[found]
    if len(np.unique(keys)) == len(keys):
        return slots
    order = np.lexsort((-slots.grade[found], keys))
    repeats = found[order][1:][np.diff(keys[order]) == 0]
    return _Slots(*(np.delete(column, repeats) for column in vars(slots).values()))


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
    label_counts = np.array([len(labels) for labels in graded], np.int64)
    ranks = first_ranks(
        np.array([len(ids) for ids in retrieved], np.int64),
        np.array([codes.get(doc, -1) for ids in retrieved for doc in ids], np.int64),
        label_counts,
        np.array(label_docs, np.int64),
    )
    grades = np.array([grade for labels in graded for grade in labels.values()], np.float64)
    return Rankings(label_counts, grades, ranks, min_grade)


def ranks_within(counts: Ints) -> Ints:
    """1, 2, 3, ... for each of a series of lists with these lengths, end to end."""
    return np.arange(1, counts.sum() + 1) - np.repeat(np.cumsum(counts) - counts, counts)


def first_ranks(counts: Ints, docs: Ints, label_counts: Ints, label_docs: Ints) -> Floats:
    """Where each labelled passage first stands in its query's results: infinite if nowhere.

    Results (best first) and labels are flat columns of integer codes, query after query. A
    result's code may be -1 where no label names it. A query labels a passage at most once.
    """
    width = int(max(docs.max(initial=0), label_docs.max(initial=0))) + 1
    label_keys = _queries(label_counts) * width + label_docs
    order = np.argsort(label_keys)
    # The sentinel gives every search a place to land, also where there are no labels.
    sorted_keys = np.append(label_keys[order], np.iinfo(np.int64).max)
    places = np.flatnonzero(docs >= 0)
    ends = np.cumsum(counts)
    query = np.searchsorted(ends, places, side="right")
    keys = query * width + docs[places]
    nearest = np.searchsorted(sorted_keys, keys)
    matched = np.flatnonzero(sorted_keys[nearest] == keys)
    labels, first = np.unique(nearest[matched], return_index=True)
    hits = matched[first]
    starts = ends - counts
    ranks = np.full(len(label_docs), np.inf)
    ranks[order[labels]] = places[hits] - starts[query[hits]] + 1
    return ranks


def _queries(counts: Ints) -> Ints:
    return np.repeat(np.arange(len(counts)), counts)
