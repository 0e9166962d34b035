"""A week's verdict in plain sentences, the same in the terminal, on the pages and in alerts."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from monitor.quality.tally import LEAST_REVIEWED, Tally
from monitor.quality.verdict import LOW, Judgement, WeeklyBaseline

if TYPE_CHECKING:
    from monitor.review.history import WeekResult
    from monitor.review.report import Report

_DOWNTIMES_LISTED = 5
DRAWN_EARLY = "The sample was drawn before the week was over, and covers only requests until then."
_ACCEPT = "If the marks are right and that is normal, make this week the baseline."


def headline(result: "WeekResult") -> str:
    """To follow a colon."""
    if not result.reason:
        return "recall is ok" if result.verdict == "ok" else "learning the baseline"
    what = "drop in recall" if result.reason == "recall" else "surge of unanswerable questions"
    return what if result.verdict == "drop" else f"possible {what}"


def explain(result: "WeekResult") -> str:
    return " ".join([*_sentences(result), *([DRAWN_EARLY] if result.drawn_early else [])])


def _sentences(result: "WeekResult") -> Iterator[str]:
    judgement = result.judgement
    if not result.batches:
        yield "No sample has been drawn for this week."
    elif result.verdict == "no_data":
        yield "Every reviewed question was unanswerable, so there is no recall to measure."
    elif result.verdict == "incomplete":
        yield explain_shortfall(result.batches[0])
    else:
        figures = [_recall(result)]
        if judgement.answerable.verdict in LOW:
            figures.insert(0 if result.reason == "unanswerable" else 1, _surge(result))
        yield from figures
        if incident := result.cited_incident:
            title = incident.title.rstrip(".")
            yield f"Incident {incident.id}, found without labels, was open that week: {title}."
        if judgement.wants_labels:
            yield _what_would_settle(result.batches)


def _recall(result: "WeekResult") -> str:
    judgement, baseline = result.judgement.recall, result.baseline
    surge = result.judgement.answerable.verdict in LOW
    if judgement.verdict == "no_data":
        return "There is no recall to measure."
    if baseline is None and surge:
        return "Recall has no baseline yet."
    if baseline is None:
        return "There is no baseline yet. It is learned from this week and the next good ones."
    subject = "Recall, which leaves unanswerable questions out," if surge else "Recall"
    against = f"{subject} is {_relative(result.change)} the baseline of {baseline.value:.2f}"
    return against + _how_sure(judgement)


def _surge(result: "WeekResult") -> str:
    usual = result.unanswerable_baseline
    count = f"{result.unanswerable} of {result.reviewed} questions are unanswerable"
    if usual is None:
        return f"{count}, and no earlier week shows that so many are usual. {_ACCEPT}"
    against = f"{count} ({result.unanswerable / result.reviewed:.0%}, against a usual {usual:.0%})"
    if result.judgement.relabelled:
        doubt = "As much is found as before, so misses may have been marked as unanswerable."
        return f"{against}. {doubt} {_ACCEPT}"
    return against + _how_sure(result.judgement.answerable)


def _how_sure(judgement: Judgement) -> str:
    """The end of a sentence that gives a figure."""
    if judgement.verdict != "drop":
        return "."
    if not judgement.evidence:
        return ", which is past the threshold."
    if judgement.needed_incident:
        return ", which is more than sampling noise explains in a week with an incident."
    if len(judgement.evidence) == 1:
        return ", which is more than sampling noise explains."
    weeks = f"{judgement.evidence[0]} to {judgement.evidence[-1]}"
    return f". Taken together, {weeks} are worse than sampling noise explains."


def explain_shortfall(tally: Tally) -> str:
    blank = tally.sampled - tally.reviewed
    progress = f"{tally.reviewed} of {tally.sampled} requests are reviewed"
    remedy = "Where no passage is relevant, mark one as no, or the question as unanswerable."
    if tally.shortfall == "only_hits":
        marked = "hits and unanswerable questions" if tally.unanswerable else "hits"
        return (
            f"{progress}, and only {marked} are marked. The {blank} left blank may be the misses, "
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


def describe_unanswerable(result: "WeekResult") -> str:
    usual = result.unanswerable_baseline
    count = f"{result.unanswerable or 'no'} unanswerable"
    return count if usual is None else f"{count} (usually {usual:.0%})"


def describe_tags(tags: Mapping[str, str]) -> list[str]:
    """The tenant first."""
    return [f"{name}={tags[name]}" for name in sorted(tags, key=lambda n: (n != "tenant", n))]


def top_up_left_out(result: "WeekResult") -> str | None:
    top_up = result.top_up
    if not (top_up and top_up.reviewed) or top_up.counted:
        return None
    progress = f"{top_up.reviewed} of its {top_up.sampled} requests are reviewed"
    return f"The top-up does not count yet ({progress}), so only its notes are in this report."


def downtime_notes(report: "Report") -> list[str]:
    longest = sorted(report.downtime, key=lambda one: one.start - one.end)[:_DOWNTIMES_LISTED]
    notes = [one.description for one in report.downtime if one in longest]
    if others := len(report.downtime) - len(longest):
        notes.append(f"Shorter downtimes, not listed: {others}.")
    if any(one.requests == 0 for one in report.downtime):
        notes.append("The figures and the verdict leave out the time of which nothing is known.")
    return notes


def ratings_left_out(report: "Report") -> str | None:
    if report.requests_kept >= report.requests:
        return None
    removed = report.requests - report.requests_kept
    return (
        f"{removed:,} of the week's {report.requests:,} requests are no longer stored, nor are any "
        "ratings of them."
        + (" These figures cover only the rest, and not the week." if report.feedback else "")
    )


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
