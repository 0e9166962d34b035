"""Near-duplicates filling the top of the list."""

import numpy as np

from monitor.drift import scales
from monitor.drift.signals.signal import Reading, Signal, View

_TITLE = "Near-duplicates are filling the top results"
_INSPECT = (
    "Compare the top passages of an example request. Look for a source that was indexed twice, or "
    "old versions that were not deleted."
)


def _copies(view: View) -> Reading:
    now = view.requests
    as_before = view.match.familiar & (view.match.before.copies != 0)
    return Reading(view.distinct & (now.found > 1), now.copies != 0, as_before, now.copies)


def _tied_newcomers(view: View) -> Reading:
    """Copies score alike for any query. Passages that are merely new do not."""
    now = view.requests
    closest, tie = scales.closest_three(now), view.scale[scales.TIE]
    hit = (closest <= tie) & (view.newcomers.sum(axis=1) >= 2)
    # Where ties are the rule, as in rank fusion, they say nothing.
    counted = view.distinct & np.isfinite(closest) & (tie > 0)
    return Reading(counted, hit, passage=view.first_newcomer)


def _packed_newcomers(view: View) -> Reading:
    """The same for noisy scores: new passages pack in tightly around the precedent's best."""
    room = view.scale[scales.NARROW] - view.requests.spread
    match = view.match
    around_best = match.same_model & match.kept[:, 0] & (match.same_question | (match.shared >= 2))
    hit = around_best & (room > 0) & (view.newcomers.sum(axis=1) >= 3)
    return Reading(view.distinct & np.isfinite(room), hit, passage=view.first_newcomer)


SIGNALS = [
    Signal(
        "near_duplicates",
        _copies,
        _TITLE,
        "requests have passages in their top five whose ids or texts mark them as copies",
        _INSPECT,
        allowance=0.2,
    ),
    Signal(
        "near_duplicates",
        _tied_newcomers,
        _TITLE,
        "requests have new passages in their top five with almost the same score",
        _INSPECT,
        allowance=0.22,
    ),
    Signal(
        "near_duplicates",
        _packed_newcomers,
        _TITLE,
        "requests have a top five that is mostly new passages with scores close together",
        _INSPECT,
        allowance=0.32,
    ),
]
