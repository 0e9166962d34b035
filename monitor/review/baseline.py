"""Moving the baseline and setting a target, with a record of who did and why."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from monitor.errors import InputError
from monitor.review.history import WeeklyHistory, history_of
from monitor.review.posting import post_new_verdicts
from monitor.store.state import review_state
from monitor.store.state.review_state import BaselineChange
from monitor.weeks import Week
from monitor.workspace import Workspace


@dataclass(frozen=True)
class Author:
    name: str
    reason: str = ""


def set_baseline(
    ws: Workspace,
    pipeline: str,
    author: Author,
    now: datetime,
    value: float | None = None,
    weeks: Sequence[Week] = (),
    *,
    relearn: bool = False,
    from_week: Week | None = None,
) -> WeeklyHistory:
    """Sets a value, takes the recall of some weeks, or learns again from the next good weeks.

    By default the newest reviewed week is judged again, and earlier verdicts stand. But a low
    week is never learned from: it stands too, and learning waits for a week that is ok.
    """
    if (value is not None) + bool(weeks) + relearn != 1:
        raise InputError("Give one of: a value such as 0.8, --week, or --relearn.")
    check_recall(value, "baseline")
    history = history_of(ws, pipeline)
    judged = {result.week for result in history.weeks if result.judged}
    measured = {result.week for result in history.weeks if result.recall}
    if unjudged := sorted(set(weeks) - measured):
        raise InputError(f"{unjudged[0]} has no recall, so it cannot be the baseline.")
    start = from_week or min(weeks, default=None) or _after_earlier_verdicts(sorted(judged))
    latest, after_recovery = history.latest, False
    if relearn and not from_week and latest and latest.reason:
        start, after_recovery = latest.week.shift(1), True
    change = BaselineChange(
        pipeline,
        "relearn" if relearn else "weeks" if weeks else "value",
        value,
        tuple(sorted(set(weeks))),
        start,
        author.name,
        author.reason,
        now,
        after_recovery,
    )
    with ws.db.transaction():
        review_state.add_baseline_change(ws.db, change)
        review_state.set_pending(ws.db, pipeline, now)
    return post_new_verdicts(ws, pipeline, {w for w in judged if not start or start <= w}, now)


def set_target(
    ws: Workspace, pipeline: str, author: Author, now: datetime, value: float | None
) -> WeeklyHistory:
    """None takes the target away. A target is shown beside the baseline, and raises no alert."""
    check_recall(value, "target")
    change = BaselineChange(pipeline, "target", value, (), None, author.name, author.reason, now)
    review_state.add_baseline_change(ws.db, change)
    return history_of(ws, pipeline)


def _after_earlier_verdicts(judged: Sequence[Week]) -> Week | None:
    return judged[-2].shift(1) if len(judged) > 1 else None


def check_recall(value: float | None, name: str) -> None:
    if value is not None and not 0 < value <= 1:
        raise InputError(f"A {name} is a recall above 0 and up to 1, such as 0.85, not {value:g}.")
