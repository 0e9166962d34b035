"""Passages that have gone silent.

A passage that nobody asks about is not missing. It is missing when its usual neighbours are
retrieved without it, among them one that it used to beat, which no added passage can cause.
"""

import numpy as np

from monitor.drift.sample import ALL, DEPTH, Array
from monitor.drift.signals.sightings import LONGEST_WAIT, Sightings
from monitor.drift.signals.signal import Reading, Signal, View

TITLE = "Passages have gone silent"
INSPECT = (
    "Look these passages up in the index. If they are gone, check the last indexing run and its "
    "sources; if they are there, check filters and permissions."
)
_COUNTS = "familiar questions lack a passage that used to be among their first three results"
# Further down, rewording alone moves passages in and out of the list.
_LEADING = 3
_MOST_MISSED = 5_000
# An absence is long when the passage would usually have been retrieved this many times.
_EXPECTED = 5
_MOST_SEGMENTS = 12
_SLOTS = 1 << 18


def _absences(view: View) -> tuple[Array, Array, Array]:
    """The row, the old rank and the hash of each leading passage that a request should have had."""
    match = view.match
    # Two models' lists differ by nature, unless nearly everything else agrees.
    paired = view.distinct & match.familiar & (match.same_model | (match.shared >= 7))
    outlived = np.stack([match.kept[:, rank + 1 :].any(axis=1) for rank in range(_LEADING)], axis=1)
    # When a whole subject is lost no neighbour is left, but old passages take their places.
    outlived |= (match.same_question & (match.intruders > 0) & (match.shared < DEPTH // 2))[:, None]
    leading = match.before.docs[:, :_LEADING]
    rows, ranks = np.nonzero(
        ~match.kept[:, :_LEADING] & (leading != 0) & outlived & paired[:, None]
    )
    return rows, ranks, leading[rows, ranks]


def _reading(view: View, rows: Array, docs: Array) -> Reading:
    passage = np.zeros(len(view.requests), np.uint32)
    passage[rows[::-1]] = docs[::-1]
    counted = view.judged | (view.distinct & view.match.familiar)
    return Reading(counted, passage != 0, passage=passage)


def _absent_for_sure(view: View) -> Reading:
    rows, ranks, docs = _absences(view)
    silent = _missed_last_time_too(view, rows, docs) | _rest_agrees(view, rows, ranks)
    return _reading(view, rows[silent], docs[silent])


def _absent_for_long(view: View) -> Reading:
    """Where rewording changes the results a lot, absences are common, and long ones are not."""
    if not view.habits.churn:
        return Reading(view.judged, np.zeros_like(view.judged))
    rows, _, docs = _absences(view)
    segments, sizes = np.unique(view.memory.segments, return_counts=True)
    largest = segments[np.argsort(-sizes, kind="stable")[:_MOST_SEGMENTS]].tolist()
    silent = np.any([_unseen_in(one, view, rows, docs) for one in {ALL, *largest}], axis=0)
    return _reading(view, rows[silent], docs[silent])


def _unseen_in(segment: int, view: View, rows: Array, docs: Array) -> Array:
    """For each absence, whether the segment has gone far longer than usual without the passage."""
    inside, remembered = (
        view.requests.within(segment),
        view.memory.docs[view.memory.within(segment)],
    )
    earlier = view.preceding.docs[view.preceding.within(segment)][-LONGEST_WAIT:]
    usual = np.bincount(remembered.ravel() % _SLOTS, minlength=_SLOTS)[docs % _SLOTS]
    wait = _EXPECTED * len(remembered) // np.maximum(usual, 1)
    end = len(earlier) + inside.cumsum()[rows]
    seen = Sightings(np.vstack([earlier, view.requests.docs[inside]])).between(
        docs, end - wait, end
    )
    unseen: Array = inside[rows] & (usual >= _EXPECTED) & (wait <= end) & (seen == 0)
    return unseen


def _rest_agrees(view: View, rows: Array, ranks: Array) -> Array:
    """For each absence, whether the rest of the list is so much as it was that one is enough."""
    match = view.match
    # The first two places seldom drop out by chance, so for them the rest may differ as much as
    # rewording makes it.
    enough = 0.79 - (ranks < 2) * match.same_question[rows] * view.habits.churn / DEPTH
    close = match.same_model[rows] & (match.overlap[rows] >= enough)
    # The results alone need more in common to show that the question is the same.
    shared = match.shared[rows] + 2 * (match.same_question & match.same_model)[rows]
    agrees: Array = (close & (shared >= 6)) | (match.closed_up[rows] & (shared >= 4))
    return agrees


def _missed_last_time_too(view: View, rows: Array, docs: Array) -> Array:
    """For each absence, whether no request has retrieved the passage since its previous one."""
    suspects = np.zeros(_SLOTS, bool)
    suspects[np.concatenate([docs, view.missed]) % _SLOTS] = True
    retrieved = view.requests.docs.ravel()
    seen = np.flatnonzero(suspects.take(retrieved % _SLOTS))
    doc = np.concatenate([docs, view.missed, retrieved[seen]])
    row = np.concatenate([rows, np.full(len(view.missed), -1), seen // DEPTH])
    order = np.argsort(doc.astype(np.int64) << 24 | (row + 1))
    doc, row, is_miss = doc[order], row[order], order < len(docs) + len(view.missed)
    follows = doc[1:] == doc[:-1]
    again = np.zeros(len(doc), bool)
    again[order[1:]] = follows & is_miss[:-1]
    still = is_miss & np.append(~follows, True)[: len(doc)]
    view.missed = doc[still][np.argsort(row[still], kind="stable")][-_MOST_MISSED:]
    return again[: len(docs)]


SIGNALS = [
    Signal("silent_passages", read, TITLE, _COUNTS, INSPECT, allowance=0.1, step=0.13)
    for read in (_absent_for_sure, _absent_for_long)
]
