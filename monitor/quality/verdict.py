"""Whether weekly recall has fallen: a pure function of the weeks' labels, taken in order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

from monitor.quality.tally import Recalls
from monitor.weeks import Week

Verdict = Literal["no_data", "incomplete", "learning", "ok", "possible_drop", "drop"]

# The standard errors that make a drop, for one to four weeks pooled. Long poolings need more:
# they mostly repeat each other, so one lucky baseline would fail them week after week.
EVIDENCE_FOR_DROP = (2.25, 2.25, 3.0, 3.0)
# How much of a pooled fall the newest week must show, so that one very bad week does not condemn
# the ordinary weeks after it.
LEAST_SHARE_OF_FALL = 0.75


@dataclass(frozen=True)
class Rule:
    drop_threshold: float = 0.05
    baseline_weeks: int = 8
    needs_evidence: bool = True
    extra_evidence: float = 0
    """Further standard errors, where several figures are watched and each could raise an alarm."""


@dataclass(frozen=True)
class WeeklyBaseline:
    value: float
    labels: int
    """How many labelled requests it rests on. With 0 it was typed, and is taken as exact."""
    weeks: tuple[Week, ...]
    source: Literal["learning", "learned", "set"]


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    baseline: WeeklyBaseline | None
    evidence: tuple[Week, ...] = ()
    """The weeks that together put a drop beyond sampling noise."""


@dataclass
class Referee:
    """Judges weeks one after another, and learns the baseline from the good ones."""

    rule: Rule
    """May be replaced between weeks."""
    fixed: WeeklyBaseline | None = None
    _good: dict[Week, Recalls] = field(default_factory=dict)
    _recent: dict[Week, Recalls] = field(default_factory=dict)
    """The weeks that may be pooled with the next one, oldest first."""
    _doubtful: dict[Week, Recalls] = field(default_factory=dict)
    """A low week, kept out of the baseline until the next one fails to confirm it. Leaving it
    out for good would make the baseline too high."""
    _dropped: bool = False

    @property
    def baseline(self) -> WeeklyBaseline | None:
        return self._baseline_without(())

    def judge(self, week: Week, recalls: Recalls) -> Judgement:
        baseline = self.baseline
        if baseline is None:
            return Judgement("learning", None)
        if not self._is_low(recalls.mean, baseline):
            return Judgement("ok", baseline)
        if not self.rule.needs_evidence:
            return Judgement("drop", baseline)
        earlier = list(self._recent)
        for start in range(len(earlier), -1, -1):
            if self._shows_drop(earlier[start:], recalls):
                return Judgement("drop", baseline, (*earlier[start:], week))
        return Judgement("possible_drop", baseline)

    def record(self, week: Week, recalls: Recalls, verdict: Verdict) -> None:
        if verdict == "drop":
            self._dropped, self._doubtful = True, {}
        elif verdict != "possible_drop":
            if self._dropped:
                # A fault that has ended is no evidence about later weeks.
                self._dropped, self._recent = False, {}
            self._good |= self._doubtful | {week: recalls}
            self._doubtful = {}
        elif not self._dropped:
            self._good |= self._doubtful
            self._doubtful = {week: recalls}
        recent = [*self._recent.items(), (week, recalls)]
        self._recent = dict(recent[1 - len(EVIDENCE_FOR_DROP) :])

    def _shows_drop(self, earlier: Sequence[Week], recalls: Recalls) -> bool:
        baseline = self._baseline_without(earlier)
        if baseline is None:
            return False
        pooled = recalls + Recalls.pooled(self._recent[week] for week in earlier)
        return (
            self._is_low(pooled.mean, baseline)
            and baseline.value - recalls.mean
            >= LEAST_SHARE_OF_FALL * (baseline.value - pooled.mean)
            and standard_errors_under(pooled, baseline)
            >= EVIDENCE_FOR_DROP[len(earlier)] + self.rule.extra_evidence
        )

    def _baseline_without(self, excluded: Sequence[Week]) -> WeeklyBaseline | None:
        """Weeks cannot be compared with a baseline that they are part of."""
        if self.fixed:
            return None if set(excluded) & set(self.fixed.weeks) else self.fixed
        first = islice(self._good, self.rule.baseline_weeks)
        weeks = tuple(week for week in first if week not in excluded)
        if not weeks:
            return None
        pooled = Recalls.pooled(self._good[week] for week in weeks)
        full = len(self._good) >= self.rule.baseline_weeks
        return WeeklyBaseline(pooled.mean, pooled.count, weeks, "learned" if full else "learning")

    def _is_low(self, recall: float, baseline: WeeklyBaseline) -> bool:
        # Rounded, so that 0.76 is exactly 5% under 0.80 and not more.
        return round(recall - baseline.value * (1 - self.rule.drop_threshold), 9) < 0


def standard_errors_under(recalls: Recalls, baseline: WeeklyBaseline) -> float:
    """The signed root of a binomial likelihood ratio, which holds up near a recall of 1."""
    count = recalls.count
    # Half a hit is granted, since whole requests make small samples look more extreme.
    mean = (recalls.total + 0.5) / count
    if mean >= baseline.value:
        return 0.0
    common = baseline.value
    if baseline.labels:
        common = (mean * count + baseline.value * baseline.labels) / (count + baseline.labels)
    deviance = count * _divergence(mean, common)
    deviance += baseline.labels * _divergence(baseline.value, common)
    return math.sqrt(max(0.0, 2 * deviance / _dispersion(recalls)))


def _divergence(observed: float, expected: float) -> float:
    pairs = [(observed, expected), (1 - observed, 1 - expected)]
    return sum(seen * math.log(seen / max(due, 1e-12)) for seen, due in pairs if seen > 0)


def _dispersion(recalls: Recalls) -> float:
    """The variance as a share of that of all-or-nothing recalls, with one of each added."""
    padded = recalls + Recalls.of([0.0, 1.0])
    return (padded.squares / padded.count - padded.mean**2) / (padded.mean * (1 - padded.mean))
