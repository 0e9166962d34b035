"""Each week's queue: how far it has got, and whether it still wants someone's time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from monitor.errors import InputError
from monitor.insights.extra_review import newest_queue
from monitor.pipelines import choose_pipeline
from monitor.quality.verdict import Verdict
from monitor.review.history import TopUp, WeeklyHistory, histories, weekly_history
from monitor.review.sampling import last_week
from monitor.store.state import review_extras, review_queue
from monitor.store.state.review_extras import Extras
from monitor.store.state.review_queue import SAMPLE, SampledRequest
from monitor.weeks import Week
from monitor.workspace import Workspace

# An older queue can still be labelled, but nobody is asked to.
QUEUES_WORTH_ASKING_FOR = 2


@dataclass(frozen=True)
class Queue:
    pipeline: str
    week: Week
    size: int
    reviewed: int
    top_up_size: int
    top_up_reviewed: int
    drawn_at: datetime
    due_at: datetime
    verdict: Verdict
    needs_review: bool
    extras: int = 0
    """Requests that were queued outside the weekly figure. `with_extras` counts them."""
    extras_reviewed: int = 0
    wants_extras: bool = False

    @property
    def is_waiting(self) -> bool:
        return self.needs_review or self.wants_extras

    @property
    def remaining(self) -> int:
        return self.size + self.top_up_size - self.reviewed - self.top_up_reviewed

    def is_overdue(self, now: datetime) -> bool:
        """A top-up is optional, and so is never overdue."""
        return self.needs_review and self.verdict == "incomplete" and now >= self.due_at


def list_queues(ws: Workspace, pipeline: str | None = None) -> list[Queue]:
    """Newest week first. A queue may hold nothing but extra requests."""
    weekly = [q for history in histories(ws, pipeline).values() for q in queues_in(ws, history)]
    queues = with_extras(weekly, review_extras.queues(ws.db, pipeline))
    return sorted(queues, key=lambda queue: queue.week, reverse=True)


def with_extras(weekly: Iterable[Queue], every: Iterable[Extras]) -> list[Queue]:
    queues = {(queue.pipeline, queue.week): queue for queue in weekly}
    for extras in every:
        key, at = (extras.pipeline, extras.week), extras.queued_at
        age = sum(name == extras.pipeline and week > extras.week for name, week in queues)
        queues[key] = replace(
            queues.get(key) or Queue(*key, 0, 0, 0, 0, at, at, "no_data", False),
            extras=extras.size,
            extras_reviewed=extras.reviewed,
            wants_extras=age < QUEUES_WORTH_ASKING_FOR and extras.reviewed < extras.size,
        )
    return list(queues.values())


def queues_in(ws: Workspace, history: WeeklyHistory) -> list[Queue]:
    """Oldest week first."""
    latest, queues = history.latest, []
    for age, result in enumerate(reversed(history.weeks)):
        assert result.drawn_at
        sample, top_up = result.batches[0], result.top_up or TopUp(0, 0, False)
        current = age < QUEUES_WORTH_ASKING_FOR and not (latest and latest.week > result.week)
        unfinished = sample.reviewed + top_up.reviewed < sample.sampled + top_up.sampled
        queues.append(
            Queue(
                result.pipeline,
                result.week,
                sample.sampled,
                sample.reviewed,
                top_up.sampled,
                top_up.reviewed,
                result.drawn_at,
                result.drawn_at + timedelta(days=ws.settings.review.due_days),
                result.verdict,
                current and unfinished and result.verdict in ("incomplete", "possible_drop"),
            )
        )
    return queues[::-1]


def queued_requests(ws: Workspace, pipeline: str, week: Week) -> list[SampledRequest]:
    """The sample, then the top-up while it is wanted, then the extra requests."""
    result = next((each for each in weekly_history(ws, pipeline) if each.week == week), None)
    extras = review_extras.extra_requests(ws.db, pipeline, week)
    if result is None and not extras:
        remedy = f"Draw it with: ragmon sample --week {week}"
        raise InputError(f"{week} has no review queue.", in_terminal=remedy)
    sampled = review_queue.sampled_requests(ws.db, pipeline, week)
    wanted = [r for r in sampled if r.batch == SAMPLE or (result and result.top_up)]
    return [request for request in wanted + extras if not request.erasure]


def choose_queue(
    ws: Workspace, pipeline: str | None, week: Week | None, now: datetime
) -> tuple[str, Week]:
    """What a command means: without --week, the newest queue, or else last week."""
    name = choose_pipeline(ws, pipeline)
    return name, week or newest_queue(ws, name) or last_week(ws, now)
