"""Requests as the detector sees them: columns of numbers, in event-time order."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

ALL = 0  # the segment that holds every request
DEPTH = 10
TOP = 5
HOUR = 3_600_000_000
DAY = 24 * HOUR
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Sample:
    """One row a request. Texts are hashes, where 0 is none. A number that is not known is NaN."""

    seq: Array
    time: Array  # microseconds since 1970
    stride: Array  # how many stored requests this one stands for
    query: Array
    wording: Array  # a sketch of the query's text
    docs: Array  # DEPTH columns
    sources: Array  # TOP columns
    words: Array  # how well the passages match the question
    found: Array  # the length of the whole list
    scores: Array  # TOP columns
    copies: Array  # the ids or texts at the top give away a copy
    winner: Array  # the reranker's first choice
    latency: Array  # retrieval, generation, total
    feedback: Array  # 1 up, -1 down
    model: Array
    segments: Array  # as many columns as the widest row needs

    def __len__(self) -> int:
        return len(self.seq)

    def __getitem__(self, rows: slice | Array) -> "Sample":
        if isinstance(rows, slice):
            return Sample(**{name: column[rows] for name, column in vars(self).items()})
        # take() is several times quicker than indexing for rows of a matrix.
        places = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Sample(**{name: column.take(places, axis=0) for name, column in vars(self).items()})

    def within(self, segment: int) -> Array:
        within = np.full(len(self), segment == ALL)
        for column in self.segments.T if segment != ALL else ():
            within |= column == segment
        return within

    @property
    def top(self) -> Array:
        return self.scores[:, 0]

    @property
    def last_of_top(self) -> Array:
        """The fifth score, or the last of a shorter list."""
        last: Array = self.scores[np.arange(len(self)), np.clip(self.found, 1, TOP) - 1]
        return last

    @property
    def spread(self) -> Array:
        return np.where(self.found > 1, np.abs(self.top - self.last_of_top), np.nan)


def join(parts: Sequence[Sample]) -> Sample:
    width = max(part.segments.shape[1] for part in parts)
    columns = [vars(part) | {"segments": _widened(part.segments, width)} for part in parts]
    return Sample(**{name: np.concatenate([part[name] for part in columns]) for name in columns[0]})


def _widened(matrix: Array, width: int) -> Array:
    missing = width - matrix.shape[1]
    return np.pad(matrix, ((0, 0), (0, missing))) if missing else matrix


def to_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(time))


def to_time(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)
