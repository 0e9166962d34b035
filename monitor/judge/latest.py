"""Where each pipeline stands under the configured judge. Alerts and metrics both follow it."""

from dataclasses import dataclass

from monitor.judge.series import series_of
from monitor.judge.verdicts import MetricVerdict
from monitor.judge.weekly import AnswerHistory, WeeklyAnswers
from monitor.store.state import answer_grades
from monitor.weeks import Week
from monitor.workspace import Workspace


@dataclass(frozen=True)
class LatestGrades:
    newest: WeeklyAnswers
    counted: WeeklyAnswers | None
    """The newest week with enough verdicts to count."""
    verdicts: dict[str, tuple[Week, MetricVerdict]]
    """The newest for each metric. Many weeks have no unanswerable question."""


def latest_grades(ws: Workspace) -> dict[str, LatestGrades]:
    """A pipeline's history is read again only when it has changed."""
    if not ws.settings.judge.enabled:
        return {}
    known: dict[str, tuple[object, LatestGrades | None]] = ws.db.cached("latest_grades", dict)
    found = {}
    for pipeline, fingerprint in answer_grades.fingerprints(ws.db).items():
        stamp = fingerprint, ws.settings.judge, ws.settings.review
        # After a start the alerts and the exporter both want it, and one reading will do.
        with ws.db.lease("latest_grades"):
            if pipeline not in known or known[pipeline][0] != stamp:
                known[pipeline] = stamp, _latest_of(ws, pipeline)
        if grades := known[pipeline][1]:
            found[pipeline] = grades
    return found


def _latest_of(ws: Workspace, pipeline: str) -> LatestGrades | None:
    history = AnswerHistory(ws, pipeline)
    weeks = [week for week in history.weeks if week.series == series_of(ws.settings.judge)]
    if not weeks:
        return None
    counted = [week for week in weeks if week.verdicts]
    verdicts = {
        metric: (week.week, verdict)
        for week in counted
        if week.name == counted[-1].name
        for metric, verdict in week.verdicts.items()
    }
    newest = history.answers(weeks[-1])
    return LatestGrades(newest, history.answers(counted[-1]) if counted else None, verdicts)
