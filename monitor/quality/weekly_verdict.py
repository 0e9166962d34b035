"""A week's verdict: the worse of those on its recall and on its share of unanswerable questions.

Recall leaves unanswerable questions out, so it stays high when the documents themselves are gone.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

from monitor.quality.tally import WeekLabels
from monitor.quality.verdict import (
    LOW,
    Judgement,
    Referee,
    Rule,
    Verdict,
    is_low,
    standard_errors_under,
)
from monitor.weeks import Week

Reason = Literal["recall", "unanswerable"]

# Reviewers differ on what is unanswerable, so a surge is this many times `drop_threshold`.
SURGE_THRESHOLDS = 2
# In standard errors. With these, the second test adds few false drops and few top-ups,
# and recall's leaves room for them.
EVIDENCE_FOR_SURGE = 1.25
EXTRA_FOR_SURGE, EXTRA_FOR_RECALL = 0.75, 0.1
# Where only recall has a baseline, it cannot clear a week in which it speaks for under this share.
LEAST_ANSWERABLE = 0.5


@dataclass(frozen=True)
class WeekJudgement:
    verdict: Verdict
    recall: Judgement
    answerable: Judgement = field(default_factory=lambda: Judgement("no_data", None))
    relabelled: bool = False
    """Recall made up for the surge, as it does when misses are marked unanswerable."""

    @property
    def reason(self) -> Reason | None:
        if self.verdict not in LOW:
            return None
        return "unanswerable" if self.answerable.verdict == self.verdict else "recall"

    @property
    def deciding(self) -> Judgement:
        return self.answerable if self.reason == "unanswerable" else self.recall

    @property
    def wants_labels(self) -> bool:
        """Whether more labels could settle it, which they cannot without a baseline."""
        doubts = [each for each in (self.recall, self.answerable) if each.verdict == self.verdict]
        return self.verdict == "possible_drop" and any(each.baseline for each in doubts)


@dataclass
class WeekReferee:
    """A week that is low in either figure stays out of both baselines."""

    recall: Referee = field(default_factory=lambda: Referee(Rule()))
    answerable: Referee = field(default_factory=lambda: Referee(Rule()))

    def follow(self, rule: Rule) -> None:
        extra = EXTRA_FOR_RECALL if rule.version > 1 else 0
        self.recall.rule = replace(rule, extra_evidence=extra)
        self.answerable.rule = replace(
            rule,
            drop_threshold=min(SURGE_THRESHOLDS * rule.drop_threshold, LEAST_ANSWERABLE),
            needs_evidence=True,
            extra_evidence=EXTRA_FOR_SURGE,
        )

    def judge(self, week: Week, labels: WeekLabels, *, incident: bool = False) -> WeekJudgement:
        recall = Judgement("no_data", self.recall.baseline)
        if labels.recalls.count:
            recall = self.recall.judge(week, labels.recalls, incident=incident)
        if self.recall.rule.version == 1:
            return WeekJudgement(recall.verdict, recall)
        answerable = self._judge_answerable(week, labels, incident)
        relabelled = answerable.verdict == "drop" and self._found_as_much(labels)
        if relabelled:
            answerable = Judgement("possible_drop", answerable.baseline)
        low = [verdict for verdict in LOW if verdict in (recall.verdict, answerable.verdict)]
        return WeekJudgement(low[-1] if low else recall.verdict, recall, answerable, relabelled)

    def record(
        self, week: Week, labels: WeekLabels, verdict: Verdict, *, incident: bool = False
    ) -> None:
        if verdict == "no_data":
            return
        # A surge must not become the usual share, even where it was not called a drop.
        alone = self._judge_answerable(week, labels, incident)
        surged = alone.verdict == "drop" or (alone.verdict in LOW and not alone.baseline)
        own = "drop" if surged else verdict
        self.answerable.record(week, labels.answerable, own, incident=incident)
        self.recall.record(week, labels.recalls, verdict, incident=incident)

    def _judge_answerable(self, week: Week, labels: WeekLabels, incident: bool) -> Judgement:
        share = labels.answerable
        judgement = self.answerable.judge(week, share, incident=incident)
        if judgement.baseline is None:
            doubtful = self.recall.baseline and share.mean < LEAST_ANSWERABLE
            return Judgement("possible_drop", None) if doubtful else judgement
        slight = standard_errors_under(share, judgement.baseline) < EVIDENCE_FOR_SURGE
        return Judgement("ok", judgement.baseline) if slight else judgement

    def _found_as_much(self, labels: WeekLabels) -> bool:
        """Over all questions, with the unanswerable ones as misses."""
        recall, answerable = self.recall.baseline, self.answerable.baseline
        if not (recall and answerable):
            return False
        found = labels.recalls.total / labels.reviewed
        return not is_low(found, recall.value * answerable.value, self.recall.rule)
