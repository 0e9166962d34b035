"""Many lists of passage ids held as columns, so that large runs never become Python objects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Self

import numpy as np
import pyarrow as pa

from monitor.quality.ranking import Floats, Ints, ranks_within


@dataclass(frozen=True)
class IdLists:
    counts: Ints
    docs: pa.Array
    values: Floats
    """Beside each id, its grade or its score. NaN where it is not known."""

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

    def span(self, index: int) -> slice:
        start = int(self.starts[index])
        return slice(start, start + int(self.counts[index]))

    def row(self, index: int) -> tuple[list[str], list[float]]:
        span = self.span(index)
        return self.docs[span].to_pylist(), self.values[span].tolist()

    def lists(self) -> Iterator[list[str]]:
        docs = iter(self.docs.to_pylist())
        return (list(islice(docs, count)) for count in self.counts.tolist())

    def first(self, most: int) -> "IdLists":
        """Each list cut to this length."""
        return self._slices(self.starts, np.minimum(self.counts, most))

    def take(self, rows: Ints) -> "IdLists":
        """These lists in this order. -1 gives an empty list."""
        if np.array_equal(rows, np.arange(len(self.counts))):
            return self
        return self._slices(np.append(self.starts, 0)[rows], np.append(self.counts, 0)[rows])

    def _slices(self, starts: Ints, counts: Ints) -> "IdLists":
        places = np.repeat(starts, counts) + ranks_within(counts) - 1
        return IdLists(counts, self.docs.take(places), self.values[places])
