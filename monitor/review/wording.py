"""A week's verdict in plain sentences, the same in the terminal, on the pages and in alerts."""

import math
from collections.abc import Collection, Sequence

from monitor.quality.tally import LEAST_REVIEWED, Tally
from monitor.quality.verdict import Judgement, WeeklyBaseline

DRAWN_EARLY = "The sample was drawn before the week was over, and covers only requests until then."


def explain(judgement: Judgement, batches: Sequence[Tally], change: float | None) -> str:
    baseline = judgement.baseline
    if not batches:
        return "No sample has been drawn for this week."
    if judgement.verdict == "no_data":
        return "Every reviewed question was unanswerable, so there is no recall to measure."
    if judgement.verdict == "incomplete":
        return explain_shortfall(batches[0])
    if baseline is None:
        return "There is no baseline yet. It is learned from this week and the next good ones."
    against = f"Recall is {_relative(change)} the baseline of {baseline.value:.2f}"
    if judgement.verdict == "ok":
        return f"{against}."
    if judgement.verdict == "possible_drop":
        return f"{against}. {_what_would_settle(batches)}"
    if not judgement.evidence:
        return f"{against}, which is past the threshold."
    if len(judgement.evidence) == 1:
        return f"{against}, which is more than sampling noise explains."
    weeks = f"{judgement.evidence[0]} to {judgement.evidence[-1]}"
    return f"{against}. Taken together, {weeks} are lower than sampling noise explains."


def explain_shortfall(tally: Tally) -> str:
    blank = tally.sampled - tally.reviewed
    progress = f"{tally.reviewed} of {tally.sampled} requests are reviewed"
    remedy = "Where no passage is relevant, mark one as no, or the question as unanswerable."
    if tally.shortfall == "only_hits":
        return (
            f"{progress}, and only hits are marked. The {blank} left blank may be the misses, "
            f"and leaving them out would make recall look too high. {remedy}"
        )
    if tally.shortfall == "skipped":
        return (
            f"{progress}, with {tally.skipped} passed over. Those left blank tend to be "
            f"misses, and leaving them out would make recall look too high. {remedy}"
        )
    return f"{progress}. A verdict needs at least {math.ceil(LEAST_REVIEWED * tally.sampled)}."


def describe_baseline(baseline: WeeklyBaseline) -> str:
    """Where it comes from, to follow its value."""
    if not baseline.weeks:
        return "set by hand"
    first, last = baseline.weeks[0], baseline.weeks[-1]
    weeks = str(first) if first == last else f"{len(baseline.weeks)} weeks, {first} to {last}"
    how = {"learning": "being learned", "learned": "learned", "set": "set"}
    return f"{how[baseline.source]} from {baseline.labels} labels in {weeks}"


def metric_notes(metrics: Collection[str]) -> list[str]:
    note = "{} counts any passage of the right source document as found."
    return [note.format(name) for name in metrics if name.startswith("document_")]


def _relative(change: float | None) -> str:
    if change is None:
        # Nothing is a share of a baseline of 0.
        return "no lower than"
    if abs(change) < 0.0005:
        return "level with"
    return f"{abs(change):.1%} {'under' if change < 0 else 'over'}"


def _what_would_settle(batches: Sequence[Tally]) -> str:
    sample, top_up = batches[0], batches[1] if len(batches) > 1 else None
    if top_up and top_up.reviewed and not top_up.shortfall:
        labels = sample.reviewed + top_up.reviewed
        return f"Even {labels} labels cannot settle it. They will be pooled with next week's."
    doubt = f"{sample.reviewed} labels cannot settle whether that is real or chance."
    if not (top_up and top_up.sampled):
        return f"{doubt} They will be pooled with next week's."
    if top_up.reviewed:
        return f"{doubt} The top-up does not count yet: {explain_shortfall(top_up)}"
    return f"{doubt} An optional top-up of {top_up.sampled} more requests is in the queue."
