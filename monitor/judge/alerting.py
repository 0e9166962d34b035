"""Opens and resolves the alerts on answer scores and on the judge itself."""

from datetime import datetime
from urllib.parse import urlencode, urlsplit

from monitor.alerts.events import Alert, firing
from monitor.alerts.message import Message, Severity
from monitor.alerts.transitions import fire, resolve
from monitor.judge import wording
from monitor.judge.backlog import week_of
from monitor.judge.latest import LatestGrades, latest_grades
from monitor.judge.weekly import WeeklyAnswers
from monitor.weeks import Week
from monitor.workspace import Workspace

PREFIX = "answers/"
OLDEST_NEWS_WEEKS = 2

_HEADLINES = {
    "faithfulness": "answers are less faithful to their passages",
    "relevance": "answers are less relevant to their questions",
    "abstention": "more unanswerable questions get an answer",
    "false_refusal": "more answerable questions are refused",
}


def post_alerts(ws: Workspace, now: datetime) -> None:
    """Calling it again says nothing twice."""
    current = latest_grades(ws)
    poster = _Poster(ws, now)
    for pipeline, grades in current.items():
        if grades.counted:
            poster.post_scores(pipeline, grades, grades.counted)
            poster.post_audit(pipeline, grades.counted)
    for alert in poster.unvisited.values():
        why = "The judge was changed or turned off, so this can no longer be measured."
        resolve(ws, alert.key, Message(alert.message.title, [why]), now=now)


class _Poster:
    def __init__(self, ws: Workspace, now: datetime) -> None:
        self._ws = ws
        self._now = now
        self.unvisited: dict[str, Alert] = {
            alert.key: alert for alert in firing(ws) if alert.key.startswith(PREFIX)
        }

    def post_scores(self, pipeline: str, grades: LatestGrades, answers: WeeklyAnswers) -> None:
        for metric, (week, verdict) in grades.verdicts.items():
            key = f"{PREFIX}{metric}/{pipeline}"
            if key in self.unvisited and week < _week_of_alert(self.unvisited[key]):
                # A week can lose its grades to a new draw. Older news must not end its alert.
                del self.unvisited[key]
                continue
            if verdict.verdict == "learning":
                continue
            open_alert = self.unvisited.pop(key, None)
            lines = [wording.verdict_sentence(metric, verdict)]
            if verdict.verdict == "drop" and self._is_news(week):
                lines += [f"Graded by {answers.summary.series}.", answers.audit.explanation]
                message = _message(pipeline, week, _HEADLINES[metric], lines)
                # A judge that people disagree with is no reason to call anyone.
                severity: Severity = "notice" if answers.audit.flagged else "alert"
                self._fire(key, message, pipeline, severity, open_alert)
            elif verdict.verdict == "ok" and open_alert:
                headline = f"{wording.TITLES[metric].lower()} is back at its baseline"
                resolve(self._ws, key, _message(pipeline, week, headline, lines), now=self._now)

    def post_audit(self, pipeline: str, answers: WeeklyAnswers) -> None:
        audit, key = answers.audit, f"{PREFIX}audit/{pipeline}"
        if audit.status == "too_few":
            return
        open_alert = self.unvisited.pop(key, None)
        lines = [f"Judge: {answers.summary.series}.", *wording.audit_lines(audit)]
        recovered = audit.kappa is None or audit.kappa.value >= self._ws.settings.judge.min_kappa
        if audit.flagged and self._is_news(answers.week):
            message = _message(pipeline, answers.week, "the judge disagrees with reviewers", lines)
            self._fire(key, message, pipeline, "alert", open_alert)
        elif recovered and open_alert:
            message = _message(
                pipeline, answers.week, "the judge agrees with reviewers again", lines
            )
            resolve(self._ws, key, message, now=self._now)

    def _is_news(self, week: Week) -> bool:
        return week >= week_of(self._ws, self._now).shift(-OLDEST_NEWS_WEEKS)

    def _fire(
        self, key: str, message: Message, pipeline: str, severity: Severity, before: Alert | None
    ) -> None:
        # Firing writes to the disk even where it says nothing.
        said = before and (before.message.title, list(before.message.lines))
        if said != (message.title, list(message.lines)):
            fire(self._ws, key, message, pipeline=pipeline, severity=severity, now=self._now)


def _week_of_alert(alert: Alert) -> Week:
    [(_, report)] = alert.message.links
    return Week.parse(urlsplit(report).path.removeprefix("/reports/"))


def _message(pipeline: str, week: Week, headline: str, lines: list[str]) -> Message:
    report = f"/reports/{week}?" + urlencode({"pipeline": pipeline})
    return Message(f"{pipeline}, {week}: {headline}", lines, [("Open the report", report)])
