"""What reviewers say about a request, and how several opinions become one."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations


@dataclass(frozen=True)
class Label:
    """One reviewer's marks on one request. A passage without a mark counts as not relevant."""

    reviewer: str
    relevant: frozenset[str] = frozenset()
    not_relevant: frozenset[str] = frozenset()
    missing: frozenset[str] = frozenset()
    """Relevant passages that were not shown."""
    none_relevant: bool = False
    unanswerable: bool = False
    notes: str = ""
    text_hashes: Mapping[str, int | None] = field(default_factory=dict, compare=False)
    """Every passage that the reviewer saw or named, with the hash of its text at the time."""

    @property
    def reviewed(self) -> bool:
        marks = self.relevant or self.not_relevant or self.missing
        return bool(marks or self.none_relevant or self.unanswerable)

    def mark(self, doc_id: str) -> bool | None:
        if doc_id in self.relevant or doc_id in self.missing:
            return True
        return False if doc_id in self.not_relevant else None


@dataclass(frozen=True)
class Settled:
    relevant: frozenset[str]
    """With the passages named as missing."""
    unanswerable: bool


@dataclass(frozen=True)
class Agreement:
    requests: int
    passages: int
    """Passages compared, once for each pair of reviewers."""
    share: float
    kappa: float | None
    """Agreement beyond chance. None where every mark was the same."""
    conflicts: int
    """Requests on which the reviewers differ."""


def settle(labels: Sequence[Label]) -> Settled | None:
    """The majority decides, and the latest label breaks a tie. Labels come oldest first.

    A missing passage counts if anyone names it, since the others never saw it.
    """
    voters = [label for label in labels if label.reviewed]
    if not voters:
        return None
    if carried([label.unanswerable for label in voters]):
        return Settled(frozenset(), unanswerable=True)
    voters = [label for label in voters if not label.unanswerable]
    marked = {doc for label in voters for doc in label.relevant}
    relevant = {doc for doc in marked if carried([doc in label.relevant for label in voters])}
    return Settled(frozenset(relevant).union(*(label.missing for label in voters)), False)


def carried(votes: Sequence[bool]) -> bool:
    """By majority, or in a tie by the last vote."""
    lead = 2 * sum(votes) - len(votes)
    return lead > 0 if lead else votes[-1]


def agreement(requests: Iterable[tuple[Collection[str], Sequence[Label]]]) -> Agreement | None:
    """Over the passages shown for each request that more than one reviewer labelled."""
    shared = conflicts = compared = differing = positive = 0
    for shown, labels in requests:
        voters = [label for label in labels if label.reviewed]
        if len(voters) < 2:
            continue
        shared += 1
        conflicts += len({(label.relevant, label.unanswerable) for label in voters}) > 1
        for first, second in combinations(voters, 2):
            compared += len(shown)
            differing += len(first.relevant ^ second.relevant)
            positive += len(first.relevant) + len(second.relevant)
    if not compared:
        return None
    rate = positive / (2 * compared)
    by_chance = 2 * rate * (1 - rate)
    kappa = 1 - differing / compared / by_chance if by_chance else None
    return Agreement(shared, compared, 1 - differing / compared, kappa, conflicts)
