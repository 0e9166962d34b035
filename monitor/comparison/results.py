"""What is asked of a comparison, and what it gives."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from monitor.weeks import Week

Source = Literal["labels", "traffic", "judge", "local", "logged"]
Unit = Literal["share", "ms", "score"]
Verdict = Literal["better", "worse", "higher", "lower", "unclear", "unknown"]
Outcome = Literal["better", "worse", "mixed", "differs", "unclear"]


@dataclass(frozen=True)
class Question:
    tag: str
    pipeline: str | None = None
    values: tuple[str, ...] = ()
    """By default, the busiest."""
    baseline: str | None = None
    """The value that the others are held against."""
    since: date | None = None
    until: date | None = None
    """The last day. By default that of the newest request."""
    week: Week | None = None


@dataclass(frozen=True)
class TagValue:
    value: str
    requests: int
    first_at: datetime
    last_at: datetime


@dataclass(frozen=True)
class Figure:
    value: float | None
    count: int
    """The requests that it was read from."""


@dataclass(frozen=True)
class Difference:
    measure: str
    source: Source
    title: str
    unit: Unit
    baseline: Figure
    candidate: Figure
    difference: float | None
    """The candidate's figure less the baseline's."""
    low: float | None
    high: float | None
    """In 95 of 100 comparisons, all the intervals hold at once."""
    verdict: Verdict
    """It is `higher` or `lower` where that cannot be called better or worse, `unclear` where the
    interval holds 0, and `unknown` where there is no interval."""


@dataclass(frozen=True)
class LabelNeed:
    """What it would take for the labels to tell, for both values together."""

    difference: float
    """In recall. If it is real, the labels would show it about three times in four."""
    more: int
    queued: int
    """Of those, the ones that already wait for review."""
    available: int
    """Requests that could still be queued."""


@dataclass(frozen=True)
class Contrast:
    """One value against the baseline, over the time in which both ran."""

    value: str
    outcome: Outcome
    """It `differs` where only latency does, or what cannot be called better or worse."""
    summary: str
    side_by_side: bool
    """False where they ran at different times, so that nothing is called better or worse."""
    requests: int
    baseline_requests: int
    differences: list[Difference]
    labels_needed: LabelNeed | None
    """None where the labels already tell."""
    about_labels: str | None
    notes: list[str]


@dataclass(frozen=True)
class Comparison:
    pipeline: str
    tag: str
    since: date
    until: date
    baseline: str
    values: list[TagValue]
    """The baseline first."""
    contrasts: list[Contrast]
    to_queue: int
    """How many requests `queue_labels` would add. No more than 1,000 wait for one tag."""
    review_week: Week | None
    """Names the queue in which requests drawn for this tag wait, if any do."""
    notes: list[str]
