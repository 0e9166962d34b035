"""One document, or one whole list, coming back for questions that have nothing in common."""

import numpy as np

from monitor.drift.memory import fingerprints
from monitor.drift.sample import DEPTH, TOP
from monitor.drift.signals.signal import Reading, Signal, View

# A passage is crowding when it turns up among strangers this many times within so many requests,
# and that is several times its usual rate.
_TIMES, _WITHIN, _OVER_USUAL = 20, 160, 4
_SLOTS = 1 << 16


def _crowding(view: View) -> Reading:
    requests = view.requests
    top = requests.docs[:, :TOP].astype(np.int64)
    appearances = np.sort((top << 24 | np.arange(len(top))[:, None])[top != 0])
    doc, row = appearances >> 24, appearances & 0xFFFFFF
    # A passage that is merely in demand comes with the same neighbours as last time.
    prints = fingerprints(requests.docs)[row]
    in_common = np.bitwise_count(prints[1:] & prints[:-1])
    length = np.minimum(requests.found, DEPTH)[row[1:]]
    strangers = (doc[1:] == doc[:-1]) & (in_common <= 0.4 * length)
    doc, row = doc[1:][strangers], row[1:][strangers]

    span = row[_TIMES:] - row[:-_TIMES]
    often = np.flatnonzero((doc[_TIMES:] == doc[:-_TIMES]) & (span <= _WITHIN))
    doc, row, span = doc[_TIMES:][often], row[_TIMES:][often], span[often]
    usual = np.bincount(view.memory.docs[:, :TOP].ravel() % _SLOTS, minlength=_SLOTS)
    # Some corpora have passages that go with much. A new one must outdo those.
    natural = min(2 * usual[1:].max(), 0.35 * len(view.memory))
    unusual = (
        _TIMES * len(view.memory) > np.maximum(_OVER_USUAL * usual[doc % _SLOTS], natural) * span
    )
    # Nor is it crowding where the question's precedent had it too, or the subject is new.
    belongs = view.match.familiar[row] & (doc == view.match.before.docs[row].T).any(axis=0)
    belongs |= view.novel[row]
    passage = np.zeros(len(requests), np.uint32)
    passage[row[unusual & ~belongs]] = doc[unusual & ~belongs]
    return Reading(requests.found > 0, passage != 0, passage=passage)


def _one_list(view: View) -> Reading:
    now = view.requests
    same = np.zeros(len(now), bool)
    same[1:] = (now.docs[1:, :3] == now.docs[:-1, :3]).all(axis=1)
    same[1:] &= (now.query[1:] != now.query[:-1]) | view.match.vague[1:]
    return Reading(now.found > 0, same, passage=now.docs[:, 0])


SIGNALS = [
    Signal(
        "crowding",
        _crowding,
        "One document is crowding into unrelated queries",
        "requests have a passage in their top five that keeps turning up for unrelated questions",
        "Read the passage: look for boilerplate, an empty or very long text, a bad vector or a "
        "boost.",
        allowance=0.15,
    ),
    Signal(
        "crowding",
        _one_list,
        "Different queries get the same results",
        "requests get the same results as the different question just before them",
        "Check that the query reaches the embedder, that the embedder does not return a constant "
        "vector, and the key of any cache.",
        allowance=0.8,
        step=0.3,
    ),
]
