"""Tells when labelled questions have lost their answers faster than they usually do.

The unit of evidence is a distinct question, however often it is asked. Those that found an answer
before some moment and have been asked since are set against how often such a question has lost it
from one request to the next at other times.
"""

from dataclasses import dataclass

import numpy as np

from monitor.quality.ranking import Floats, Ints, Mask

DAY_MS = 86_400_000
LONGEST_ONSET_MS = 7 * DAY_MS
FEWEST_LOST = 3
LEAST_DROP = 0.05
CHANCE = 1e-3
# Where answers also come back by themselves, every hour is a new chance of a false alarm.
CHANCE_AMID_NOISE = 1e-5
CHANCE_OF_A_SWAP = 0.005
# A living corpus replaces passages, which is no fault even if it has not been seen before.
USUAL_CHURN = 0.005
CHURN_A_DAY = 0.01
# With no history, one answer in ten is taken to come and go.
PRIOR_LOST, PRIOR_KEPT = 1, 9
MOST_TRIALS = 300
RECOVERED_SHARE = 0.8


@dataclass(frozen=True)
class Loss:
    began_ms: int
    asked: int
    """Questions that had an answer, and were asked again."""
    recall_before: float
    recall_after: float
    lost: Ints
    """For each question that fell, its newest sighting."""
    lost_before: Floats
    chance: float


class Sightings:
    """Each time that a question was asked, by question (numbered from 0) and then by time."""

    def __init__(self, question: Ints, seen_ms: Ints, recall: Floats) -> None:
        self.question, self.seen_ms, self.recall = question, seen_ms, recall
        self._starts = np.flatnonzero(np.diff(question, prepend=-1))
        self._origin = int(seen_ms.min()) - 1
        self._span = int(seen_ms.max()) - self._origin + 1
        self._keys = question * self._span + (seen_ms - self._origin)
        follows = np.diff(question, prepend=-1) == 0
        previous = np.roll(recall, 1)
        fell = follows & (recall < previous)
        self._falls = np.cumsum(fell)
        self._trials = np.cumsum(follows & (previous > 0))
        self._fall_ms = np.sort(seen_ms[fell])
        has_fallen = self._falls > self._falls[self._starts][question]
        self._return_ms = np.sort(seen_ms[has_fallen & (recall > previous)])

    def loss_at(self, at_ms: int, not_before_ms: int) -> Loss | None:
        """The least likely loss that has begun since `not_before_ms`, if chance is ruled out."""
        earliest = max(not_before_ms, at_ms - LONGEST_ONSET_MS)
        first, end = np.searchsorted(self._fall_ms, [earliest, at_ms], side="right")
        if end - first < FEWEST_LOST:
            return None
        latest = self._newest(at_ms)
        # Onsets are tried at falls further and further back.
        back = np.geomspace(FEWEST_LOST, end - first, 12).round().astype(int)
        losses = [self._loss(int(ms), at_ms, latest) for ms in np.unique(self._fall_ms[end - back])]
        returns = np.searchsorted(self._return_ms, [earliest, at_ms], side="right")
        limit = CHANCE_AMID_NOISE if returns[1] > returns[0] else CHANCE
        unlikely = [loss for loss in losses if loss and loss.chance <= limit]
        return min(unlikely, key=lambda loss: loss.chance, default=None)

    def recovered_at(self, at_ms: int, questions: Ints, before: Floats) -> bool:
        """Judged on the more recently asked half, since a rare question may not come again."""
        latest = self._newest(at_ms)[questions]
        recent = np.argsort(-self.seen_ms[latest])[: max(FEWEST_LOST, len(latest) // 2)]
        return bool(np.mean(self.recall[latest[recent]] >= before[recent]) >= RECOVERED_SHARE)

    def _newest(self, at_ms: int) -> Ints:
        """Each question's newest sighting by then. Before its own start, where it has none."""
        offset = np.clip(at_ms - self._origin, 0, self._span - 1)
        wanted = self.question[self._starts] * self._span + offset
        return np.asarray(np.searchsorted(self._keys, wanted, side="right") - 1)

    def _loss(self, began_ms: int, at_ms: int, latest: Ints) -> Loss | None:
        earlier = self._newest(began_ms - 1)
        known = earlier >= self._starts
        paired = known & (latest > earlier)
        before, after = self.recall[earlier[paired]], self.recall[latest[paired]]
        fell = after < before
        lost, asked = int(fell.sum()), int((before > 0).sum())
        if lost < FEWEST_LOST or after.sum() > before.sum() * (1 - LEAST_DROP):
            return None
        # The change may have come a little before the onset that is being tried.
        day_before = self._newest(began_ms - DAY_MS)
        gained = (day_before >= self._starts) & (self.recall[latest] > self.recall[day_before])
        gained[paired] |= after > before
        if _could_be_a_fair_swap(lost, int(gained.sum())):
            return None
        rate, weight = self._usual_rate(earlier, latest, known, paired)
        rate = min(rate + USUAL_CHURN + CHURN_A_DAY * (at_ms - began_ms) / DAY_MS, 1)
        usual = (PRIOR_LOST + rate * weight, PRIOR_KEPT + (1 - rate) * weight)
        chance = _chance_of_at_least(lost, asked, *usual)
        means = float(before.mean()), float(after.mean())
        return Loss(began_ms, asked, *means, latest[paired][fell], before[fell], chance)

    def _usual_rate(
        self, earlier: Ints, latest: Ints, known: Mask, paired: Mask
    ) -> tuple[float, float]:
        """The share of repeats that lost an answer, and how many repeats that is worth.

        Every step counts but the one across the onset, so a short history is no bar.
        """

        def steps(running_count: Ints) -> Ints:
            across = np.zeros(len(latest), np.int64)
            across[paired] = running_count[earlier[paired] + 1] - running_count[earlier[paired]]
            return (running_count[latest] - running_count[self._starts] - across)[known]

        trials = steps(self._trials)
        tried = trials > 0
        if not tried.any():
            return 0, 0
        rates = steps(self._falls)[tried] / trials[tried]
        weight = min(len(rates) ** 2 / (1 / trials[tried]).sum(), MOST_TRIALS)
        return float(rates.mean()), float(weight)


def _could_be_a_fair_swap(lost: int, gained: int) -> bool:
    """Noise, or a different retriever that is just as good, gains as many answers as it loses."""
    from scipy.special import bdtr

    return gained > 0 and bool(bdtr(gained, lost + gained, 0.5) > CHANCE_OF_A_SWAP)


def _chance_of_at_least(lost: int, asked: int, alpha: float, beta: float) -> float:
    """The beta-binomial's tail, which allows for the usual rate itself being uncertain."""
    from scipy.special import betaln

    counts = np.arange(lost, asked + 1)
    ways = -betaln(counts + 1, asked - counts + 1) - np.log(asked + 1)
    shares = betaln(counts + alpha, asked - counts + beta) - betaln(alpha, beta)
    return float(np.exp(ways + shares).sum())
