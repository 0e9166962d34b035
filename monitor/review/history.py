"""Each sampled week's recall and verdict, worked out from its labels under its own rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import groupby

from monitor.quality.intervals import Estimate, estimate_share, estimate_sums
from monitor.quality.tally import Recalls, Tally, WeekLabels
from monitor.quality.verdict import VERSION, Judgement, Referee, Rule, Verdict, WeeklyBaseline
from monitor.quality.weekly_verdict import Reason, WeekJudgement, WeekReferee
from monitor.review import wording
from monitor.shared_settings import of_weeks
from monitor.store.state import review_queue, review_state
from monitor.store.state.review_state import BaselineChange, CitedIncident
from monitor.weeks import Week
from monitor.workspace import Workspace


@dataclass(frozen=True)
class TopUp:
    sampled: int
    reviewed: int
    counted: bool
    """Whether enough of it is reviewed to be part of the week's figures."""


@dataclass(frozen=True)
class WeekResult:
    pipeline: str
    week: Week
    batches: tuple[Tally, ...]
    judgement: WeekJudgement
    drawn_at: datetime | None = None
    drawn_early: bool = False
    """Whether the sample was drawn before the week was over."""
    incident: CitedIncident | None = None
    """Of the same week and found without labels, as it was when the verdict was given."""

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict

    @property
    def baseline(self) -> WeeklyBaseline | None:
        return self.judgement.recall.baseline

    @property
    def reason(self) -> Reason | None:
        return self.judgement.reason

    @property
    def cited_incident(self) -> CitedIncident | None:
        return self.incident if self.reason else None

    @property
    def judged(self) -> bool:
        """Such a week has no recall if every question was unanswerable."""
        return self.verdict not in ("no_data", "incomplete")

    @property
    def counted(self) -> tuple[Tally, ...]:
        return _counted(self.batches)

    @property
    def sampled(self) -> int:
        return sum(tally.sampled for tally in self.counted)

    @property
    def reviewed(self) -> int:
        return sum(tally.reviewed for tally in self.counted)

    @property
    def unanswerable(self) -> int:
        return sum(tally.unanswerable for tally in self.counted)

    @property
    def unanswerable_share(self) -> Estimate | None:
        return estimate_share(self.unanswerable, _labels(self.batches).reviewed)

    @property
    def unanswerable_baseline(self) -> float | None:
        answerable = self.judgement.answerable.baseline
        return 1 - answerable.value if answerable else None

    @cached_property
    def recall(self) -> Estimate | None:
        recalls = _labels(self.batches).recalls
        return estimate_sums(recalls.count, recalls.total, recalls.squares)

    def __getstate__(self) -> dict[str, object]:
        # The daemon has SciPy loaded, which the command that it answers would wait for.
        return vars(self) | {"recall": self.recall}

    @property
    def change(self) -> float | None:
        """Relative to the baseline: -0.05 is 5% under it."""
        recalls = _labels(self.batches).recalls
        if not (recalls.count and self.baseline and self.baseline.value):
            return None
        return recalls.mean / self.baseline.value - 1

    @property
    def top_up(self) -> TopUp | None:
        """None once it is no longer wanted, unless someone has begun it."""
        if len(self.batches) < 2 or not self.batches[1].sampled:
            return None
        extra = self.batches[1]
        if self.verdict != "possible_drop" and not extra.reviewed:
            return None
        return TopUp(extra.sampled, extra.reviewed, len(self.counted) > 1)

    @property
    def explanation(self) -> str:
        return wording.explain(self)

    @property
    def headline(self) -> str:
        return wording.headline(self)


@dataclass(frozen=True)
class WeeklyHistory:
    weeks: list[WeekResult]
    """Oldest first."""
    baseline: WeeklyBaseline | None
    """What the next week will be held against."""
    changes: list[BaselineChange]
    awaiting_recovery: bool = False
    """Whether the baseline is to be learned again once a week is ok."""
    unanswerable_baseline: float | None = None

    @property
    def latest(self) -> WeekResult | None:
        """The newest week that has a verdict, which is the one that alerts follow."""
        return next((result for result in reversed(self.weeks) if result.judged), None)

    @property
    def target(self) -> float | None:
        return next((c.value for c in reversed(self.changes) if c.kind == "target"), None)


def weekly_history(ws: Workspace, pipeline: str) -> list[WeekResult]:
    return history_of(ws, pipeline).weeks


def history_of(ws: Workspace, pipeline: str) -> WeeklyHistory:
    return histories(ws, pipeline).get(pipeline) or WeeklyHistory([], None, [])


def histories(ws: Workspace, pipeline: str | None = None) -> dict[str, WeeklyHistory]:
    """For every pipeline that has a sample or a baseline, or for the one named."""
    stored = review_queue.batches(ws.db, pipeline)
    batches = {name: list(own) for name, own in groupby(stored, lambda batch: batch.pipeline)}
    changes = review_state.baseline_changes(ws.db, pipeline)
    settings_of = of_weeks(ws, "recall", pipeline)
    posted = review_state.verdicts_before_upgrade(ws.db)
    versions = review_state.rule_versions(ws.db, "recall")
    incidents = review_state.cited_incidents(ws.db, pipeline)

    def judge(name: str) -> WeeklyHistory:
        weeks = {week: list(own) for week, own in groupby(batches.get(name, []), lambda b: b.week)}
        tallies = {week: tuple(batch.tally for batch in own) for week, own in weeks.items()}
        own_changes = [change for change in changes if change.pipeline == name]
        results, baselines = [], _Baselines(own_changes, tallies)
        for week, own in tallies.items():
            settings, version = settings_of(name, week), versions.get((name, week), VERSION)
            incident = incidents.get((name, week)) if version > 1 else None
            rule = replace(settings.review.verdict_rule, version=version)
            referee = baselines.referee(week, rule)
            judgement = _judge(referee, week, own, bool(incident), posted.get((name, week), []))
            drawn_at = weeks[week][0].drawn_at
            early = drawn_at < week.end(settings.schedule.timezone)
            results.append(WeekResult(name, week, own, judgement, drawn_at, early, incident))
        referee = baselines.referee(None, ws.settings.review.verdict_rule)
        answerable = referee.answerable.baseline
        unanswerable = 1 - answerable.value if answerable else None
        return WeeklyHistory(
            results, referee.recall.baseline, own_changes, baselines.waiting, unanswerable
        )

    return {name: judge(name) for name in sorted({*batches, *(c.pipeline for c in changes)})}


class _Baselines:
    """Hands out the referee for each week in turn, and a new one where the baseline was moved."""

    def __init__(
        self, changes: Sequence[BaselineChange], tallies: Mapping[Week, tuple[Tally, ...]]
    ) -> None:
        self._moves = [change for change in reversed(changes) if change.kind != "target"]
        self._tallies, self._referee = tallies, WeekReferee()
        self._in_force: BaselineChange | None = None
        self.waiting = False

    def referee(self, week: Week | None, rule: Rule) -> WeekReferee:
        """None stands for the weeks to come."""
        begun = (m for m in self._moves if not (week and m.from_week and week < m.from_week))
        move = next(begun, None)
        self._referee.follow(rule)
        if move and move is not self._in_force:
            self.waiting = move.after_recovery and not self._is_good(week)
            if not self.waiting:
                self._referee, self._in_force = self._moved(move), move
                self._referee.follow(rule)
        return self._referee

    def _is_good(self, week: Week | None) -> bool:
        labels = _labels(self._tallies[week]) if week else WeekLabels()
        if not (week and labels.reviewed):
            return False
        return self._referee.judge(week, labels).verdict in ("ok", "learning")

    def _moved(self, move: BaselineChange) -> WeekReferee:
        if move.kind == "value" and move.value is not None:
            # A typed recall says nothing about how many questions are unanswerable.
            typed = WeeklyBaseline(move.value, 0, (), "set")
            return WeekReferee(Referee(Rule(), typed), self._referee.answerable)
        pooled = WeekLabels.pooled(_labels(self._tallies[week]) for week in move.weeks)

        def held_to(sums: Recalls) -> Referee:
            fixed = WeeklyBaseline(sums.mean, sums.count, move.weeks, "set") if sums.count else None
            return Referee(Rule(), fixed)

        return WeekReferee(held_to(pooled.recalls), held_to(pooled.answerable))


def _judge(
    referee: WeekReferee,
    week: Week,
    batches: tuple[Tally, ...],
    incident: bool,
    posted: list[Verdict],
) -> WeekJudgement:
    labels = _labels(batches)
    if not labels.reviewed:
        return without_labels("incomplete", referee.recall.baseline)
    judgement = referee.judge(week, labels, incident=incident)
    if posted and labels.recalls.count and judgement.verdict not in posted:
        judgement = WeekJudgement(posted[-1], Judgement(posted[-1], judgement.recall.baseline))
    referee.record(week, labels, judgement.verdict, incident=incident)
    return judgement


def without_labels(verdict: Verdict, baseline: WeeklyBaseline | None) -> WeekJudgement:
    return WeekJudgement(verdict, Judgement(verdict, baseline))


def _counted(batches: tuple[Tally, ...]) -> tuple[Tally, ...]:
    """A top-up is optional, so it is left out until it can be believed by itself."""
    return batches[:1] + tuple(
        extra for extra in batches[1:] if extra.reviewed and not extra.shortfall
    )


def _labels(batches: tuple[Tally, ...]) -> WeekLabels:
    if not batches or batches[0].shortfall:
        return WeekLabels()
    return WeekLabels.pooled(WeekLabels(each.recalls, each.reviewed) for each in _counted(batches))
