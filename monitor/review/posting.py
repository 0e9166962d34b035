"""Acts on a verdict: queues the top-up, and opens, keeps or resolves the alert."""

from collections.abc import Collection
from datetime import datetime
from urllib.parse import urlencode

from monitor.alerts import transitions
from monitor.alerts.message import Message, Severity
from monitor.drift.operations import catch_up
from monitor.quality.intervals import in_words
from monitor.review.history import WeeklyHistory, WeekResult, history_of
from monitor.review.incidents import clear_harmless_changes, note_incident
from monitor.review.pointers import insight_counts, insight_links
from monitor.review.sampling import draw_batch, review_path
from monitor.review.settled import RECALL
from monitor.store.state import review_state
from monitor.store.state.review_queue import TOP_UP
from monitor.weeks import Week
from monitor.workspace import Workspace

_SEVERITIES: dict[str, Severity] = {"drop": "alert", "possible_drop": "notice"}
_STILL = {"recall": "recall is still low", "unanswerable": "many questions are unanswerable"}


def post_due_verdicts(ws: Workspace, now: datetime) -> None:
    for pipeline, due_at in review_state.pending(ws.db).items():
        if due_at <= now:
            post_verdict(ws, pipeline, now)


def post_verdict(ws: Workspace, pipeline: str, now: datetime) -> WeeklyHistory:
    """Alerts follow the newest reviewed week. Calling it again says nothing twice."""
    # Drawing and counting read the week's traffic, so they are kept out of the transaction.
    history, counts = draw_top_ups(ws, pipeline, now), {}
    if (latest := history.latest) and _is_news(ws, latest):
        counts[latest.week] = insight_counts(ws, pipeline, latest.week)
    with ws.db.transaction():
        history = history_of(ws, pipeline)
        if _wanting_top_up(history):
            # Labels arrived meanwhile, and have left the verdict pending.
            return history
        latest = history.latest
        # A week can lose its verdict to a new draw or an undo. Older news must not end its alert.
        if latest and not review_state.posted_after(ws.db, pipeline, latest.week):
            _post(ws, latest, history.target, counts.get(latest.week, []), now)
        review_state.set_pending(ws.db, pipeline, None)
    if latest:
        clear_harmless_changes(ws, latest)
    return history


def draw_top_ups(ws: Workspace, pipeline: str, now: datetime) -> WeeklyHistory:
    """All of a verdict that a page waits for. Its message takes seconds, and is left to the job."""
    history = history_of(ws, pipeline)
    for week in (wanting := _wanting_top_up(history)):
        draw_batch(ws, pipeline, week, TOP_UP, now)
    return history_of(ws, pipeline) if wanting else history


def post_new_verdicts(
    ws: Workspace, pipeline: str, weeks: Collection[Week], now: datetime, *, by_job: bool = False
) -> WeeklyHistory:
    """For weeks just judged by a command, which may have no daemon to find their incidents."""
    results = history_of(ws, pipeline).weeks
    if low := [r.week for r in results if r.week in weeks and r.reason and not r.incident]:
        catch_up(ws, now)
        with ws.db.transaction():
            for week in low:
                note_incident(ws, pipeline, week)
    return (draw_top_ups if by_job else post_verdict)(ws, pipeline, now)


def withdraw_verdict(ws: Workspace, pipeline: str, week: Week, now: datetime) -> None:
    """If the week has lost its verdict with labels that were a mistake, so has its alert."""
    history = history_of(ws, pipeline)
    if any(result.week == week and result.judged for result in history.weeks):
        return
    was_posted = review_state.forget_posted(ws.db, pipeline, week)
    still_low = history.latest and history.latest.reason
    if was_posted and not still_low and not review_state.posted_after(ws.db, pipeline, week):
        lines = ["The upload that it rested on was undone."]
        link = "Open the queue", review_path(pipeline, week)
        message = Message(f"{pipeline}, {week}: the verdict is withdrawn", lines, [link])
        transitions.resolve(ws, f"recall/{pipeline}", message, now=now)


def _wanting_top_up(history: WeeklyHistory) -> list[Week]:
    return [r.week for r in history.weeks if r.judgement.wants_labels and len(r.batches) < TOP_UP]


def _outcome(result: WeekResult) -> str:
    return f"{result.verdict}/{len(result.counted)}" + ("/early" if result.drawn_early else "")


def _is_news(ws: Workspace, result: WeekResult) -> bool:
    week = ws.db, result.pipeline, result.week
    return not (
        review_state.was_posted(*week, _outcome(result)) or review_state.posted_after(*week)
    )


def _post(
    ws: Workspace, result: WeekResult, target: float | None, counts: list[str], now: datetime
) -> None:
    pipeline, key = result.pipeline, f"recall/{result.pipeline}"
    outcome = _outcome(result)
    unposted = review_state.note_posted(ws.db, pipeline, result.week, outcome)
    message = _message(result, result.headline, target, counts)
    if severity := _SEVERITIES.get(result.verdict):
        said = transitions.fire(ws, key, message, pipeline=pipeline, severity=severity, now=now)
        message = _message(result, _STILL[result.reason or "recall"], target, counts)
    else:
        said = transitions.resolve(ws, key, message, now=now)
    if unposted and not said:
        transitions.announce(
            ws, f"{key}/{result.week}/{outcome}", message, pipeline=pipeline, now=now
        )


def _message(result: WeekResult, headline: str, target: float | None, counts: list[str]) -> Message:
    recall, lines = result.recall, [result.explanation]
    if recall:
        lines.insert(0, f"{RECALL} is {in_words(recall)}, from {recall.count} reviewed requests.")
    if recall and target:
        lines.append(
            f"The target of {target:.2f} is {'met' if recall.value >= target else 'not met'}."
        )
    links = [
        ("Open the report", f"/reports/{result.week}?" + urlencode({"pipeline": result.pipeline}))
    ]
    if incident := result.cited_incident:
        links.append((f"Open incident {incident.id}", f"/incidents/{incident.id}"))
    if result.top_up and not result.top_up.counted:
        links.append(("Review the top-up", review_path(result.pipeline, result.week)))
    links += insight_links(result.pipeline, result.week)
    return Message(f"{result.pipeline}, {result.week}: {headline}", lines + counts, links)
