"""Shifts in the scores: against each request's precedent, and across all requests."""

from dataclasses import replace

import numpy as np

from monitor.drift import scales
from monitor.drift.sample import Array
from monitor.drift.signals.signal import Quantity, Read, Reading, Signal, View

_TOP = Quantity("top-1 score", lambda requests: requests.top)
_SPREAD = Quantity("gap from first to fifth score", lambda requests: requests.spread)
_TAIL = Quantity("fifth score", lambda requests: requests.last_of_top)
_INSPECT = (
    "Check that queries and passages are still embedded by the same model, with the same "
    "dimensions, prefixes and normalisation, and that the distance measure has not changed."
)
_POOR = "More requests find only poor matches"
_INSPECT_POOR = (
    "Read the example requests: look for another language, a changed query format, or a subject "
    "that the index has lost."
)
_COLLAPSE = 8  # steps, which is more than a standard deviation


def _paired(view: View, change: Array, paired: Array) -> Reading:
    """A sign test: 1 where the figure moved this way, 0 the other way, a half where it held."""
    step = view.scale[scales.STEP]
    hit = 0.5 + 0.5 * (paired & (change > step)) - 0.5 * (paired & (change < -step))
    counted = view.judged & (paired | ~view.match.familiar)
    return Reading(counted & np.isfinite(change + step), hit)


def _top_change(view: View) -> Array:
    change = view.scale[scales.SIGN] * (view.requests.top - view.match.before.top)
    # The part of a change that the time of day or of the week accounts for does not count.
    tide = view.scale[scales.STEP] * view.tide_since_precedent
    rest: Array = change - np.clip(tide, np.minimum(change, 0), np.maximum(change, 0))
    return rest


def _top_moved(view: View, way: int) -> Reading:
    return _paired(view, way * _top_change(view), view.same_best)


def _collapsed(view: View) -> Reading:
    """Finds a large fall in a few requests, which hardly moves the sign test."""
    beyond = -_top_change(view) - _COLLAPSE * view.scale[scales.STEP]
    sure = view.match.same_question | (view.match.overlap >= 0.9)
    return Reading(view.judged & np.isfinite(beyond), sure & (beyond > 0))


def _spread_moved(view: View, way: int) -> Reading:
    # New passages narrow the gap with no harm done.
    change = view.requests.spread - view.match.before.spread
    return _paired(view, way * change, view.same_best & ~view.newcomers.any(axis=1))


def _beyond(view: View, values: Array, cut: int, way: int) -> Reading:
    past = way * (values - view.scale[cut])
    # Rounding must not put a score that never varies past its own quantile.
    hit = past > 0.01 * view.scale[scales.STEP]
    return Reading(view.distinct & np.isfinite(past), hit, explained=view.same_best)


def _top_under(view: View, cut: int) -> Reading:
    return _beyond(view, view.scale[scales.SIGN] * view.requests.top, cut, -1)


def _risen(view: View, scores: Array, cut: int) -> Reading:
    """Scores also rise when new passages join the precedent's, which is no fault."""
    match = view.match
    joined = match.kept[:, 0] & (match.intruders <= view.habits.churn) & (match.shared >= 2)
    grown = match.same_model & joined & view.newcomers.any(axis=1)
    reading = _beyond(view, view.scale[scales.SIGN] * scores, cut, 1)
    return replace(reading, explained=view.same_best | grown)


def _rescored(name: str, title: str, quantity: Quantity, read: Read) -> Signal:
    return Signal(name, read, title, "", _INSPECT, 0.08, 0.12, caution=0.4, quantity=quantity)


def _shifted(name: str, title: str, counts: str, quantity: Quantity, read: Read) -> Signal:
    return Signal(
        name,
        read,
        title,
        counts,
        _INSPECT,
        0.15,
        caution=0.4,
        differs_by_segment=True,
        quantity=quantity,
    )


SIGNALS = [
    _rescored("top_score", "Top-1 scores have got worse", _TOP, lambda v: _top_moved(v, -1)),
    _rescored("top_score", "Top-1 scores have jumped", _TOP, lambda v: _top_moved(v, 1)),
    _rescored("score_spread", "Scores have bunched up", _SPREAD, lambda v: _spread_moved(v, -1)),
    _rescored("score_spread", "Scores have spread out", _SPREAD, lambda v: _spread_moved(v, 1)),
    _shifted(
        "top_score",
        "Top-1 scores have got worse",
        "requests have a top-1 score in what was the worst fifth",
        _TOP,
        lambda view: _top_under(view, scales.LOW),
    ),
    _shifted(
        "top_score",
        "Top-1 scores have jumped",
        "requests have a top-1 score in what was the best fifth",
        _TOP,
        lambda view: _risen(view, view.requests.top, scales.HIGH),
    ),
    _shifted(
        "score_spread",
        "Scores have bunched up",
        "requests have unusually little between their first and fifth scores",
        _SPREAD,
        lambda view: _beyond(view, view.requests.spread, scales.NARROW, -1),
    ),
    _shifted(
        "score_spread",
        "Scores have spread out",
        "requests have unusually much between their first and fifth scores",
        _SPREAD,
        lambda view: _beyond(view, view.requests.spread, scales.WIDE, 1),
    ),
    _shifted(
        "score_spread",
        "Lower-ranked results score too well",
        "requests have a fifth score in what was the best fifth",
        _TAIL,
        lambda view: _risen(view, view.requests.last_of_top, scales.HIGH_TAIL),
    ),
    Signal(
        "low_scores",
        lambda view: _top_under(view, scales.LOWEST),
        _POOR,
        "requests have a top-1 score worse than almost any before",
        _INSPECT_POOR,
        allowance=0.1,
        step=0.13,
        caution=0.3,
        differs_by_segment=True,
    ),
    Signal(
        "low_scores",
        _collapsed,
        _POOR,
        "familiar questions have a far worse top-1 score than they had",
        _INSPECT_POOR,
        allowance=0.14,
        caution=0.3,
    ),
]
