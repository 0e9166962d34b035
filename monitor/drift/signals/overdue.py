"""Silent passages where questions seldom recur, so that there are too few precedents to go by.

Popular passages are checked in turn, one on every few requests. One is overdue when it should have
been retrieved many times since it last was, while the passages that used to come with it still are.
"""

import numpy as np

from monitor.drift.sample import DEPTH, Array, Sample
from monitor.drift.signals import silent
from monitor.drift.signals.sightings import LONGEST_WAIT, Sightings
from monitor.drift.signals.signal import Reading, Signal, View

_EXPECTED = 8
_FEWEST_CHECKED, _MOST_CHECKED = 20, 300
_EVERY = 4
_COMPANIONS = 8
# No companion counts for more than this many sightings, or one that goes with everything would
# vouch for a subject that nobody asks about any more.
_MOST_SIGHTINGS = 3


def _read(view: View) -> Reading:
    now, memory = view.requests, view.memory
    counted, passage = np.zeros(len(now), bool), np.zeros(len(now), np.uint32)
    if view.habits.familiarity >= 0.6:
        return Reading(counted, counted)
    docs, counts = np.unique(memory.docs[memory.docs != 0], return_counts=True)
    rate = counts / len(memory)
    popular = np.argsort(-rate, kind="stable")[:_MOST_CHECKED]
    popular = popular[rate[popular] * LONGEST_WAIT >= _EXPECTED]
    if len(popular) < _FEWEST_CHECKED:
        return Reading(counted, counted)

    earlier = view.preceding.docs[-LONGEST_WAIT:]
    rows = np.arange(0, len(now), _EVERY)
    turn = np.arange(len(rows)) * 7_919 % len(popular)
    end = rows + len(earlier)
    wait = np.ceil(_EXPECTED / rate[popular[turn]]).astype(np.int64)
    sightings = Sightings(np.vstack([earlier, now.docs]))
    companions = _companions(docs[popular], memory)[:, turn]
    expected = np.minimum(rate[docs.searchsorted(companions)] * wait, _MOST_SIGHTINGS)
    seen = np.minimum(sightings.between(companions, end - wait, end), _MOST_SIGHTINGS)
    real = companions != 0
    still_asked = (seen * real).sum(axis=0) > 0.6 * (expected * real).sum(axis=0)
    checked = docs[popular[turn]]
    counted[rows] = (wait <= end) & (now.model[rows] == memory.model[0])
    passage[rows] = checked * (still_asked & (sightings.between(checked, end - wait, end) == 0))
    return Reading(counted, passage != 0, passage=passage)


def _companions(popular: Array, memory: Sample) -> Array:
    """For each passage (columns), its neighbour in several of the lists that held it."""
    flat = memory.docs.ravel()
    order = np.argsort(flat, kind="stable")
    start, end = (flat[order].searchsorted(popular, side) for side in ("left", "right"))
    places = order[start + (end - start) * np.arange(_COMPANIONS)[:, None] // _COMPANIONS]
    neighbours: Array = flat[np.where(places % DEPTH == 0, places + 1, places - 1)]
    return neighbours


SIGNALS = [
    Signal(
        "silent_passages",
        _read,
        silent.TITLE,
        "the most often retrieved passages are long overdue",
        silent.INSPECT,
        allowance=0.14,
        differs_by_segment=True,
        examples_from_before=True,
    )
]
