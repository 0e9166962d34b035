"""Many lists of passages held as columns, so that large runs never become Python objects."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.passages.passage import Passage
from monitor.quality.ranking import Floats, Ints, Mask, ranks_within

DETAILS = ("texts", "tenants", "sources")
"""In the order of `Passage`."""


@dataclass(frozen=True)
class PassageLists:
    counts: Ints
    docs: pa.Array
    """Empty for a result that has neither an id nor a text."""
    values: Floats
    """Beside each id, its grade or its score. NaN where it is not known."""
    details: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Those of `DETAILS` that any passage has."""

    @classmethod
    def of(cls, docs: Sequence[Sequence[str]], values: Sequence[float] | None = None) -> Self:
        flat = pa.array(list(chain.from_iterable(docs)), pa.string())
        return cls(
            np.array([len(ids) for ids in docs], np.int64),
            flat,
            np.full(len(flat), np.nan) if values is None else np.array(values, np.float64),
        )

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def owners(self) -> Ints:
        """For each passage, the list that it is in."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def having(self, passages: Mask) -> Mask:
        """For each list, whether it holds any of these."""
        return self.keep(passages).counts > 0

    def span(self, index: int) -> slice:
        start = int(self.starts[index])
        return slice(start, start + int(self.counts[index]))

    def row(self, index: int) -> tuple[list[str], list[float]]:
        span = self.span(index)
        return self.docs[span].to_pylist(), self.values[span].tolist()

    def passages(self, index: int) -> list[Passage]:
        span, (docs, scores) = self.span(index), self.row(index)
        known = [score if abs(score) < np.inf else None for score in scores]
        details = (self.details[n][span] if n in self.details else repeat(None) for n in DETAILS)
        return list(map(Passage, docs, known, *details))

    def lists(self) -> Iterator[list[str]]:
        docs = iter(self.docs.to_pylist())
        return (list(islice(docs, count)) for count in self.counts.tolist())

    def first(self, most: int) -> "PassageLists":
        """Each list cut to this length."""
        return self._slices(self.starts, np.minimum(self.counts, most))

    def take(self, rows: Ints) -> "PassageLists":
        """These lists in this order. -1 gives an empty list."""
        if np.array_equal(rows, np.arange(len(self.counts))):
            return self
        return self._slices(np.append(self.starts, 0)[rows], np.append(self.counts, 0)[rows])

    def keep(self, passages: Mask) -> "PassageLists":
        counts = np.bincount(self.owners[passages], minlength=len(self.counts))
        return self._at(np.flatnonzero(passages), counts)

    def filled(self, part: str, values: NDArray[Any]) -> "PassageLists":
        """With these texts, tenants or sources where a passage has none."""
        if not values.astype(bool).any():
            return self
        own = self.details.get(part, values)
        return replace(
            self, details={**self.details, part: np.where(own.astype(bool), own, values)}
        )

    def or_else(self, others: "PassageLists") -> "PassageLists":
        """Each list or, where it is empty, the other's."""
        if not len(self.docs) or not len(others.docs):
            return self if len(self.docs) else others
        both = PassageLists(
            np.append(self.counts, others.counts),
            pa.concat_arrays([self.docs, others.docs]),
            np.append(self.values, others.values),
            {
                n: np.append(self._part(n), others._part(n))
                for n in {*self.details, *others.details}
            },
        )
        return both.take(np.arange(len(self.counts)) + len(self.counts) * (self.counts == 0))

    def _slices(self, starts: Ints, counts: Ints) -> "PassageLists":
        return self._at(np.repeat(starts, counts) + ranks_within(counts) - 1, counts)

    def _part(self, name: str) -> NDArray[Any]:
        return self.details.get(name, np.full(len(self.docs), None, object))

    def _at(self, places: Ints, counts: Ints) -> "PassageLists":
        details = {name: column[places] for name, column in self.details.items()}
        return PassageLists(counts, self.docs.take(places), self.values[places], details)
