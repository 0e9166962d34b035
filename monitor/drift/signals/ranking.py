"""The same passages, in other company or in another order."""

import numpy as np

from monitor.drift.detect.cooccurrence import contained
from monitor.drift.sample import Array, at_rank
from monitor.drift.signals.lists import Lists, among
from monitor.drift.signals.signal import Signal

_RERANKER = "Check whether the reranker was changed, or is failing and being skipped."


def _strangers(lists: Lists) -> tuple[Array, Array]:
    return lists.graph.strangers(lists.codes), np.zeros(len(lists.codes), np.uint32)


def _overtaken(lists: Lists, best: Array) -> tuple[Array, Array]:
    """Whether a passage is still there, and how many old ones come before it.

    New passages are not counted: when one of them wins, the corpus has got better.
    """
    passed = np.logical_or.accumulate(lists.requests.passages == best[:, None], axis=1)
    return passed[:, -1], ((lists.codes > 0) & ~passed).sum(axis=1)


def _reordered(lists: Lists) -> tuple[Array, Array]:
    before, kept = lists.nearest
    alike = (kept.sum(axis=1) >= 0.8 * lists.length) & (before.model == lists.requests.model)
    present, ahead = _overtaken(lists, before.passages[:, 0])
    return among(alike, present & (ahead >= 2)), before.passages[:, 0]


def _best_is_lost(lists: Lists) -> tuple[Array, Array]:
    before, repeated = lists.same_text
    present, ahead = _overtaken(lists, before.passages[:, 0])
    old = contained(lists.requests.passages, before.passages)
    # An unknown passage in its very place is more likely itself under a new id.
    replaced = old[:, 0] | ((old.sum(axis=1) < lists.length / 2) & ~lists.new.any(axis=1))
    lost = np.where(present, ahead >= 2, replaced)
    return among(repeated & (before.found > 0), lost), before.passages[:, 0]


def _reranked_otherwise(lists: Lists) -> tuple[Array, Array]:
    before, kept = lists.nearest
    then = at_rank(before.passages, before.winner_rank)
    now = at_rank(lists.requests.passages, np.maximum(lists.requests.winner_rank, 1))
    return among((kept.sum(axis=1) == lists.length) & (then != 0), now != then), then


SIGNALS = [
    Signal(
        "strangers",
        "ranking",
        "Questions get other results than they used to",
        "pairs of old passages in the top five were never retrieved together before",
        "Check what changed in the retriever: the embedder or its dimensions, how the query is "
        "prepared, the index's search settings, or a filter.",
        allowance=0.045,
        step=0.07,
        of_lists=_strangers,
        forecast=lambda lists: lists.left_out(lambda own: lists.graph.strangers(own, 1)),
        shows="change",
        dispersion=0.5,
        per_model=True,
        by_nature=True,
        if_renewed=0.5,
    ),
    Signal(
        "reordered",
        "ranking",
        "The same passages come back in another order",
        "familiar lists of results have their old best passage in third place or lower",
        "Check how results are sorted and merged, and any change to boosts or hybrid weights.",
        allowance=0.25,
        of_lists=_reordered,
        shows="change",
        per_model=True,
        if_renewed=0.5,
    ),
    Signal(
        "repeated",
        "repeated_queries",
        "Repeated queries get a worse best result",
        "repeated queries have lost their best result to passages that it used to beat",
        "Run an example query against the index and see what became of its old best passage.",
        allowance=0.12,
        of_lists=_best_is_lost,
        shows="change",
        per_model=True,
        if_renewed=0.3,
    ),
    Signal(
        "reranked",
        "reranking",
        "The reranker chooses differently",
        "familiar lists of candidates get another first result",
        _RERANKER,
        allowance=0.25,
        of_lists=_reranked_otherwise,
        shows="change",
        per_model=True,
    ),
    Signal(
        "not_reranked",
        "reranking",
        "The reranker chooses differently",
        "requests keep their first candidate in first place",
        _RERANKER,
        allowance=0.25,
        of_figures=lambda f: among(f.requests.found > 1, f.requests.winner_rank <= 1),
        shows="change",
        per_model=True,
        by_nature=True,
    ),
]
