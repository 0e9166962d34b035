"""Holds weekly answer scores to their baselines, by the same rule as weekly recall."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from monitor.quality.grades import LOWER_IS_BETTER
from monitor.quality.tally import Recalls
from monitor.quality.verdict import Referee, Rule, Verdict
from monitor.weeks import Week

# An application that refuses everything has no faithfulness to lose, so refusals are watched too.
WATCHED = ("faithfulness", "relevance", "abstention", "false_refusal")
# With it, the four together raise about as few false alarms as recall does alone.
EXTRA_EVIDENCE = 0.5


@dataclass(frozen=True)
class MetricVerdict:
    verdict: Verdict
    value: float
    """Over the answers that have a verdict."""
    count: int
    baseline: float | None


class AnswerReferee:
    """Learns a baseline for each metric of each series, and never holds one to another's."""

    def __init__(self) -> None:
        self._referees: dict[tuple[str, str], Referee] = defaultdict(lambda: Referee(Rule()))

    def judge(
        self, series: str, week: Week, values: Mapping[str, Sequence[float]], rule: Rule
    ) -> dict[str, MetricVerdict]:
        # Whatever review.rule says: four metrics on a bare threshold would alert most weeks.
        rule = replace(rule, needs_evidence=True, extra_evidence=EXTRA_EVIDENCE)
        verdicts = {}
        for metric in (metric for metric in WATCHED if metric in values):
            referee = self._referees[series, metric]
            referee.rule = rule
            sums = Recalls.of([_upright(metric, value) for value in values[metric]])
            judgement = referee.judge(week, sums)
            referee.record(week, sums, judgement.verdict)
            baseline = _upright(metric, judgement.baseline.value) if judgement.baseline else None
            value = _upright(metric, sums.mean)
            verdicts[metric] = MetricVerdict(judgement.verdict, value, sums.count, baseline)
        return verdicts


def _upright(metric: str, value: float) -> float:
    """Turns a share that should be low into one that should be high, and back."""
    return 1 - value if metric in LOWER_IS_BETTER else value
