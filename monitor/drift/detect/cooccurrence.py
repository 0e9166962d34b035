"""Which passages are retrieved together, and which are overdue. Passages are hashes; 0 is none."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from scipy import sparse

from monitor.drift.sample import TOP, Array, places

# A passage's commonest companions. Others add cost and little evidence.
_COMPANIONS, _LEAST_CHANCE = 6, 0.03
# The company of a passage that was seen fewer times is not known yet.
_ESTABLISHED = 3
_SLOTS = 1 << 18
_PAIRS = np.array(list(combinations(range(TOP), 2))).T


def contained(lists: Array, others: Array) -> Array:
    """For each entry of `lists`, whether the same row of `others` holds it."""
    columns = np.ascontiguousarray(lists.T)
    found = np.zeros(columns.shape, bool)
    for other in np.ascontiguousarray(others.T):
        found |= columns == other
    present: Array = (found & (columns != 0)).T
    return present


def latest_with(wanted: Array, keys: Array) -> Array:
    """For each wanted key, the last place that has it. Any place, where none has."""
    table = np.zeros(_SLOTS, np.int32)
    table[keys % _SLOTS] = np.arange(len(keys))
    found: Array = table[wanted % _SLOTS]
    return found


def nearest_lists(lists: Array, earlier: Array) -> Array:
    """For each list, the row of an earlier one that shares the most passages with it, or nearly."""
    wanted, keys = (one[:, _PAIRS[0]] + one[:, _PAIRS[1]] for one in (lists, earlier))
    candidates = latest_with(wanted, keys.ravel()) // keys.shape[1]
    shared = np.bitwise_count(_bits(earlier)[candidates] & _bits(lists)[:, None])
    nearest: Array = candidates[np.arange(len(lists)), shared.argmax(axis=1)]
    return nearest


def _bits(lists: Array) -> Array:
    """A Bloom filter of each list."""
    bits: Array = np.bitwise_or.reduce((lists != 0).astype(np.uint64) << (lists >> 26), axis=1)
    return bits


class Graph:
    """Counts how often passages were in one list. `codes` turns hashes into its own numbers."""

    def __init__(self, lists: Array) -> None:
        self.passages, codes = np.unique(np.append(np.uint32(0), lists), return_inverse=True)
        self.own_codes, size = codes[1:].reshape(lists.shape), len(self.passages)
        self.leading = np.bincount(self.own_codes[:, :TOP].ravel(), minlength=size) / len(lists)
        incidence = _incidence(self.own_codes, size)
        # Transposing a symmetric matrix is the quickest way to sort its indices.
        self._together = (incidence.T.tocsr() @ incidence).T.tocsr()
        self.counts = self._together.diagonal()

    def codes(self, lists: Array) -> Array:
        return places(self.passages, lists)

    def meetings(self, codes: Array) -> Array:
        """For each pair of a list's first passages, how often they were in one list."""
        one, other = codes[:, _PAIRS[0]], codes[:, _PAIRS[1]]
        met: Array = self._together[one.ravel(), other.ravel()].reshape(one.shape)
        return met

    def acquaintances(self, codes: Array) -> Array:
        """For each of a list's first passages, how many of the others it has met."""
        holds = (_PAIRS[:, :, None] == np.arange(TOP)).any(axis=0)
        count: Array = (self.meetings(codes) > 0).astype(np.float32) @ holds
        return count

    def strangers(self, codes: Array, own: int = 0) -> Array:
        """The share of pairs of known passages at the top that were never in one list.

        For lists that the graph was built from, `own` is 1: that leaves each one out.
        """
        seen = self.counts[codes[:, :TOP]] >= _ESTABLISHED + own
        known = seen[:, _PAIRS[0]] & seen[:, _PAIRS[1]]
        pairs, unmet = known.sum(axis=1), (known & (self.meetings(codes) <= own)).sum(axis=1)
        return np.where(pairs > 0, unmet / np.maximum(pairs, 1), np.nan)

    def expected(self, codes: Array) -> sparse.csc_array:
        """For each list (rows), about how likely each passage is to be in it, given the others."""
        together, size = self._together, len(self.passages)
        anchor = np.arange(size).repeat(np.diff(together.indptr))
        # One meeting may be chance, so each count is discounted.
        chance = (together.data - 0.75) / self.counts[anchor] * (anchor != together.indices)
        likely = np.flatnonzero(chance >= _LEAST_CHANCE)
        likely = likely[np.argsort(anchor[likely] - chance[likely] / 2, kind="stable")]
        first = np.append(0, np.bincount(anchor[likely]).cumsum())[anchor[likely]]
        likely = likely[np.arange(len(likely)) - first < _COMPANIONS]
        pairs = anchor[likely], together.indices[likely]
        given = sparse.csr_array((chance[likely] / (TOP - 1), pairs), (size, size))
        return (_incidence(codes[:, :TOP], size) @ given).tocsc()


def _incidence(codes: Array, size: int) -> sparse.csr_array:
    starts = np.append(0, (codes > 0).sum(axis=1).cumsum())
    return sparse.csr_array((np.ones(starts[-1]), codes[codes > 0], starts), (len(codes), size))


@dataclass(frozen=True)
class Absences:
    """How often each passage (columns) was expected in each segment since it was last there."""

    segments: Array = field(default_factory=lambda: np.zeros(0, np.uint32))
    passages: Array = field(default_factory=lambda: np.zeros(1, np.uint32))
    missed: Array = field(default_factory=lambda: np.zeros((0, 1), np.float32))

    def of(self, segments: Iterable[int], passages: Array) -> dict[int, Array]:
        missed = self.missed.take(places(self.passages, passages), axis=1)
        return {segment: missed[self.segments == segment].sum(axis=0) for segment in segments}


class Exposure:
    """Follows absences through a run of lists, with an entry for each passage that one expects.

    `members` says which lists are in each segment. Only those that are `counted` expect anything.
    """

    def __init__(
        self,
        graph: Graph,
        codes: Array,
        counted: Array,
        members: dict[int, Array],
        before: Absences,
    ) -> None:
        expected, size = graph.expected(codes * counted[:, None]), len(codes)
        self._graph, self._codes, self._members = graph, codes, members
        self._before = before.of(members, graph.passages)
        self.passage = np.arange(len(graph.passages)).repeat(np.diff(expected.indptr))
        self.row, self.chance = expected.indices, expected.data
        sightings = np.sort((codes * size + np.arange(size)[:, None])[codes > 0])
        # In the segment that has gone longest without it.
        self.missed = np.zeros(len(self.row))
        for segment, inside in members.items():
            own = np.flatnonzero(inside[self.row])
            passage, seen = self.passage[own], np.append(-1, sightings[inside[sightings % size]])
            entries = passage * size + self.row[own]
            last = seen[seen.searchsorted(entries, side="right") - 1]
            since = entries.searchsorted(np.maximum(last + 1, passage * size))
            total = np.append(0, self.chance[own].cumsum())
            carried = np.where(last >= passage * size, 0, self._before[segment][passage])
            # Rounded, since the error of a running total depends on the lists that follow.
            missed = (total[1:] - total[since] + carried + 1e-7).round(4)
            self.missed[own] = np.maximum(self.missed[own], missed)

    def after(self, rows: int) -> Absences:
        missed = []
        for segment, inside in self._members.items():
            own, last = np.flatnonzero(inside[:rows]), np.full(len(self._graph.passages), -1)
            last[self._codes[own]] = own[:, None]
            unmet = inside[self.row] & (self.row > last[self.passage]) & (self.row < rows)
            carried = np.where(last < 0, self._before[segment], 0)
            missed.append(np.bincount(self.passage, self.chance * unmet, len(last)) + carried)
        segments = np.array(list(self._members), np.uint32)
        return Absences(segments, self._graph.passages, np.array(missed, np.float32))
