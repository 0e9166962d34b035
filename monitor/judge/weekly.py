"""Each sampled week's answer scores and verdicts, worked out afresh from what is stored."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from monitor.judge.agreement import Audit
from monitor.judge.audit import audit_against_reviewers
from monitor.judge.endpoint import require_judge
from monitor.judge.series import series_of
from monitor.judge.summary import Graded, Summary, enough_of, metric_values, summarise
from monitor.judge.verdicts import AnswerReferee, MetricVerdict
from monitor.pipelines import choose_pipeline
from monitor.quality.grades import Answer, GradeSeries
from monitor.quality.labels import settle
from monitor.quality.verdict import VERSION
from monitor.shared_settings import of_weeks
from monitor.store.state import answer_grades, review_labels, review_queue, review_state
from monitor.store.state.answer_grades import StoredGrade
from monitor.store.state.review_queue import SAMPLE
from monitor.weeks import Week
from monitor.workspace import Workspace


@dataclass(frozen=True)
class WeeklyAnswers:
    week: Week
    summary: Summary
    waiting: int
    """Sampled answers that the judge has yet to see."""
    verdicts: dict[str, MetricVerdict]
    audit: Audit


@dataclass(frozen=True)
class GradedWeek:
    week: Week
    series: GradeSeries
    graded: list[Graded]
    waiting: int
    verdicts: dict[str, MetricVerdict]

    @cached_property
    def name(self) -> str:
        return self.series.name(grade.judged_by for _, grade in self.graded)


class AnswerHistory:
    """One pipeline's graded weeks, oldest first. Top-ups are left out of the scores, since they
    are drawn only in weeks that look bad."""

    def __init__(self, ws: Workspace, pipeline: str) -> None:
        self._ws = ws
        self._pipeline = pipeline
        self._stored = grades_by_week(ws, answer_grades.stored_grades(ws.db, pipeline))
        self._settings_of = partial(of_weeks(ws, "answers", pipeline), pipeline)
        self.weeks = self._judge() if self._stored else []

    def answers(self, week: GradedWeek) -> WeeklyAnswers:
        settings = self._settings_of(week.week).judge
        summary = summarise(settings, week.series, week.graded, waiting=week.waiting)
        if not summary.enough_scored:
            summary = replace(summary, metrics={})
        return WeeklyAnswers(week.week, summary, week.waiting, week.verdicts, self.audit(week))

    def audit(self, until: GradedWeek) -> Audit:
        grades = {
            each.seq: each.grade
            for week in self.weeks
            if week.week <= until.week and week.name == until.name
            for each in self._stored[week.week]
        }
        said = answer_grades.audits(self._ws.db, self._pipeline)
        return audit_against_reviewers(self._ws, said, grades)

    def _judge(self) -> list[GradedWeek]:
        ws, pipeline = self._ws, self._pipeline
        counts = answer_grades.answer_counts(ws.db, pipeline, SAMPLE)
        unanswerable = self._unanswerable()
        referee, versions = AnswerReferee(), review_state.rule_versions(ws.db, "answers")
        weeks = []
        for week, stored in sorted(self._stored.items()):
            graded = [_graded(each, unanswerable) for each in stored if each.batch == SAMPLE]
            own = GradedWeek(week, stored[0].series, graded, counts[week] - len(graded), {})
            # Alerts rest on real verdicts alone: a judge that fails must not look like a drop.
            scored = [(answer, grade) for answer, grade in graded if grade.outcome != "failed"]
            settings = self._settings_of(week)
            if enough_of(settings.judge, len(scored), counts[week]):
                version = versions.get((pipeline, week), VERSION)
                rule = replace(settings.review.verdict_rule, version=version)
                own.verdicts.update(referee.judge(own.name, week, metric_values(scored), rule))
            weeks.append(own)
        return weeks

    def _unanswerable(self) -> dict[int, bool]:
        """Only from reviews that are done: a part-done one would change its verdict as it went."""
        db, pipeline = self._ws.db, self._pipeline
        labels = review_labels.current_labels(db, pipeline)
        return {
            each.seq: settled.unanswerable
            for batch in review_queue.batches(db, pipeline)
            if batch.number == SAMPLE and not batch.tally.shortfall
            for each in self._stored.get(batch.week, ())
            if (settled := settle(labels.get(each.seq, [])))
        }


def weekly_answers(ws: Workspace, pipeline: str, week: Week) -> WeeklyAnswers | None:
    """None where nothing of the week was graded."""
    history = AnswerHistory(ws, pipeline)
    return next((history.answers(each) for each in history.weeks if each.week == week), None)


def current_audit(ws: Workspace, pipeline: str | None) -> tuple[str, Audit]:
    """The configured judge's name, and how it agrees with the review page's grades."""
    require_judge(ws.settings.judge)
    series = series_of(ws.settings.judge)
    history = AnswerHistory(ws, choose_pipeline(ws, pipeline))
    if own := [week for week in history.weeks if week.series == series and week.verdicts]:
        return own[-1].name, history.audit(own[-1])
    return series.name(), audit_against_reviewers(ws, {}, {})


def grades_by_week(ws: Workspace, stored: Iterable[StoredGrade]) -> dict[Week, list[StoredGrade]]:
    """One series a week: the configured one, or else the one that graded it last."""
    weeks: defaultdict[Week, list[StoredGrade]] = defaultdict(list)
    for each in stored:
        weeks[each.week].append(each)
    configured = series_of(ws.settings.judge)
    return {week: _in(configured, own) or _in(own[-1].series, own) for week, own in weeks.items()}


def _in(series: GradeSeries, stored: Sequence[StoredGrade]) -> list[StoredGrade]:
    return [each for each in stored if each.series == series]


def _graded(stored: StoredGrade, unanswerable: Mapping[int, bool]) -> Graded:
    """Scores need none of the texts, so they are not read."""
    passages = () if stored.had_passages else None
    answer = Answer("", "", passages, None, unanswerable.get(stored.seq), stored.llm_model)
    return answer, stored.grade
