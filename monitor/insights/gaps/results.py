"""What the search for gaps finds."""

from dataclasses import dataclass
from typing import Literal

from monitor.weeks import Week

MOST_GAPS = 50

Trend = Literal["new", "rising", "steady", "falling"]
Signal = Literal["empty", "refusals", "labels", "thumbs", "relevance", "scores", "word_match"]


@dataclass(frozen=True)
class GapQuestion:
    seq: int
    request_id: str
    query: str


@dataclass(frozen=True)
class GapReason:
    signal: Signal
    text: str


@dataclass(frozen=True)
class NearestDocument:
    doc_id: str
    """The passage of it that was retrieved most."""
    source: str | None
    share: float
    """Of the group's requests that retrieved it. 0 where it only has the group's words."""
    title: str | None = None
    text: str | None = None


@dataclass(frozen=True)
class GapGroup:
    title: str
    requests: int
    failing: int
    """A cautious estimate: it is likelier to be too low than too high."""
    confirmed: bool
    """Whether a fifth or more fail almost surely. Scores and word match alone never show that."""
    trend: Trend | None
    """Of its share of all requests. None where earlier weeks cannot tell."""
    earlier: list[int | None]
    """Its requests in the weeks before, oldest first. None for a week with nothing stored."""
    reasons: list[GapReason]
    examples: list[str]
    """The request ids of the first ten `questions`."""
    questions: list[GapQuestion]
    """Typical ones that are likely to have failed. Repeats come last."""
    documents: list[NearestDocument]


@dataclass(frozen=True)
class WeekGaps:
    pipeline: str
    week: Week
    requests: int
    """Those that are still stored."""
    grouped: int
    """Where it is fewer than `requests`, each group's counts are estimates."""
    signals: list[Signal]
    """The kinds of evidence that the week has."""
    gaps: list[GapGroup]
    """The most failing requests first."""
