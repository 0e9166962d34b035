"""The labels that are a random sample of each value: the weekly ones, and the tag's own draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from monitor.quality.tally import Tally
from monitor.review.history import weekly_history
from monitor.store.state import comparison_draws, review_extras, review_queue
from monitor.store.state.review_queue import SAMPLE, SampledRequest
from monitor.store.state.reviewed import Reviewed, reviewed_requests
from monitor.store.traffic.comparing import Tagged
from monitor.workspace import Workspace


@dataclass(frozen=True)
class Labels:
    samples: list[list[Reviewed]]
    """The weekly samples as one, and then each draw. Values have other chances in each."""
    waiting: list[SampledRequest]
    """Drawn for the tag, and not counted yet."""
    held_up: set[int]
    """Those of them that are reviewed, but only after others were passed over."""
    unfinished: list[int]
    """In weekly samples that have no verdict yet."""
    taken: set[int]
    """All that a new draw must leave out."""


def labels_for(ws: Workspace, tagged: Tagged) -> Labels:
    pipeline = tagged.pipeline
    history = weekly_history(ws, pipeline)
    # As in the weekly figure: a review that is part done would flatter.
    counted = {result.week: len(result.counted) for result in history if result.judged}
    weekly = [
        each
        for each in reviewed_requests(ws.db, pipeline)
        if each.request.batch <= counted.get(each.request.week, 0)
    ]
    sampled = review_queue.sampled_requests(ws.db, pipeline)
    draws = comparison_draws.of_tag(ws.db, pipeline, tagged.tag)
    samples, waiting, held_up = [weekly], [], set()
    if draws:
        queued = {r.seq: r for r in sampled + review_extras.extra_requests(ws.db, pipeline)}
        labelled = {e.request.seq: e for e in reviewed_requests(ws.db, pipeline, extras=True)}
        used = {each.request.seq for each in weekly}
        for draw in draws:
            own = [s for s in draw if s in queued and not (s in used or queued[s].erasure)]
            reached = _believable(own, labelled)
            samples.append([labelled[seq] for seq in own[:reached] if seq in labelled])
            waiting += [queued[s] for n, s in enumerate(own) if n >= reached or s not in labelled]
            held_up |= labelled.keys() & own[reached:]
    drawn = {seq for draw in draws for seq in draw}
    unfinished = [r.seq for r in sampled if r.batch == SAMPLE and r.week not in counted]
    taken = drawn.union(request.seq for request in sampled)
    return Labels(samples, waiting, held_up, [s for s in unfinished if s not in drawn], taken)


def _believable(seqs: Sequence[int], labelled: Mapping[int, Reviewed]) -> int:
    """The longest start of a draw that would pass as a weekly sample.

    A draw is in random order, so its review may stop anywhere, but may not pass over many.
    """
    longest = reviewed = misses = 0
    for length, seq in enumerate(seqs, 1):
        if each := labelled.get(seq):
            reviewed, misses = reviewed + 1, misses + each.is_miss
            if not Tally(length, reviewed, length - reviewed, misses).shortfall:
                longest = length
    return longest
