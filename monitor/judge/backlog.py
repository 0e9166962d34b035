"""Grades sampled answers in three steps, so that the store is never held over a model call."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path

from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.files import scratch_folder
from monitor.judge.budget import Usage
from monitor.judge.cache import Cache
from monitor.judge.client import NotAsked
from monitor.judge.endpoint import NoVerdict, TimedOut, Unavailable, require_judge
from monitor.judge.grading import failed, open_judge, passage_texts
from monitor.judge.series import series_of
from monitor.quality.grades import Answer, Grade
from monitor.store.state import answer_grades, erased_samples, erasures, review_queue
from monitor.store.state.review_queue import SAMPLE, SampledRequest
from monitor.store.state.review_texts import shown_texts
from monitor.weeks import Week
from monitor.workspace import Workspace

RECENT_WEEKS = 4
"""Older samples are graded only when asked, so that loading history does not spend the budget."""
CACHE_FOLDER = "judge-cache"


@contextmanager
def verdict_folder(settings: Settings) -> Iterator[Path]:
    """With a shared store it lasts for one run, since `forget` cannot reach other machines."""
    if not settings.store.is_shared:
        yield settings.data_dir / CACHE_FOLDER
        return
    with scratch_folder(settings.data_dir) as folder:
        yield folder


@dataclass
class Work:
    answers: dict[int, Answer]
    spent_before: Usage
    results: dict[int, Grade | NoVerdict] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    stopped: str | None = None

    def run(
        self, settings: Settings, progress: Callable[[int, int], None] = lambda done, total: None
    ) -> None:
        """What was done before an interruption is kept."""
        with (
            verdict_folder(settings) as folder,
            closing(open_judge(settings.judge, Cache(folder), self.spent_before)) as judge,
        ):
            results = judge.grade_each(list(self.answers.values()))
            for seq, result in zip(self.answers, results, strict=True):
                self.results[seq] = result
                self.usage, self.stopped = judge.usage or Usage(), judge.stopped
                progress(len(self.results), len(self.answers))

    @property
    def grades(self) -> dict[int, Grade]:
        """An answer that an outage kept from the judge has not failed: it is still waiting."""
        return {
            seq: failed(result) if isinstance(result, NoVerdict) else result
            for seq, result in self.results.items()
            if not (self.stopped and _through_no_fault_of_its_own(result))
        }


def next_due(ws: Workspace, now: datetime, limit: int) -> Work:
    this_week = week_of(ws, now)
    recent = this_week.shift(-RECENT_WEEKS), this_week
    series = series_of(ws.settings.judge)
    return _work(
        ws, answer_grades.to_grade(ws.db, series, recent, retry_due_at=now, limit=limit), now
    )


def of_week(ws: Workspace, pipeline: str, week: Week, now: datetime) -> Work:
    require_judge(ws.settings.judge)
    answers = answer_grades.answer_counts(ws.db, pipeline, SAMPLE).get(week)
    if answers is None:
        raise InputError(
            f"{week} has no sample.", in_terminal=f"Draw it with: ragmon sample --week {week}"
        )
    if not answers:
        raise InputError(f"No request in the sample of {week} was logged with an answer.")
    series = series_of(ws.settings.judge)
    return _work(ws, answer_grades.to_grade(ws.db, series, (week, week), pipeline=pipeline), now)


def save(ws: Workspace, work: Work, now: datetime) -> None:
    grades = {
        seq: (grade, work.answers[seq].passages is not None) for seq, grade in work.grades.items()
    }
    if grades or work.usage.calls:
        with ws.db.transaction():
            # The judge was at work on these meanwhile, and has left its verdicts in the cache.
            if erased := erased_samples.among(ws.db, list(work.answers)):
                erasures.reopen(ws.db, erased.values())
                grades = {seq: grade for seq, grade in grades.items() if seq not in erased}
            answer_grades.put_grades(ws.db, series_of(ws.settings.judge), grades, now)
            answer_grades.add_spending(ws.db, week_of(ws, now), asdict(work.usage))


def given_texts(ws: Workspace, requests: Sequence[SampledRequest]) -> dict[int, dict[str, str]]:
    """By seq and doc id, each passage as the judge reads it."""
    count = ws.settings.judge.passages
    given = {request.seq: list(filter(None, request.final_doc_ids[:count])) for request in requests}
    return {
        seq: {doc: "\n".join(filter(None, (known.title, known.text))) for doc, known in own.items()}
        for seq, own in shown_texts(ws.db, requests, also=given).items()
    }


def week_of(ws: Workspace, now: datetime) -> Week:
    return Week.containing(now, ws.settings.schedule.timezone)


def _work(ws: Workspace, seqs: Sequence[int], now: datetime) -> Work:
    if not seqs:
        return Work({}, Usage())
    requests = [request for seq in seqs if (request := review_queue.sampled_request(ws.db, seq))]
    settings, texts = ws.settings.judge, given_texts(ws, requests)
    answers = {
        r.seq: Answer(r.query, r.answer, passage_texts(settings, r.final_doc_ids, texts[r.seq]))
        for r in requests
    }
    return Work(answers, Usage(**answer_grades.spending(ws.db, week_of(ws, now))))


def _through_no_fault_of_its_own(result: Grade | NoVerdict) -> bool:
    # An answer too long to grade in time must step aside, or it would hold up all the others.
    return isinstance(result, NotAsked | Unavailable) and not isinstance(result, TimedOut)
