"""Questions that were asked before, and are answered worse now."""

import numpy as np

from monitor.drift import scales
from monitor.drift.sample import DEPTH, Array
from monitor.drift.signals.signal import Reading, Signal, View

_OTHER_RESULTS = "The same questions get different results"
_WHAT_CHANGED = (
    "Check what changed in the retriever: the embedder or its dimensions, how the query is "
    "prepared, the index's search settings, or a filter."
)


def _overtaken(view: View) -> tuple[Array, Array]:
    """Whether the old best result is still there, and how many old passages now come before it.

    New passages are not counted: when one of them wins, the corpus has got better.
    """
    is_best = view.match.before.docs[:, 0] == view.requests.docs.T
    passed = np.logical_or.accumulate(is_best, axis=0)
    return passed[-1], (view.match.known.T & ~passed).sum(axis=0)


def _best_is_worse(view: View) -> Reading:
    now, before = view.requests, view.match.before
    present, ahead = _overtaken(view)
    fall = view.scale[scales.SIGN] * (before.top - now.top)
    replaced = now.docs[:, 0] != before.docs[:, 0]
    worse = (fall > view.scale[scales.STEP]) | (ahead >= 2) | (~present & view.match.known[:, 0])
    counted = view.distinct & view.match.same_text & (before.found > 0)
    return Reading(counted, replaced & (worse | (now.found == 0)), passage=before.docs[:, 0])


def _reordered(view: View) -> Reading:
    present, ahead = _overtaken(view)
    hit = view.match.familiar & (view.match.overlap >= 0.8) & present & (ahead >= 2)
    return Reading(view.judged, hit, passage=view.match.before.docs[:, 0])


def _intruded(view: View) -> Array:
    """More old passages have come into the list than rewording brings."""
    length = np.minimum(view.requests.found, DEPTH)
    intruded: Array = view.match.intruders > np.maximum(view.habits.churn, length // 5)
    return intruded


def _same_question_other_results(view: View) -> Reading:
    return Reading(view.judged, view.match.same_question & _intruded(view))


def _same_best_other_results(view: View) -> Reading:
    """For traffic whose texts do not tell an old question from a new one."""
    if view.habits.same_means_alike:
        return Reading(np.zeros_like(view.distinct), view.distinct)
    remembered = view.memory.docs[:, 0] + view.memory.model
    usual_best = np.isin(view.requests.docs[:, 0] + view.requests.model, remembered)
    # Neither added passages nor lost ones leave a gap among the old and strangers in it.
    kept = view.match.kept
    skipped = (kept[:, 1:] & ~kept[:, :-1]).any(axis=1)
    reshuffled = skipped & ~view.match.closed_up & (view.habits.churn == 0)
    return Reading(
        view.distinct & view.match.same_model, usual_best & (_intruded(view) | reshuffled)
    )


def _reranked_otherwise(view: View) -> Reading:
    now, before = view.requests, view.match.before
    same_candidates = view.match.shared == np.minimum(now.found, DEPTH)
    counted = view.distinct & same_candidates & (now.found > 0) & (before.winner != 0)
    winner = np.where(now.winner == 0, now.docs[:, 0], now.winner)
    return Reading(counted, winner != before.winner, passage=before.winner)


SIGNALS = [
    Signal(
        "repeated_queries",
        _best_is_worse,
        "Repeated queries get a worse best result",
        "repeated queries have lost their best result to a worse one",
        "Run an example query against the index and see what became of its old best passage.",
        allowance=0.15,
    ),
    Signal(
        "ranking",
        _reordered,
        "The same passages come back in another order",
        "familiar questions have their old best passage in third place or lower",
        "Check how results are sorted and merged, and any change to boosts or hybrid weights.",
        allowance=0.3,
    ),
    Signal(
        "ranking",
        _same_question_other_results,
        _OTHER_RESULTS,
        "familiar questions get other results than before, from passages that are not new",
        _WHAT_CHANGED,
        allowance=0.2,
    ),
    Signal(
        "ranking",
        _same_best_other_results,
        _OTHER_RESULTS,
        "requests find a familiar best passage among other results than it used to come with",
        _WHAT_CHANGED,
        allowance=0.42,
        step=0.2,
        differs_by_segment=True,
    ),
    Signal(
        "reranking",
        _reranked_otherwise,
        "The reranker chooses differently",
        "familiar questions get another first result from the same candidates",
        "Check whether the reranker was changed, or is failing and being skipped.",
        allowance=0.25,
    ),
]
