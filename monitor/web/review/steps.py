"""Which request of a queue a reviewer sees next."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from monitor.review.cards import Entry

_LEFT_OPEN = timedelta(minutes=5)


@dataclass
class OpenRequests:
    """What each reviewer has on screen, so that two who work at once are not given the same."""

    _by_reviewer: dict[str, tuple[int, datetime]] = field(default_factory=dict)

    def note(self, reviewer: str, seq: int, now: datetime) -> None:
        self._by_reviewer[reviewer] = seq, now

    def of_others(self, reviewer: str, now: datetime) -> set[int]:
        return {
            seq
            for other, (seq, since) in self._by_reviewer.copy().items()
            if other != reviewer and now - since < _LEFT_OPEN
        }


@dataclass(frozen=True)
class Steps:
    """A step of None is the summary at the end of the queue."""

    entries: Sequence[Entry]
    reviewer: str
    second_opinion: bool
    taken: Collection[int]

    def is_done(self, entry: Entry) -> bool:
        return self.reviewer in entry.reviewers if self.second_opinion else entry.reviewed

    def count_done(self, entries: Sequence[Entry]) -> int:
        return sum(map(self.is_done, entries))

    @property
    def has_others_work(self) -> bool:
        return any(e.reviewed and self.reviewer not in e.reviewers for e in self.entries)

    def first(self, *, top_up: bool) -> Entry | None:
        return self._free([e for e in self.entries if e.top_up == top_up and not self.is_done(e)])

    def batch_of(self, entry: Entry) -> list[Entry]:
        return [other for other in self.entries if other.top_up == entry.top_up]

    def next_to_do(self, entry: Entry) -> Entry | None:
        """Never from the sample into the top-up, which is optional."""
        batch = self.batch_of(entry)
        later = batch[batch.index(entry) + 1 :]
        return self._free([other for other in later if not self.is_done(other)])

    def beside(self, entry: Entry, offset: int) -> Entry | None:
        batch = self.batch_of(entry)
        index = max(0, batch.index(entry) + offset)
        return batch[index] if index < len(batch) else None

    def _free(self, entries: Sequence[Entry]) -> Entry | None:
        free = [entry for entry in entries if entry.seq not in self.taken]
        return next(iter(free or entries), None)
