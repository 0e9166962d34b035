"""Requests as the detector sees them: columns of numbers, in event-time order."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self, TypeVar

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
class RequestColumns:
    """One row a request. Texts are hashes, where 0 is none. A number that is not known is NaN."""

    seq: Array
    time: Array  # microseconds since 1970
    stride: Array  # how many stored requests this one stands for
    query: Array
    ids: Array  # DEPTH columns
    texts: Array  # the store's hashes of the passages' texts: DEPTH columns, or none
    sources: Array  # TOP columns, or none
    found: Array  # the length of the whole list
    scores: Array  # TOP columns
    words: Array  # how well the passages match the question's words
    copy_rank: Array  # from 1: a result whose id or text gives it away as a copy
    winner_rank: Array  # from 1: the result that the reranker put first
    latency: Array  # retrieval, generation, total
    feedback: Array  # 1 up, -1 down
    model: Array
    segments: Array  # as many columns as the widest row needs

    def __len__(self) -> int:
        return len(self.seq)

    def __getitem__(self, rows: slice | Array) -> Self:
        if isinstance(rows, slice):
            return type(self)(**{name: column[rows] for name, column in vars(self).items()})
        # take() is several times quicker than indexing for rows of a matrix.
        chosen = np.flatnonzero(rows) if rows.dtype == bool else rows
        return type(self)(**{name: one.take(chosen, axis=0) for name, one in vars(self).items()})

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
        rank = np.clip(np.nan_to_num(self.found), 1, TOP).astype(np.intp)
        return np.where(rank > 1, self.scores[np.arange(len(self)), rank - 1], np.nan)

    @property
    def spread(self) -> Array:
        spread: Array = np.abs(self.top - self.last_of_top)
        return spread


@dataclass(frozen=True)
class History(RequestColumns):
    """Requests with what was made of them. Of `ids` only the first is kept, and of `texts` none."""

    number: Array  # its place among all of the pipeline's requests that were read
    passages: Array  # DEPTH columns: a key for each passage, whatever its id
    distinct: Array  # it does not repeat the subject of a request just before it
    healthy: Array  # a column a family of signals: it was under no alarm
    measured: Array  # a column for each signal that is read once, on arrival
    forecast: Array  # what the reference then gave away of each of those values
    blamed: Array  # the passage behind each of those values


Rows = TypeVar("Rows", bound=RequestColumns)


def join(parts: Sequence[Rows]) -> Rows:
    columns = {name: [vars(part)[name] for part in parts] for name in vars(parts[0])}
    return type(parts[0])(**{name: _stacked(pieces) for name, pieces in columns.items()})


def _stacked(pieces: list[Array]) -> Array:
    if len({piece.shape[1:] for piece in pieces}) > 1:
        width = max(piece.shape[1] for piece in pieces)
        pieces = [np.pad(piece, ((0, 0), (0, width - piece.shape[1]))) for piece in pieces]
    return np.concatenate(pieces)


def in_order(keys: Array) -> tuple[Array, Array]:
    """32-bit keys, flat and sorted, and the place that each came from. Equal ones keep their order.

    Sorting numbers that carry their place is several times quicker than a stable `argsort`.
    """
    packed = keys.astype(np.uint64).ravel() << 32 | np.arange(keys.size, dtype=np.uint64)
    packed.sort()
    return (packed >> 32).astype(np.uint32), (packed & 0xFFFFFFFF).view(np.int64)


def run_starts(ordered: Array) -> Array:
    """Whether each value is the first of its kind."""
    starts = np.ones(len(ordered), bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    return starts


def coded(keys: Array) -> tuple[Array, Array]:
    """0 and the distinct 32-bit keys, sorted, and where each key stands among them."""
    ordered, place = in_order(np.append(np.uint32(0), keys))
    starts, codes = run_starts(ordered), np.empty(len(place), np.intp)
    codes[place] = starts.cumsum() - 1
    return ordered.compress(starts), codes[1:].reshape(keys.shape)


def places(known: Array, wanted: Array) -> Array:
    """Where each wanted key stands among the sorted known ones, which begin with 0; else 0."""
    # A search is far quicker for keys that come in order.
    ordered, place = in_order(wanted)
    at, found = np.minimum(known.searchsorted(ordered), len(known) - 1), np.empty_like(place)
    found[place] = at * (known[at] == ordered)
    return found.reshape(wanted.shape)


def holds(keys: Array, wanted: Array) -> Array:
    """Whether each wanted key is among these. `np.isin` is several times slower."""
    ordered = np.sort(keys, axis=None)
    found: Array = ordered.searchsorted(wanted, side="right") > ordered.searchsorted(wanted)
    return found


def at_rank(passages: Array, ranks: Array) -> Array:
    """Each row's passage at a rank from 1. None for a rank of 0, or one past the last."""
    found: Array = passages[np.arange(len(ranks)), np.minimum(ranks, DEPTH).astype(np.intp) - 1]
    return np.where((ranks > 0) & (ranks <= DEPTH), found, np.uint32(0))


def to_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(time))


def to_time(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)
