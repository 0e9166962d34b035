"""Incidents as evidence about a week's labels, and labels as evidence about incidents."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import partial

from monitor.drift import reported
from monitor.drift.model import Finding
from monitor.drift.operations import list_incidents
from monitor.review.history import WeekResult
from monitor.store.state import review_queue, review_state
from monitor.store.state.review_state import CitedIncident
from monitor.store.traffic import rollups
from monitor.week_spans import week_span
from monitor.weeks import Week
from monitor.workspace import Workspace

# These come from reviewers' labels, and so are no second witness.
LABELLED_SIGNALS = {"known_answers"}
# Of the week's requests. A fault that ended on Monday morning says little about the week.
LEAST_COVERED = 0.25
# The requests for which a finding may stay open after its fault is mended.
CLOSING_LAG = 1_000
# A change is harmless once recall's interval rules out a loss of this many times `drop_threshold`.
RULED_OUT_THRESHOLDS = 2


def note_incident(ws: Workspace, pipeline: str, week: Week) -> None:
    """For when a verdict is given. The first incident that is noted stays."""
    sample = review_queue.batches(ws.db, pipeline, week)[0]
    if sample.tally.shortfall or (pipeline, week) in review_state.cited_incidents(ws.db, pipeline):
        return
    if incident := _incident_of(ws, pipeline, week):
        review_state.cite_incident(ws.db, sample, incident)


def clear_harmless_changes(ws: Workspace, result: WeekResult) -> None:
    """An `ok` alone is not enough: 50 labels often give one after a real loss."""
    pipeline, recall, baseline = result.pipeline, result.recall, result.baseline
    if not (result.verdict == "ok" and recall and baseline):
        return
    if recall.low < baseline.value * (1 - RULED_OUT_THRESHOLDS * ws.settings.review.drop_threshold):
        return

    def is_between_baseline_and_week(began_at: datetime) -> bool:
        ends = (week_span(ws, pipeline, week)[1] for week in baseline.weeks)
        start = week_span(ws, pipeline, result.week)[0]
        return max(ends, default=began_at) <= began_at <= start

    reported.clear_changes(ws, pipeline, is_between_baseline_and_week)


def _incident_of(ws: Workspace, pipeline: str, week: Week) -> CitedIncident | None:
    start, end = week_span(ws, pipeline, week)
    found = [
        (incident.id, finding)
        for incident in list_incidents(ws, pipeline, since=start)
        for finding in incident.findings
        if incident.pipeline == pipeline and finding.began_at < end and _is_evidence(finding)
    ]
    if not found:
        return None
    requests = partial(rollups.request_count, ws.db, pipeline)
    enough = max(1, LEAST_COVERED * requests(start, end))

    def is_of_this_week(finding: Finding) -> bool:
        """One from an earlier week must have outlasted the time that it takes to close."""
        until = finding.ended_at or end + timedelta(weeks=1)
        return finding.began_at >= start or requests(start, until) - CLOSING_LAG >= enough

    found = [each for each in found if is_of_this_week(each[1])]
    if _requests_under((finding for _, finding in found), requests, start, end) < enough:
        return None
    incident_id, longest = max(found, key=lambda each: _days_within(each[1], start, end))
    return CitedIncident(incident_id, longest.evidence.title, longest.began_at)


def _requests_under(
    findings: Iterable[Finding],
    requests: Callable[[datetime, datetime], int],
    start: datetime,
    end: datetime,
) -> int:
    count, counted_to = 0, start
    for finding in sorted(findings, key=lambda finding: finding.began_at):
        since, until = max(finding.began_at, counted_to), min(finding.ended_at or end, end)
        if since < until:
            count, counted_to = count + requests(since, until), until
    return count


def _is_evidence(finding: Finding) -> bool:
    about_retrieval = (finding.family, finding.severity) == ("retrieval", "alert")
    return about_retrieval and finding.signal not in LABELLED_SIGNALS


def _days_within(finding: Finding, start: datetime, end: datetime) -> int:
    """Whole days, so that of findings that began together the incident's leading one is cited."""
    overlap = min(finding.ended_at or end, end) - max(finding.began_at, start)
    return round(overlap.total_seconds() / 86_400)
