"""Passages that have gone silent.

A passage that nobody asks about is not missing. It is missing when its usual neighbours are
retrieved without it, among them one that it used to beat, which no added passage can cause.
"""

import numpy as np

from monitor.drift.sample import DEPTH, Array
from monitor.drift.signals.signal import Reading, Signal, View

TITLE = "Passages have gone silent"
INSPECT = (
    "Look these passages up in the index. If they are gone, check the last indexing run and its "
    "sources; if they are there, check filters and permissions."
)
# Further down, rewording alone moves passages in and out of the list.
_LEADING = 3
_MOST_MISSED = 5_000


def _read(view: View) -> Reading:
    match = view.match
    # Two models' lists differ by nature, unless nearly everything else agrees.
    across_models = view.distinct & ~match.same_model & match.familiar
    paired = (view.judged & match.familiar) | (across_models & (match.shared >= 7))
    outlived = np.stack([match.kept[:, rank + 1 :].any(axis=1) for rank in range(_LEADING)], axis=1)
    # When a whole subject is lost no neighbour is left, but old passages take their places.
    outlived |= (match.same_question & (match.intruders > 0) & (match.shared < DEPTH // 2))[:, None]
    absent = ~match.kept[:, :_LEADING] & outlived & paired[:, None]
    absent &= match.before.docs[:, :_LEADING] != 0
    rows, ranks = np.nonzero(absent)
    docs = match.before.docs[rows, ranks]
    silent = _missed_last_time_too(view, rows, docs) | _rest_agrees(view, rows, ranks)
    passage = np.zeros(len(paired), np.uint32)
    passage[rows[silent][::-1]] = docs[silent][::-1]
    return Reading(view.judged | across_models, passage != 0, passage=passage)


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
    suspects = np.zeros(1 << 18, bool)
    suspects[np.concatenate([docs, view.missed]) % len(suspects)] = True
    retrieved = view.requests.docs.ravel()
    seen = np.flatnonzero(suspects.take(retrieved % len(suspects)))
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
    Signal(
        "silent_passages",
        _read,
        TITLE,
        "familiar questions lack a passage that used to be among their first three results",
        INSPECT,
        allowance=0.1,
        step=0.13,
    )
]
