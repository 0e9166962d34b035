"""Each week's queue: how far it has got, and whether it still wants someone's time."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from monitor.errors import InputError
from monitor.pipelines import choose_pipeline
from monitor.quality.verdict import Verdict
from monitor.review.history import TopUp, WeeklyHistory, histories, weekly_history
from monitor.review.sampling import last_week
from monitor.store.state import review_queue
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

    @property
    def remaining(self) -> int:
        return self.size + self.top_up_size - self.reviewed - self.top_up_reviewed

    def is_overdue(self, now: datetime) -> bool:
        """A top-up is optional, and so is never overdue."""
        return self.needs_review and self.verdict == "incomplete" and now >= self.due_at


def list_queues(ws: Workspace, pipeline: str | None = None) -> list[Queue]:
    """Newest week first."""
    queues = [q for history in histories(ws, pipeline).values() for q in queues_in(ws, history)]
    return sorted(queues, key=lambda queue: queue.week, reverse=True)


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
    """The sample, then the top-up while it is wanted."""
    result = next((each for each in weekly_history(ws, pipeline) if each.week == week), None)
    if result is None:
        remedy = f"Draw it with: ragmon sample --week {week}"
        raise InputError(f"{week} has no review queue.", in_terminal=remedy)
    requests = review_queue.sampled_requests(ws.db, pipeline, week)
    return [r for r in requests if not r.erasure and (r.batch == SAMPLE or result.top_up)]


def choose_queue(
    ws: Workspace, pipeline: str | None, week: Week | None, now: datetime
) -> tuple[str, Week]:
    """What a command means: without --week, the newest week sampled, or else last week."""
    name = choose_pipeline(ws, pipeline)
    sampled = [batch.week for batch in review_queue.batches(ws.db, name)]
    return name, week or max(sampled, default=last_week(ws, now))
