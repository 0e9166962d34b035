"""Which request of a queue a reviewer sees next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from monitor.review.cards import Entry, Part

Shown = int | Literal["first", "summary"]
Move = Literal["next", "forward", "back"]


@dataclass(frozen=True)
class Steps:
    """A step of None is the summary at the end of the queue."""

    entries: Sequence[Entry]
    reviewer: str
    second_opinion: bool
    taken: Mapping[int, Sequence[str]]
    """By seq: who else has it open."""

    def is_done(self, entry: Entry) -> bool:
        return self.reviewer in entry.reviewers if self.second_opinion else entry.reviewed

    def count_done(self, entries: Sequence[Entry]) -> int:
        return sum(map(self.is_done, entries))

    @property
    def has_others_work(self) -> bool:
        return any(e.reviewed and self.reviewer not in e.reviewers for e in self.entries)

    def batch_of(self, entry: Entry) -> list[Entry]:
        return [other for other in self.entries if other.part == entry.part]

    def left(self, part: Part) -> list[Entry]:
        """Still to do, with those that someone else has open last."""
        left = [e for e in self.entries if e.part == part and not self.is_done(e)]
        return sorted(left, key=lambda entry: entry.seq in self.taken)

    def reached(self, shown: Shown, move: Move | None) -> Entry | None:
        """A move passes over others' requests, and never leads into another part of the queue."""
        if shown == "first":
            # The summary offers a choice where there is one.
            extras = [] if self.left("top_up") else self.left("extra")
            return next(filter(self._is_free, self.left("sample") or extras), None)
        entry = next((each for each in self.entries if each.seq == shown), None)
        if entry is None:
            return self._last() if move == "back" else None
        if move is None:
            return entry
        batch = self.batch_of(entry)
        before, after = batch[: batch.index(entry)], batch[batch.index(entry) + 1 :]
        if move == "back":
            return next(filter(self._is_own_or_free, reversed(before)), entry)
        return next(filter(self._is_free if move == "next" else self._is_own_or_free, after), None)

    def _last(self) -> Entry | None:
        """From the summary. A top-up that the reviewer has not begun is left alone."""
        own = [each for each in self.entries if self.reviewer in each.reviewers]
        batch = self.batch_of(own[-1] if own else self.entries[0]) if self.entries else []
        return next(filter(self._is_own_or_free, reversed(batch)), None)

    def _is_free(self, entry: Entry) -> bool:
        # A second opinion is meant to be on the same request as someone else's.
        return not self.is_done(entry) and (self.second_opinion or entry.seq not in self.taken)

    def _is_own_or_free(self, entry: Entry) -> bool:
        return self.reviewer in entry.reviewers or self._is_free(entry)
