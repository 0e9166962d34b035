"""Decides whether a result is good enough to ship."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path

from monitor.errors import InputError
from monitor.evaluate.formats.files import read_file
from monitor.evaluate.gate.baseline import SavedResult, parse_baseline
from monitor.evaluate.gate.comparison import (
    ROUNDING,
    Comparison,
    MetricChange,
    compare,
    shared_cases,
)
from monitor.evaluate.golden.cases import GoldenSet
from monitor.evaluate.scoring.result import HEADLINE, Evaluation
from monitor.evaluate.scoring.segments import estimate_known
from monitor.quality.grades import ANSWER_METRICS, HIGHER_IS_BETTER
from monitor.quality.metric_names import DEFAULT_MAX_DROP, checked_limits

# Of the relevant labels. Past it, the rest could hide a fall as large as a gate is there to stop.
MOST_SET_ASIDE = 0.1


@dataclass(frozen=True)
class Criterion:
    name: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Outcome:
    checks: Sequence[Criterion]
    comparison: Comparison | None

    @property
    def failures(self) -> list[str]:
        return [check.detail for check in self.checks if not check.passed]

    @property
    def passed(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Floors, ceilings, and how far recall@5 may fall from a baseline, relative to it."""

    floors: Mapping[str, float] = field(default_factory=dict)
    ceilings: Mapping[str, float] = field(default_factory=dict)
    baseline: str | PathLike[str] | SavedResult | None = None
    max_drop: float = DEFAULT_MAX_DROP
    allow_different_golden: bool = False
    ignore_baseline_answers: bool = False

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "floors", checked_limits(self.floors, ceilings=False))
            object.__setattr__(self, "ceilings", checked_limits(self.ceilings, ceilings=True))
        except ValueError as error:
            raise InputError(f"{error}.") from None
        if not 0 <= self.max_drop < 1:
            raise InputError("The allowed drop is a share under 1: write 3% or 0.03.")

    @cached_property
    def saved(self) -> SavedResult | None:
        if self.baseline is None or isinstance(self.baseline, SavedResult):
            return self.baseline
        saved = parse_baseline(read_file(Path(self.baseline)), str(self.baseline))
        errors = [case.error for case in saved.cases if case.relevant]
        if errors and all(errors):
            raise InputError(
                f"Every query of the baseline {self.baseline} failed or was missing, so anything "
                "would pass. Save it again from a run that works."
            )
        return saved

    def check_baseline(self, golden: GoldenSet) -> None:
        """Refuses an unusable baseline before a slow retriever has been asked anything."""
        if self.saved:
            shared_cases(golden, self.saved, self.allow_different_golden)

    def check(self, result: Evaluation) -> Outcome:
        checks = [*self._floors(result), *self._ceilings(result)]
        if result.grading:
            summary = result.grading.summary
            checks.append(
                Criterion("enough answers scored", summary.enough_scored, summary.scored_detail)
            )
        if not self.saved:
            return Outcome(checks, None)
        series = result.grading.summary.series if result.grading else None
        saved_series = self.saved.answers.series if self.saved.answers else None
        same_judge = series == saved_series
        metrics = dict.fromkeys((*HEADLINE, *self.floors, *result.other_values))
        comparable = [name for name in metrics if same_judge or name not in ANSWER_METRICS]
        comparison = compare(result, self.saved, comparable, self.allow_different_golden)
        held = ["recall@5", *(name for name in HIGHER_IS_BETTER if name in comparison.changes)]
        drops = [self._drop(name, comparison.changes.get(name)) for name in held]
        if refusals := comparison.changes.get("false_refusal"):
            # Refusing everything would otherwise pass: it makes no unfaithful claim.
            answered = replace(refusals, before=1 - refusals.before, after=1 - refusals.after)
            drops.append(self._drop("The share of answerable questions answered", answered))
        if saved_series and not same_judge and not self.ignore_baseline_answers:
            checks.append(_other_judge(series, saved_series))
        return Outcome(drops + checks, comparison)

    def _floors(self, result: Evaluation) -> Iterator[Criterion]:
        for metric, floor in self.floors.items():
            yield _limit(metric, _mean(result, metric), floor, is_floor=True)

    def _ceilings(self, result: Evaluation) -> Iterator[Criterion]:
        counts: dict[str, float | None] = {"errors": len(result.run.errors), "tenant_leaks": None}
        ceilings = dict(self.ceilings)
        if result.leaks is not None:
            counts["tenant_leaks"] = sum(leak.certain for leak in result.leaks)
            ceilings.setdefault("tenant_leaks", 0)
        counts["set_aside"] = result.set_aside_count
        if counts["set_aside"]:
            ceilings.setdefault("set_aside", int(MOST_SET_ASIDE * result.relevant.sum()))
        for metric, ceiling in ceilings.items():
            value = counts[metric] if metric in counts else _mean(result, metric)
            yield _limit(metric, value, ceiling, is_floor=False)

    def _drop(self, metric: str, change: MetricChange | None) -> Criterion:
        name = f"{metric} within {self.max_drop * 100:g}% of the baseline"
        if change is None:
            return Criterion(name, False, f"No case has {metric} both here and in the baseline.")
        passed = change.after >= change.before * (1 - self.max_drop) - ROUNDING
        if abs(change.after - change.before) < ROUNDING:
            return Criterion(name, passed, f"{metric} is unchanged at {change.after:.3f}.")
        figures = f"from {change.before:.3f} to {change.after:.3f}"
        if change.after > change.before:
            return Criterion(name, passed, f"{metric} rose {figures}.")
        return Criterion(
            name,
            passed,
            f"{metric} fell {1 - change.after / change.before:.1%}, {figures}, "
            f"{'within' if passed else 'more than'} the {self.max_drop * 100:g}% allowed.",
        )


def _other_judge(series: str | None, saved_series: str) -> Criterion:
    here = f"these by {series}" if series else "these were not"
    advice = "Save a new baseline, or pass --no-judge to gate on retrieval alone."
    detail = f"The baseline's answers were graded by {saved_series}, and {here}. {advice}"
    return Criterion("the same judge as the baseline", False, detail)


def _mean(result: Evaluation, metric: str) -> float | None:
    estimate = estimate_known(result.values(metric))
    return estimate.value if estimate else None


def _limit(metric: str, value: float | None, limit: float, *, is_floor: bool) -> Criterion:
    name = f"{metric} {'at least' if is_floor else 'at most'} {limit:g}"
    if value is None:
        return Criterion(
            name, False, f"{metric} has a limit of {limit:g}, but no case counts towards it."
        )
    passed = value >= limit - ROUNDING if is_floor else value <= limit + ROUNDING
    kind, beyond = ("floor", "under") if is_floor else ("ceiling", "over")
    relation = ("meeting" if is_floor else "within") if passed else beyond
    shown = f"{value:.3f}" if round(value, 3) not in (limit, round(value)) else f"{value:g}"
    return Criterion(name, passed, f"{metric} is {shown}, {relation} its {kind} of {limit:g}.")
