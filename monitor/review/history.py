"""Each sampled week's recall and verdict, worked out from its labels under its own rules."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby

from monitor.quality.intervals import Estimate, estimate_sums
from monitor.quality.tally import Recalls, Tally
from monitor.quality.verdict import Judgement, Referee, Rule, Verdict, WeeklyBaseline
from monitor.review import wording
from monitor.shared_settings import of_weeks
from monitor.store.state import review_queue, review_state
from monitor.store.state.review_state import BaselineChange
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
    judgement: Judgement
    drawn_at: datetime | None = None
    drawn_early: bool = False
    """Whether the sample was drawn before the week was over."""

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict

    @property
    def baseline(self) -> WeeklyBaseline | None:
        return self.judgement.baseline

    @property
    def judged(self) -> bool:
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

    @cached_property
    def recall(self) -> Estimate | None:
        recalls = _recalls(self.batches)
        return estimate_sums(recalls.count, recalls.total, recalls.squares)

    @property
    def change(self) -> float | None:
        """Relative to the baseline: -0.05 is 5% under it."""
        if not (self.judged and self.baseline and self.baseline.value):
            return None
        return _recalls(self.batches).mean / self.baseline.value - 1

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
        said = wording.explain(self.judgement, self.batches, self.change)
        return f"{said} {wording.DRAWN_EARLY}" if self.drawn_early else said


@dataclass(frozen=True)
class History:
    weeks: list[WeekResult]
    """Oldest first."""
    baseline: WeeklyBaseline | None
    """What the next week will be held against."""
    changes: list[BaselineChange]

    @property
    def latest(self) -> WeekResult | None:
        """The newest week that has a recall, which is the one that alerts follow."""
        return next((result for result in reversed(self.weeks) if result.judged), None)

    @property
    def target(self) -> float | None:
        return next((c.value for c in reversed(self.changes) if c.kind == "target"), None)


def weekly_history(ws: Workspace, pipeline: str) -> list[WeekResult]:
    return history_of(ws, pipeline).weeks


def history_of(ws: Workspace, pipeline: str) -> History:
    return histories(ws, pipeline).get(pipeline) or History([], None, [])


def histories(ws: Workspace, pipeline: str | None = None) -> dict[str, History]:
    """For every pipeline that has a sample or a baseline, or for the one named."""
    stored = review_queue.batches(ws.db, pipeline)
    batches = {name: list(own) for name, own in groupby(stored, lambda batch: batch.pipeline)}
    changes = review_state.baseline_changes(ws.db, pipeline)
    settings_of = of_weeks(ws, "recall", pipeline)
    posted = review_state.verdicts_before_upgrade(ws.db)

    def judge(name: str) -> History:
        weeks = {week: list(own) for week, own in groupby(batches.get(name, []), lambda b: b.week)}
        tallies = {week: tuple(batch.tally for batch in own) for week, own in weeks.items()}
        own_changes = [change for change in changes if change.pipeline == name]
        moves = [change for change in own_changes if change.kind != "target"]
        results, referee, in_force = [], Referee(Rule()), None
        for week, own in tallies.items():
            move = next(
                (m for m in reversed(moves) if not m.from_week or m.from_week <= week), None
            )
            if move and move is not in_force:
                referee, in_force = Referee(Rule(), _fixed_baseline(move, tallies)), move
            settings = settings_of(name, week)
            referee.rule = settings.review.verdict_rule
            judgement = _judge(referee, week, own, posted.get((name, week), []))
            drawn_at = weeks[week][0].drawn_at
            early = drawn_at < week.end(settings.schedule.timezone)
            results.append(WeekResult(name, week, own, judgement, drawn_at, early))
        if moves and moves[-1] is not in_force:
            referee = Referee(Rule(), _fixed_baseline(moves[-1], tallies))
        referee.rule = ws.settings.review.verdict_rule
        return History(results, referee.baseline, own_changes)

    return {name: judge(name) for name in sorted({*batches, *(c.pipeline for c in changes)})}


def _judge(
    referee: Referee, week: Week, batches: tuple[Tally, ...], posted: list[Verdict]
) -> Judgement:
    recalls = _recalls(batches)
    if not recalls.count:
        return Judgement("incomplete" if batches[0].shortfall else "no_data", referee.baseline)
    judgement = referee.judge(week, recalls)
    if posted and judgement.verdict not in posted:
        judgement = Judgement(posted[-1], judgement.baseline)
    referee.record(week, recalls, judgement.verdict)
    return judgement


def _fixed_baseline(
    move: BaselineChange, tallies: dict[Week, tuple[Tally, ...]]
) -> WeeklyBaseline | None:
    if move.kind == "value" and move.value is not None:
        return WeeklyBaseline(move.value, 0, (), "set")
    pooled = Recalls.pooled(_recalls(tallies[week]) for week in move.weeks)
    return WeeklyBaseline(pooled.mean, pooled.count, move.weeks, "set") if pooled.count else None


def _counted(batches: tuple[Tally, ...]) -> tuple[Tally, ...]:
    """A top-up is optional, so it is left out until it can be believed by itself."""
    return batches[:1] + tuple(
        extra for extra in batches[1:] if extra.reviewed and not extra.shortfall
    )


def _recalls(batches: tuple[Tally, ...]) -> Recalls:
    if not batches or batches[0].shortfall:
        return Recalls()
    return Recalls.pooled(tally.recalls for tally in _counted(batches))
