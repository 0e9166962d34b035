"""Passages that have gone silent. One that nobody asks about is not missing."""

import numpy as np

from monitor.drift.detect.cooccurrence import contained
from monitor.drift.sample import DEPTH, Array
from monitor.drift.signals.lists import Lists, among, first_of
from monitor.drift.signals.signal import Signal

# A passage that is still there misses this many expected sightings one time in twelve at most.
OVERDUE = 2.5
# Further down, rewording alone moves passages in and out of the list.
_LEADING = 3
_TITLE = "Passages have gone silent"
_INSPECT = (
    "Look these passages up in the index. If they are gone, check the last indexing run and its "
    "sources; if they are there, check filters and permissions."
)


def _overdue(lists: Lists) -> tuple[Array, Array]:
    """Needs no question to recur: a passage is expected wherever its usual companions appear."""
    exposure, size = lists.exposure, len(lists.requests)
    late, missed = exposure.missed(OVERDUE)
    late = late[np.argsort(missed, kind="stable")]
    latest = np.zeros(size, np.intp)
    latest[exposure.row[late]] = exposure.passage[late]
    chance = np.bincount(exposure.row[late], exposure.chance[late], size)
    return chance / np.maximum(
        np.bincount(exposure.row, exposure.chance, size), 0.5
    ), lists.passage_of(latest)


def _dropped(lists: Lists) -> tuple[Array, Array]:
    """A known list has lost a leading passage and closed up, which no added passage can cause."""
    before, kept = lists.nearest
    shared = kept.sum(axis=1)
    old = contained(lists.requests.passages, before.passages)
    closed_up = (old | (np.arange(DEPTH) >= shared[:, None])).all(axis=1)
    outlived = np.logical_or.accumulate(kept[:, ::-1], axis=1)[:, ::-1]
    gone = (~kept & outlived)[:, :_LEADING]
    alike = shared >= np.maximum(0.6 * lists.length, 4)
    return among(alike, closed_up & gone.any(axis=1)), first_of(before.passages, gone)


SIGNALS = [
    Signal(
        "overdue",
        "silent_passages",
        _TITLE,
        "the passages that used to come with these results are long overdue",
        _INSPECT,
        allowance=0.045,
        step=0.07,
        of_lists=_overdue,
        dispersion=0.3,
        per_model=True,
        by_nature=True,
        if_renewed=0.5,
        per_renewed=1.3,
        builds_up=True,
    ),
    Signal(
        "dropped",
        "silent_passages",
        _TITLE,
        "familiar lists of results lack a passage that used to be among their first three",
        _INSPECT,
        allowance=0.1,
        step=0.13,
        of_lists=_dropped,
    ),
]
