"""Opens and resolves the alert on the faithfulness of a pipeline's traffic."""

from datetime import UTC, datetime, timedelta

import numpy as np

from monitor.alerts.events import Alert, firing
from monitor.alerts.message import Message, Severity
from monitor.alerts.transitions import fire, resolve
from monitor.judge.latest import latest_grades
from monitor.judge.series import series_of
from monitor.pipelines import pipeline_names
from monitor.quality import faithfulness_fall as rule
from monitor.store.traffic import traffic_grades
from monitor.text import duration
from monitor.workspace import Workspace

PREFIX = "faithfulness/"
LAPSE = timedelta(days=rule.BASELINE_DAYS)
_READ = timedelta(days=rule.BASELINE_DAYS + rule.LONGEST_WINDOW_DAYS)
_EXAMPLES = 3


def post_traffic_alerts(ws: Workspace, now: datetime) -> None:
    """Calling it again says nothing twice."""
    settings = ws.settings.judge
    watching = bool(settings.local_model and settings.local_per_day)
    still_open = {}
    for alert in (each for each in firing(ws) if each.key.startswith(PREFIX)):
        if not watching or _graded_by(ws) not in alert.message.lines:
            why = "The judge was changed or turned off, so this can no longer be measured."
        elif now - alert.since > LAPSE:
            why = f"No recovery was seen in {duration(LAPSE)}. These days are now the baseline."
        else:
            still_open[alert.pipeline] = alert
            continue
        resolve(ws, alert.key, Message(alert.message.title, [why]), now=now)
    for pipeline in pipeline_names(ws) if watching else ():
        _post(ws, pipeline, still_open.get(pipeline), now)


def _post(ws: Workspace, pipeline: str, alert: Alert | None, now: datetime) -> None:
    since, judge = alert.since if alert else now, series_of(ws.settings.judge).name()
    graded = traffic_grades.faithfulness(ws.db, judge, pipeline, since - _READ, now)
    scores = rule.Scores(*(graded[c].to_numpy() for c in ("seconds", "repeat_key", "faithfulness")))
    found = rule.reading(scores, now.timestamp(), since.timestamp())
    if not found:
        return
    key, figures = PREFIX + pipeline, _figures(found, now)
    if alert and found.recovered:
        title = f"{pipeline}: faithfulness is back at its baseline"
        resolve(ws, key, Message(title, [figures]), now=now)
    elif found.fell:
        weekly = latest_grades(ws).get(pipeline)
        audit = weekly.counted.audit if weekly and weekly.counted else None
        lines = [figures, _graded_by(ws), *([audit.explanation] if audit else ())]
        newest_first = scores.distinct(found.start, now.timestamp())[::-1]
        worst = newest_first[np.argsort(scores.values[newest_first], kind="stable")[:_EXAMPLES]]
        seqs = graded["seq"].take(worst).to_pylist()
        links = [(f"Open example {n}", f"/requests/{seq}") for n, seq in enumerate(seqs, 1)]
        message = Message(f"{pipeline}: answers are less faithful to their passages", lines, links)
        # A judge that people disagree with is no reason to call anyone.
        severity: Severity = "notice" if audit and audit.flagged else "alert"
        fire(ws, key, message, pipeline=pipeline, severity=severity, now=now)


def _figures(found: rule.Reading, now: datetime) -> str:
    span = duration(now - datetime.fromtimestamp(found.start, UTC))
    return (
        f"Faithfulness is {found.value:.2f} over {found.count:,} different answers drawn at random "
        f"in the last {span}, against {found.baseline:.2f} over {found.baseline_count:,} before. "
        f"Noise could explain a fall of {found.allowed:.2f}."
    )


def _graded_by(ws: Workspace) -> str:
    return f"Graded by {series_of(ws.settings.judge).name()}."
