"""One passage, one list or a set of copies taking up the results."""

import numpy as np

from monitor.drift.detect.cooccurrence import contained
from monitor.drift.sample import TOP, Array, at_rank, holds, in_order
from monitor.drift.signals.lists import Lists, among, first_of
from monitor.drift.signals.signal import Signal

# A passage is crowding when it turns up among strangers this many times within so many requests,
# and that is several times its usual rate.
_TIMES, _WITHIN, _OVER_USUAL = 20, 160, 4
_COPIES = "Near-duplicates are filling the top results"
_INSPECT_COPIES = (
    "Compare the top passages of an example request. Look for a source that was indexed twice, or "
    "old versions that were not deleted."
)


def _hub(lists: Lists) -> tuple[Array, Array]:
    just_before = lists.preceding.passages[-_WITHIN:, :TOP]
    top = np.vstack([just_before, lists.requests.passages[:, :TOP]])
    passage, place = (one[np.count_nonzero(top == 0) :] for one in in_order(top))
    # Only a passage that comes so many times at all can be crowding.
    many = holds(passage[_TIMES:][passage[_TIMES:] == passage[:-_TIMES]], passage)
    passage, place, row = passage[many], place[many], place[many] // TOP
    # A passage that is merely in demand comes with some of the same neighbours as last time.
    alone = contained(top[row[1:]], top[row[:-1]]).sum(axis=1) <= 1
    alone &= (passage[1:] == passage[:-1]) & (top[row[1:], 2] != 0)
    place, passage, row = place[1:][alone], passage[1:][alone], row[1:][alone]
    rate = np.zeros(top.size)
    span = row[_TIMES:] - row[:-_TIMES]
    often = (passage[_TIMES:] == passage[:-_TIMES]) & (span <= _WITHIN)
    rate[place[_TIMES:][often]] = _TIMES / np.maximum(span[often], 1)
    # Some corpora have passages that go with much. A new one must outdo those.
    leading = lists.graph.leading
    usual = np.where(lists.new[:, :TOP], 0, leading[lists.codes[:, :TOP]])
    bar = np.maximum(_OVER_USUAL * usual, min(2 * leading[1:].max(initial=0), 0.35))
    crowding = rate.reshape(top.shape)[len(just_before) :] > bar
    if crowding.any():
        crowding &= lists.graph.acquaintances(lists.codes) < 3
    return crowding.any(axis=1), first_of(lists.requests.passages, crowding)


def _one_list(lists: Lists) -> tuple[Array, Array]:
    now, same = lists.requests, np.zeros(len(lists.requests), bool)
    same[1:] = (now.passages[1:, :3] == now.passages[:-1, :3]).all(axis=1)
    # A text that always stands in for the question, such as a placeholder, says nothing.
    placeholder = (lists.earlier.query == lists.earlier.query[-1]).mean() > 0.5
    same[1:] &= (now.query[1:] != now.query[:-1]) | placeholder
    return same, now.passages[:, 0]


def _copies(lists: Lists) -> tuple[Array, Array]:
    now = lists.requests
    return among(now.found > 1, now.copy_rank > 0), at_rank(now.passages, now.copy_rank)


def _closest_three(scores: Array) -> Array:
    closest: Array = np.fmin.reduce(np.abs(scores[:, :-2] - scores[:, 2:]), axis=1)
    return closest


def _tied_newcomers(lists: Lists) -> tuple[Array, Array]:
    """Copies score alike for any query. Passages that are merely new do not."""
    earlier, closest = _closest_three(lists.earlier.scores), _closest_three(lists.requests.scores)
    tie = lists.quantile(earlier, 0.1)
    tied = (closest < tie) & (lists.new[:, :TOP].sum(axis=1) >= 2)
    # Where ties are the rule, they say nothing.
    return among(np.isfinite(closest) & (tie > 0), tied), lists.first_new


SIGNALS = [
    Signal(
        "hub",
        "crowding",
        "One document is crowding into unrelated queries",
        "requests have a passage in their top five that keeps turning up for unrelated questions",
        "Read the passage: look for boilerplate, an empty or very long text, a bad vector or a "
        "boost.",
        allowance=0.15,
        of_lists=_hub,
        every_request=True,
    ),
    Signal(
        "one_list",
        "crowding",
        "Different queries get the same results",
        "requests get the same results as the different question just before them",
        "Check that the query reaches the embedder, that the embedder does not return a constant "
        "vector, and the key of any cache.",
        allowance=0.8,
        step=0.3,
        of_lists=_one_list,
        every_request=True,
    ),
    Signal(
        "copies",
        "near_duplicates",
        _COPIES,
        "requests have passages in their top five whose ids or texts mark them as copies",
        _INSPECT_COPIES,
        allowance=0.2,
        of_lists=_copies,
        every_request=True,
    ),
    Signal(
        "tied",
        "near_duplicates",
        _COPIES,
        "requests have new passages in their top five with almost the same score",
        _INSPECT_COPIES,
        allowance=0.15,
        of_lists=_tied_newcomers,
        per_model=True,
        if_renewed=0.3,
    ),
]
