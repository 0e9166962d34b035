"""Which passages are retrieved together, and which are overdue. Passages are hashes; 0 is none."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from scipy import sparse

from monitor.drift.sample import TOP, Array, coded, places, run_starts

# A passage's commonest companions. Others add cost and little evidence.
_COMPANIONS, _LEAST_CHANCE = 6, 0.03
# Room for any passage's code, and for how often any two met.
_WIDTH = 21
_FIELD = (1 << _WIDTH) - 1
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
    columns = np.ascontiguousarray(lists.T)
    bits: Array = np.bitwise_or.reduce((columns != 0).astype(np.uint64) << (columns >> 26))
    return bits


class Graph:
    """Counts how often passages were in one list. `codes` turns hashes into its own numbers."""

    def __init__(self, lists: Array) -> None:
        self.passages, self.own_codes = coded(lists)
        size = len(self.passages)
        self.leading = np.bincount(self.own_codes[:, :TOP].ravel(), minlength=size) / len(lists)
        # A pair is one number, with the lesser code in its upper bits. The narrower sorts quicker.
        self._bits = 16 if size <= 1 << 16 else 32
        self._kind: type[np.unsignedinteger] = np.uint32 if self._bits == 16 else np.uint64
        columns = np.ascontiguousarray(self.own_codes.T, self._kind)
        pairs = np.concatenate(
            [self._pair(columns[rank], columns[:rank]) for rank in range(len(columns))], axis=None
        )
        pairs.sort()
        pairs = pairs[pairs.searchsorted(self._kind(1 << self._bits)) :]
        starts = np.flatnonzero(run_starts(pairs))
        self._pairs, self._times = pairs[starts], np.diff(starts, append=len(pairs))
        self._lesser = (self._pairs >> self._bits).astype(np.intp)
        self._greater = (self._pairs & (1 << self._bits) - 1).astype(np.intp)
        # A passage that is in a list twice meets itself, which counts both ways round.
        twice = np.flatnonzero(self._lesser == self._greater)
        self.counts = np.bincount(self.own_codes.ravel(), minlength=size)
        self.counts[self._lesser[twice]] += 2 * self._times[twice]
        self.counts[0] = 0

    def codes(self, lists: Array) -> Array:
        return places(self.passages, lists)

    def acquaintances(self, codes: Array) -> Array:
        """For each of a list's first passages, how many of the others it has met."""
        holds = (_PAIRS[:, :, None] == np.arange(TOP)).any(axis=0)
        known = (codes[:, _PAIRS[0]] > 0) & (codes[:, _PAIRS[1]] > 0)
        count: Array = (known & ~self._unmet(codes, known, 0)).astype(np.float32) @ holds
        return count

    def strangers(self, codes: Array, own: int = 0) -> Array:
        """The share of pairs of known passages at the top that were never in one list.

        For lists that the graph was built from, `own` is 1: that leaves each one out.
        """
        seen = self.counts[codes[:, :TOP]] >= _ESTABLISHED + own
        known = seen[:, _PAIRS[0]] & seen[:, _PAIRS[1]]
        pairs, unmet = known.sum(axis=1), self._unmet(codes, known, own).sum(axis=1)
        return np.where(pairs > 0, unmet / np.maximum(pairs, 1), np.nan)

    def expected(self, codes: Array) -> sparse.csc_array:
        """For each list (rows), about how likely each passage is to be in it, given the others."""
        size, leading = len(self.passages), codes[:, :TOP]
        is_anchor = np.bincount(leading.ravel(), minlength=size) > 0
        # By anchor, the commonest companion first, each in its own bits of one number.
        ranked = []
        for anchors, others in ((self._lesser, self._greater), (self._greater, self._lesser)):
            pairs = np.flatnonzero(is_anchor.take(anchors) & (anchors != others))
            anchor, times = anchors.take(pairs), self._times.take(pairs)
            keys = (anchor << _WIDTH | _FIELD - times) << _WIDTH | others.take(pairs)
            ranked.append(keys.compress(self._chance(anchor, times) >= _LEAST_CHANCE))
        keys = np.sort(np.concatenate(ranked))
        anchor, kept = keys >> 2 * _WIDTH, np.ones(len(keys), bool)
        kept[_COMPANIONS:] = anchor[_COMPANIONS:] != anchor[:-_COMPANIONS]
        keys, anchor = keys.compress(kept), anchor.compress(kept)
        chance = self._chance(anchor, _FIELD - (keys >> _WIDTH & _FIELD))
        starts = np.append(0, np.bincount(anchor, minlength=size).cumsum())
        given = sparse.csr_array((chance / (TOP - 1), keys & _FIELD, starts), (size, size))
        return (_incidence(leading, size) @ given).tocsc()

    def _chance(self, anchor: Array, times: Array) -> Array:
        """One meeting may be chance, so each count is discounted."""
        chance: Array = (times - 0.75) / self.counts.take(anchor)
        return chance

    def _pair(self, one: Array, other: Array) -> Array:
        pair: Array = np.minimum(one, other) << self._bits | np.maximum(one, other)
        return pair

    def _unmet(self, codes: Array, asked: Array, times: int) -> Array:
        """The `asked` pairs of each list's first passages that met no more than so many times."""
        one, other = (codes[:, ranks][asked].astype(self._kind) for ranks in _PAIRS)
        wanted = self._pair(one, other)
        order = wanted.argsort()
        met, wanted = np.zeros(len(wanted), bool), wanted[order]
        if len(self._pairs):
            at = np.minimum(self._pairs.searchsorted(wanted), len(self._pairs) - 1)
            met[order] = (self._pairs[at] == wanted) & (self._times[at] > times)
        unmet = np.zeros(asked.shape, bool)
        unmet[asked] = ~met & (one != other)
        return unmet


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
        rows = dict(zip(self.segments.tolist(), missed, strict=True))
        return {
            segment: rows.get(segment, np.zeros(len(passages), np.float32)) for segment in segments
        }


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
        expected = graph.expected(codes * counted[:, None])
        self._graph, self._codes, self._members = graph, codes, members
        self._before = before.of(members, graph.passages)
        self.passage = np.arange(len(graph.passages)).repeat(np.diff(expected.indptr))
        self.row, self.chance = expected.indices.astype(np.intp), expected.data

    def missed(self, least: float) -> tuple[Array, Array]:
        """The entries whose passage has missed `least` sightings by then, and how many it has.

        That is in the segment that has gone longest without it.
        """
        size, codes = len(self._codes), self._codes
        # Most passages are not expected that often in all of these lists together.
        most = np.bincount(self.passage, self.chance, len(self._graph.passages))
        possible = most + np.max(list(self._before.values()), axis=0) >= least - 0.001
        possible[0] = False
        chosen, seen = np.flatnonzero(possible[self.passage]), np.flatnonzero(possible[codes])
        # Entries and sightings by passage and list. The last bit puts a sighting first.
        entries = (self.passage[chosen] * size + self.row[chosen]) * 2 + 1
        sightings = (codes.ravel()[seen] * size + seen // codes.shape[1]) * 2
        events = np.sort(np.concatenate([entries, sightings]))
        passages, rows = np.divmod(events >> 1, size)
        is_entry = (events & 1).astype(bool)
        sighted = ~is_entry
        sighted[1:] |= sighted[:-1] & (events[1:] == events[:-1] + 1)
        chances, missed = np.zeros((2, len(events)))
        chances[is_entry] = self.chance[chosen]
        for segment, inside in self._members.items():
            own = np.flatnonzero(inside[rows])
            passage, ends = passages[own], sighted[own]
            total = np.append(0, chances[own].cumsum())
            # An absence counts from the passage's first event, or from after its last sighting.
            start = np.maximum.accumulate((run_starts(passage) | ends) * np.arange(len(own)))
            was_seen = ends[start]
            carried = np.where(was_seen, 0, self._before[segment][passage])
            # Rounded, since the error of a running total depends on the lists that follow.
            since = (total[1:] - total[start + was_seen] + carried + 1e-7).round(4)
            missed[own] = np.maximum(missed[own], since)
        missed = missed.compress(is_entry)
        return chosen[missed >= least], missed[missed >= least]

    def after(self, rows: int) -> Absences:
        missed = np.empty((len(self._members), len(self._graph.passages)), np.float32)
        for place, (segment, inside) in enumerate(self._members.items()):
            own, last = np.flatnonzero(inside[:rows]), np.full(missed.shape[1], -1)
            seen = self._codes[own]
            last[seen] = own[:, None]
            due = np.flatnonzero((inside & (np.arange(len(inside)) < rows))[self.row])
            passage, carried = self.passage[due], self._before[segment].copy()
            carried[seen] = 0
            unmet = self.chance[due] * (self.row[due] > last[passage])
            missed[place] = np.bincount(passage, unmet, len(last)) + carried
        return Absences(np.array(list(self._members), np.uint32), self._graph.passages, missed)
