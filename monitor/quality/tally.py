"""Sums of a review's labels, and whether enough was reviewed for them to be believed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

LEAST_REVIEWED = 0.8
# Even if all of these were misses, they could not move recall by as much as a drop.
MOST_SKIPPED = 0.05

Shortfall = Literal["too_few", "only_hits", "skipped"]


@dataclass(frozen=True)
class Recalls:
    """The recall of some requests, in a form that adds up."""

    count: int = 0
    total: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, values: Sequence[float]) -> "Recalls":
        return cls(len(values), sum(values), sum(value**2 for value in values))

    @classmethod
    def pooled(cls, parts: Iterable["Recalls"]) -> "Recalls":
        return sum(parts, cls())

    def __add__(self, other: "Recalls") -> "Recalls":
        return Recalls(
            self.count + other.count, self.total + other.total, self.squares + other.squares
        )

    @property
    def mean(self) -> float:
        return self.total / self.count


@dataclass(frozen=True)
class WeekLabels:
    """What a week's verdict rests on."""

    recalls: Recalls = Recalls()
    reviewed: int = 0

    @classmethod
    def pooled(cls, parts: Iterable["WeekLabels"]) -> "WeekLabels":
        return sum(parts, cls())

    def __add__(self, other: "WeekLabels") -> "WeekLabels":
        return WeekLabels(self.recalls + other.recalls, self.reviewed + other.reviewed)

    @property
    def answerable(self) -> Recalls:
        """1 for each question that is answerable, and 0 for the others."""
        return Recalls(self.reviewed, self.recalls.count, self.recalls.count)


@dataclass(frozen=True)
class Tally:
    """One batch of a week's queue: the sample, or its top-up."""

    sampled: int
    reviewed: int = 0
    skipped: int = 0
    """Left blank although a later request was reviewed."""
    misses: int = 0
    """Answerable, with no shown passage marked relevant."""
    recalls: Recalls = Recalls()

    @property
    def unanswerable(self) -> int:
        return self.reviewed - self.recalls.count

    @property
    def shortfall(self) -> Shortfall | None:
        """Why the batch cannot be used yet.

        The queue is in random order, so stopping early is harmless. Passing over requests is
        not: those passed over tend to be the misses.
        """
        if self.reviewed == self.sampled:
            return None
        if self.recalls.count and not self.misses and self.skipped:
            return "only_hits"
        if self.reviewed < LEAST_REVIEWED * self.sampled:
            return "too_few"
        if not self.misses:
            return "only_hits"
        if self.skipped > min(self.misses / 2, MOST_SKIPPED * self.sampled):
            return "skipped"
        return None
