"""Whether a weekly figure has fallen: a pure function of the weeks' labels, taken in order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import Literal

from monitor.quality.tally import Recalls
from monitor.weeks import Week

Verdict = Literal["no_data", "incomplete", "learning", "ok", "possible_drop", "drop"]

LOW: tuple[Verdict, ...] = ("possible_drop", "drop")

# The version of the rule. A week keeps the one of its first verdict, so whatever could change a
# verdict needs a new one, and a migration that adds the weeks judged so far to rule_versions.
# Version 1 pools weeks with an earlier fault, and looks at neither incidents nor unanswerables.
VERSION = 2

# The standard errors that make a drop, for one to four weeks pooled. Long poolings need more:
# they mostly repeat each other, so one lucky baseline would fail them week after week.
EVIDENCE_FOR_DROP = (2.25, 2.25, 3.0, 3.0)
# Enough in a week with an incident, since few healthy weeks have one.
EVIDENCE_WITH_INCIDENT = 1.25
# What the newest week must show by itself, as a share of a pooled fall and in standard errors,
# so that a bad week does not condemn the ordinary weeks after it.
LEAST_SHARE_OF_FALL = 0.75
LEAST_OWN_EVIDENCE = 1.25


@dataclass(frozen=True)
class Rule:
    drop_threshold: float = 0.05
    baseline_weeks: int = 8
    needs_evidence: bool = True
    extra_evidence: float = 0
    """Further standard errors, where several figures are watched and each could raise an alarm."""
    version: int = VERSION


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
    needed_incident: bool = False
    """Whether the labels alone would have left it a possible drop."""


@dataclass(frozen=True)
class _Judged:
    recalls: Recalls
    verdict: Verdict
    incident: bool


@dataclass
class Referee:
    """Judges weeks one after another, and learns the baseline from the good ones."""

    rule: Rule
    """May be replaced between weeks."""
    fixed: WeeklyBaseline | None = None
    _good: dict[Week, Recalls] = field(default_factory=dict)
    _recent: dict[Week, _Judged] = field(default_factory=dict)
    """The weeks that may be pooled with the next one, oldest first."""
    _doubtful: dict[Week, Recalls] = field(default_factory=dict)
    """A low week, kept out of the baseline until the next one fails to confirm it. Leaving it
    out for good would make the baseline too high."""
    _dropped: bool = False

    @property
    def baseline(self) -> WeeklyBaseline | None:
        return self._baseline_without(())

    def judge(self, week: Week, recalls: Recalls, *, incident: bool = False) -> Judgement:
        """`incident` says that a fault was seen in that week without labels."""
        baseline = self.baseline
        if baseline is None:
            return Judgement("learning", None)
        if not is_low(recalls.mean, baseline.value, self.rule):
            return Judgement("ok", baseline)
        if not self.rule.needs_evidence:
            return Judgement("drop", baseline)
        own = standard_errors_under(recalls, baseline)
        earlier = self._poolable(own, incident)
        for start in range(len(earlier), -1, -1):
            if self._shows_drop(earlier[start:], recalls):
                return Judgement("drop", baseline, (*earlier[start:], week))
        if incident and own >= EVIDENCE_WITH_INCIDENT + self.rule.extra_evidence:
            return Judgement("drop", baseline, (week,), needed_incident=True)
        return Judgement("possible_drop", baseline)

    def record(
        self, week: Week, recalls: Recalls, verdict: Verdict, *, incident: bool = False
    ) -> None:
        own = {week: recalls} if recalls.count else {}
        if verdict == "drop":
            self._dropped, self._doubtful = True, {}
        elif verdict != "possible_drop":
            if self._dropped:
                # A fault that has ended is no evidence about later weeks.
                self._dropped, self._recent = False, {}
            self._good |= self._doubtful | own
            self._doubtful = {}
        elif not self._dropped:
            self._good |= self._doubtful
            self._doubtful = {} if incident else own
        recent = [*self._recent.items(), (week, _Judged(recalls, verdict, incident))]
        self._recent = dict(recent[1 - len(EVIDENCE_FOR_DROP) :])

    def _poolable(self, own_evidence: float, incident: bool) -> list[Week]:
        """The weeks since the last fault that is known: a drop, or an incident that is over."""
        if self.rule.version == 1:
            return list(self._recent)
        if own_evidence < LEAST_OWN_EVIDENCE:
            return []

        def undecided(week: Week) -> bool:
            judged = self._recent[week]
            return judged.verdict != "drop" and (incident or not judged.incident)

        return list(takewhile(undecided, reversed(self._recent)))[::-1]

    def _shows_drop(self, earlier: Sequence[Week], recalls: Recalls) -> bool:
        baseline = self._baseline_without(earlier)
        if baseline is None:
            return False
        parts = [recalls, *(self._recent[week].recalls for week in earlier)]
        pooled = Recalls.pooled(parts)
        # Pooled two at a time, since a good week would hide how much worse the bad one was.
        pairs = [pooled] if self.rule.version == 1 else [recalls + part for part in parts]
        fall = baseline.value - min(pair.mean for pair in pairs)
        return (
            is_low(pooled.mean, baseline.value, self.rule)
            and baseline.value - recalls.mean >= LEAST_SHARE_OF_FALL * fall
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


def is_low(value: float, baseline: float, rule: Rule) -> bool:
    # Rounded, so that 0.76 is exactly 5% under 0.80 and not more.
    return round(value - baseline * (1 - rule.drop_threshold), 9) < 0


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
