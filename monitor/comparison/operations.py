"""Compares a tag's values, and queues the labels that would settle it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest
from math import ceil
from random import Random

from monitor.comparison import wording
from monitor.comparison.labels import Labels, labels_for
from monitor.comparison.measures import observe
from monitor.comparison.pairs import Pair
from monitor.comparison.results import Comparison, Contrast, Question, TagValue
from monitor.comparison.scope import Scope, scope_of
from monitor.errors import InputError
from monitor.insights.extra_review import MOST_QUEUED, Queued, add_to_queue, copies_to_queue
from monitor.store.state import comparison_draws, review_queue
from monitor.store.traffic import comparing
from monitor.workspace import Workspace

# A few labels say little about how many questions are answerable.
_LEAST_ANSWERABLE = 0.5


@dataclass(frozen=True)
class _Analysis:
    scope: Scope
    labels: Labels
    pairs: list[Pair]
    comparison: Comparison


def compare(ws: Workspace, question: Question, now: datetime) -> Comparison:
    return _analyse(ws, question, now).comparison


def queue_labels(
    ws: Workspace, question: Question, now: datetime, at_most: int = MOST_QUEUED
) -> Queued:
    """Draws as many as the comparison lacks, beyond those that already wait."""
    if not 0 < at_most <= MOST_QUEUED:
        raise InputError(f"From 1 to {MOST_QUEUED:,} requests can be queued at a time.")
    with ws.db.lease(review_queue.COPYING):
        found = _analyse(ws, question, now)
        tagged, wanted = found.scope.tagged, min(at_most, found.comparison.to_queue)
        copies = copies_to_queue(ws, tagged.pipeline, _draw(ws, found, wanted) if wanted else [])
        with ws.db.transaction():
            if seqs := copies["seq"].to_pylist():
                comparison_draws.add(ws.db, tagged.pipeline, tagged.tag, seqs, now)
            return add_to_queue(ws, tagged.pipeline, copies, now)


def _draw(ws: Workspace, found: _Analysis, count: int) -> list[int]:
    """Equally many of each value that lacks labels and of the baseline, shuffled together."""
    tagged, comparison = found.scope.tagged, found.comparison
    values, quarters = [comparison.baseline], set()
    for pair, contrast in zip(found.pairs, comparison.contrasts, strict=True):
        if _lacking(contrast):
            values.append(contrast.value)
            quarters.update(pair.shared_quarters)
    random = Random(f"{tagged.pipeline}/{tagged.tag}/{len(found.labels.samples)}")
    size, seed = ceil(count / len(values)), random.getrandbits(63)
    drawn = comparing.draw(ws.db, tagged, values, quarters, found.labels.taken, size, seed)
    in_turn = (seq for turn in zip_longest(*drawn.values()) for seq in turn if seq)
    seqs = list(in_turn)[:count]
    random.shuffle(seqs)
    return seqs


def _analyse(ws: Workspace, question: Question, now: datetime) -> _Analysis:
    scope = scope_of(ws, question, now)
    labels = labels_for(ws, scope.tagged)
    observed = observe(ws, scope, labels)
    pairs = [Pair(scope.values, observed, n) for n in range(1, len(scope.values))]
    contrasts = [_contrast(scope, labels, pair, n) for n, pair in enumerate(pairs, 1)]
    comparison = Comparison(
        scope.tagged.pipeline,
        scope.tagged.tag,
        scope.since,
        scope.until,
        scope.values[0]["value"],
        [TagValue(r["value"], r["requests"], r["first_at"], r["last_at"]) for r in scope.values],
        contrasts,
        max(0, min(_to_queue(contrasts), MOST_QUEUED - len(labels.waiting))),
        max((request.week for request in labels.waiting), default=None),
        wording.scope_notes(scope, named=bool(question.values), sampled=observed.sampled),
    )
    return _Analysis(scope, labels, pairs, comparison)


def _contrast(scope: Scope, labels: Labels, pair: Pair, n: int) -> Contrast:
    differences = pair.differences()
    names, need, about_labels = wording.Names(scope.values[0], scope.values[n]), None, None
    if differences[0].verdict in ("unclear", "unknown"):
        reviewed = pair.among([each.request.seq for sample in labels.samples for each in sample])
        with_recall = differences[0].baseline.count + differences[0].candidate.count
        answerable = max(_LEAST_ANSWERABLE, with_recall / reviewed) if reviewed else 1
        queued, unfinished = (
            pair.among([r.seq for r in labels.waiting]),
            pair.among(labels.unfinished),
        )
        need = pair.need(answerable, queued, reviewed + unfinished)
        held_up = pair.among(labels.held_up)
        about_labels = wording.about_labels(differences[0], need, unfinished, held_up)
    return Contrast(
        scope.values[n]["value"],
        wording.outcome(differences),
        wording.summary(names, differences),
        pair.side_by_side,
        pair.requests[1],
        pair.requests[0],
        differences,
        need,
        about_labels,
        wording.pair_notes(names, pair, differences),
    )


def _lacking(contrast: Contrast) -> int:
    need = contrast.labels_needed
    return max(0, min(need.more - need.queued, need.available)) if need else 0


def _to_queue(contrasts: Sequence[Contrast]) -> int:
    """The baseline's labels serve every pair."""
    lacking = [count for count in map(_lacking, contrasts) if count]
    return ceil(max(lacking, default=0) / 2) * (len(lacking) + 1)
