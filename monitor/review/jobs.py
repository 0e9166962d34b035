"""The daemon's part in the weekly loop: draw, announce, remind, and post verdicts."""

from datetime import datetime

from monitor.alerts.message import Message
from monitor.alerts.transitions import announce
from monitor.config.settings import Settings
from monitor.errors import StoreUnavailable
from monitor.files import write_file
from monitor.pipelines import pipeline_names
from monitor.review.export import export_queue, file_name, sheet_folder
from monitor.review.history import histories
from monitor.review.pointers import insight_counts, insight_links
from monitor.review.posting import post_due_verdicts
from monitor.review.queues import queues_in
from monitor.review.sampling import Drawn, draw_sample, last_week, review_path
from monitor.scheduling import Job
from monitor.store.state import alerts, erasures, review_queue, review_state
from monitor.workspace import Workspace


def jobs(settings: Settings) -> list[Job]:
    return [
        Job("weekly_sample", draw_due_weeks, cron=settings.review.schedule, needs_all_traffic=True),
        Job("weekly_verdict", post_due_verdicts),
        Job("review_reminder", remind_overdue, every_seconds=60),
    ]


def draw_due_weeks(ws: Workspace, now: datetime) -> None:
    """Draws last week, and every week that passed while the daemon was down."""
    last = last_week(ws, now)
    # The week finished before is looked at again, in case its traffic was loaded only later.
    week = min(review_state.last_scheduled(ws.db) or last, last)
    review_state.note_scheduled(ws.db, week)
    pipelines = pipeline_names(ws)
    while week <= last:
        for pipeline in pipelines:
            if ws.stopping.is_set():
                raise StoreUnavailable(
                    "The daemon is stopping. The draw goes on at its next start."
                )
            drawn = draw_sample(ws, pipeline, week, now)
            if drawn.sampled and _is_untouched(ws, drawn):
                _hand_out(ws, drawn, now)
        review_state.note_scheduled(ws.db, week)
        week = week.shift(1)


def remind_overdue(ws: Workspace, now: datetime) -> None:
    """Reminds once about each overdue queue."""
    for pipeline, history in histories(ws).items():
        for queue, result in zip(queues_in(ws, history), history.weeks, strict=True):
            if queue.is_overdue(now):
                message = Message(
                    f"{pipeline}, {queue.week}: the review is overdue",
                    [result.explanation],
                    [("Finish the review", review_path(pipeline, queue.week))],
                )
                announce(
                    ws, f"overdue/{pipeline}/{queue.week}", message, pipeline=pipeline, now=now
                )


def _is_untouched(ws: Workspace, drawn: Drawn) -> bool:
    """A new sample may start with the labels of one that it replaced."""
    tally = review_queue.batches(ws.db, drawn.pipeline, drawn.week)[0].tally
    return tally.reviewed < tally.sampled if drawn.new else not tally.reviewed


def _hand_out(ws: Workspace, drawn: Drawn, now: datetime) -> None:
    pipeline, week = drawn.pipeline, drawn.week
    folder, name = sheet_folder(ws.settings), file_name(pipeline, week, "xlsx")
    # A workbook that is there already may have someone's marks in it.
    if folder and not (folder / name).exists():
        with ws.db.lease(review_queue.COPYING):
            erasures.note_folder(ws.db, "sheets", folder)
            write_file(folder / name, export_queue(ws, pipeline, week, "xlsx").data)
    key = f"sample/{pipeline}/{week}"
    if alerts.was_announced(ws.db, key):
        return
    workbook = f"the workbook {name}" if folder else "the workbook that it offers"
    message = Message(
        f"{pipeline}, {week}: {drawn.sampled} requests are ready for review",
        [
            f"They were drawn from the week's {drawn.requests:,} requests.",
            f"Review them in the browser, or fill in {workbook} and upload it there.",
            *insight_counts(ws, pipeline, week),
        ],
        [("Start reviewing", review_path(pipeline, week)), *insight_links(pipeline, week)],
    )
    announce(ws, key, message, pipeline=pipeline, now=now)
