"""Holds weekly answer scores to their baselines, by the same rule as weekly recall."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from monitor.config.review import ReviewSettings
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

    def __init__(self, settings: ReviewSettings) -> None:
        # Whatever review.rule says: four metrics on a bare threshold would alert most weeks.
        rule = Rule(settings.drop_threshold, settings.baseline_weeks, extra_evidence=EXTRA_EVIDENCE)
        self._referees: dict[tuple[str, str], Referee] = defaultdict(lambda: Referee(rule))

    def judge(
        self, series: str, week: Week, values: Mapping[str, Sequence[float]]
    ) -> dict[str, MetricVerdict]:
        verdicts = {}
        for metric in (metric for metric in WATCHED if metric in values):
            referee = self._referees[series, metric]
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
