"""Grades a random share of all requests. The store is never held while a model works."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from xxhash import xxh32_intdigest

from monitor.config.judge import JudgeSettings
from monitor.errors import InputError
from monitor.judge.backlog import given_texts, week_of
from monitor.judge.grading import passage_texts
from monitor.judge.local import relevance
from monitor.judge.local.entailment import LocalJudge
from monitor.judge.series import series_of
from monitor.models.process import LocalModel, ModelFailed
from monitor.quality.grades import Answer, Grade, scores
from monitor.quality.intervals import Estimate, estimate_mean, in_words
from monitor.store.database import Row
from monitor.store.state import review_queue
from monitor.store.state.review_queue import SampledRequest
from monitor.store.traffic import traffic_grades
from monitor.store.traffic.cursor import complete_through
from monitor.store.traffic.traffic_grades import Share
from monitor.week_spans import week_span
from monitor.weeks import Week
from monitor.workspace import Workspace

BATCH = 25
CATCH_UP = timedelta(days=14)
"""Older requests are graded only when asked."""
OUTCOMES = {
    "graded": "graded",
    "refused": "refused",
    "no_claims": "without a claim",
    "no_answer": "without an answer",
    "no_passages": "without their passages' texts",
    "unreadable": "too long or not in English",
}


@dataclass(frozen=True)
class Drawn:
    key: Row
    answer: Answer
    leading: tuple[str, ...] | None
    """The passages whose relevance is scored."""


@dataclass(frozen=True)
class GradedTraffic:
    drawn: int
    outcomes: dict[str, int]
    faithfulness: Estimate | None
    passage_relevance: Estimate | None

    @property
    def lines(self) -> list[str]:
        counts = [f"{self.outcomes[o]:,} {OUTCOMES[o]}" for o in OUTCOMES if o in self.outcomes]
        means = {"Faithfulness": self.faithfulness, "Passage relevance": self.passage_relevance}
        return [
            f"Requests drawn at random: {', '.join(counts) or f'{self.drawn:,}'}.",
            *(f"{name} {in_words(mean)}." for name, mean in means.items() if mean),
        ]


@dataclass
class TrafficWork:
    requests: list[Drawn]
    through_seq: int
    waiting: int = 0
    """How many more are due."""
    rows: list[Row] = field(default_factory=list)
    reranker_problem: str | None = None

    def run(self, settings: JudgeSettings) -> None:
        """What was done before an interruption is kept."""
        answers = [drawn.answer for drawn in self.requests]
        grades = LocalJudge(settings).grade_each(answers) if settings.local_model else None
        reranker = relevance.reranker(settings)
        for drawn in self.requests:
            row = drawn.key | {"relevance_model": None, "passage_relevance": None}
            if grades:
                row |= _faithfulness(drawn.answer, next(grades))
                row["judge"] = series_of(settings).name()
            if reranker and not self.reranker_problem:
                row |= self._relevance(settings, reranker, drawn)
            self.rows.append(row)

    def _relevance(self, settings: JudgeSettings, model: LocalModel, drawn: Drawn) -> Row:
        try:
            score = relevance.passage_relevance(
                settings, model, drawn.answer.question, drawn.leading
            )
        except ModelFailed as error:
            if not settings.local_model:
                raise
            # Faithfulness is alerted on, so it must not wait for the other model.
            self.reranker_problem = str(error)
            return {}
        return {"relevance_model": model.name, "passage_relevance": score}


def next_due(
    ws: Workspace,
    now: datetime,
    period: tuple[datetime, datetime],
    pipeline: str | None = None,
    after_seq: int = 0,
) -> TrafficWork:
    settings, through = ws.settings.judge, complete_through(ws.db, now, after_seq)
    if through == after_seq:
        return TrafficWork([], through)
    grader = series_of(settings).name() if settings.local_model else settings.reranker or ""
    share = Share(grader, settings.local_per_day, pipeline)
    seqs = traffic_grades.draw(ws.db, share, *period, range(after_seq + 1, through + 1))
    drawn = _read(ws, seqs[:BATCH], now) if seqs else []
    return TrafficWork(drawn, through, len(seqs[BATCH:]))


def save(ws: Workspace, rows: Sequence[Row]) -> None:
    traffic_grades.put(ws.db, rows)


def begin_by_hand(
    ws: Workspace, pipeline: str, week: Week | None, now: datetime
) -> tuple[datetime, datetime]:
    """The period to grade: a week, or else what the daemon would."""
    if not ws.settings.judge.grades_traffic:
        raise InputError("Grading traffic needs judge.local_model, and judge.local_per_day over 0.")
    period = week_span(ws, pipeline, week) if week else (now - CATCH_UP, now)
    traffic_grades.drop_textless(ws.db, pipeline, *period)
    return period


def graded_in(ws: Workspace, pipeline: str, period: tuple[datetime, datetime]) -> GradedTraffic:
    graded = traffic_grades.local_scores(ws.db, pipeline, *period)
    means = {
        name: estimate_mean(graded[name].drop_null().to_pylist())
        for name in ("faithfulness", "passage_relevance")
    }
    counted = traffic_grades.outcomes(ws.db, series_of(ws.settings.judge).name(), *period)
    outcomes = {row["outcome"]: row["requests"] for row in counted if row["pipeline"] == pipeline}
    return GradedTraffic(len(graded), outcomes, **means)


def repeat_key(question: str, answer: str | None) -> int:
    return xxh32_intdigest(f"{question}\0{answer}".encode(errors="replace"))


def _read(ws: Workspace, seqs: Sequence[int], now: datetime) -> list[Drawn]:
    """As for the weekly sample, so that the audit speaks for these grades too."""
    unqueued: Row = {"week": week_of(ws, now), "batch": 0, "position": 0, "sheet_key": ""}
    copies = review_queue.copy_requests(ws.db, seqs).to_pylist()
    requests = [SampledRequest(**row | unqueued) for row in copies]
    settings, texts = ws.settings.judge, given_texts(ws, requests)
    return [
        Drawn(
            {"seq": r.seq, "pipeline": r.pipeline, "timestamp": r.timestamp}
            | {"repeat_key": repeat_key(r.query, r.answer)},
            Answer(r.query, r.answer, passage_texts(settings, r.final_doc_ids, texts[r.seq])),
            passage_texts(settings, r.final_doc_ids[: relevance.PASSAGES], texts[r.seq]),
        )
        for r in requests
    ]


def _faithfulness(answer: Answer, grade: Grade) -> Row:
    claims = [
        {"start": claim.span[0], "stop": claim.span[1], "supported": claim.support == "supported"}
        for claim in grade.claims or ()
        if claim.span
    ]
    value = scores(answer, grade)["faithfulness"] if claims else None
    return {"outcome": _outcome(grade), "faithfulness": value, "claims": claims or None}


def _outcome(grade: Grade) -> str:
    if grade.outcome != "answered":
        return "refused" if grade.outcome == "refused" else "no_answer"
    if grade.unchecked:
        return "unreadable" if grade.error else "no_passages"
    return "graded" if grade.claims else "no_claims"
