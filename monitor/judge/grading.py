"""Grades answers. It needs no store, so it serves `eval`, the audit and the weekly sample alike."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.config.judge import JudgeSettings
from monitor.judge.budget import Usage
from monitor.judge.cache import Cache, cache_folder
from monitor.judge.endpoint import NoVerdict
from monitor.judge.hosted import HostedJudge
from monitor.judge.local.entailment import LocalJudge
from monitor.judge.series import series_of
from monitor.judge.summary import Summary, enough_of, scored_sentence, summarise
from monitor.quality.grades import ANSWER_METRICS, Answer, Grade, scores
from monitor.quality.ranking import Floats


@dataclass(frozen=True)
class Grading:
    settings: JudgeSettings
    answers: Sequence[Answer]
    grades: list[Grade]
    usage: Usage | None

    @cached_property
    def summary(self) -> Summary:
        graded = list(zip(self.answers, self.grades, strict=True))
        summary = summarise(self.settings, series_of(self.settings), graded, self.usage)
        unreadable = any(grade.unchecked and grade.error for grade in self.grades)
        if summary.unchecked == summary.answered and not unreadable:
            return summary
        # A gate must not pass on the faithfulness of the few answers whose passages are known.
        counts = summary.scored - summary.unchecked, summary.answers
        return replace(
            summary,
            enough_scored=enough_of(self.settings, *counts),
            scored_detail=scored_sentence(self.settings, *counts),
        )

    def values(self) -> dict[str, Floats]:
        """Each answer's value of each metric, NaN where it does not count."""
        each = list(map(scores, self.answers, self.grades))
        return {
            metric: np.array([own.get(metric, np.nan) for own in each])
            for metric in ANSWER_METRICS
            if metric in self.summary.metrics
        }


def grade_answers(
    settings: JudgeSettings,
    answers: Sequence[Answer],
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Grading:
    """A call that fails gives a failed grade, never an exception."""
    grades = []
    with closing(open_judge(settings, Cache(cache_folder(settings)), Usage())) as judge:
        for grade in judge.grade_each(answers):
            grades.append(failed(grade) if isinstance(grade, NoVerdict) else grade)
            progress(len(grades), len(answers))
    return Grading(settings, answers, grades, judge.usage)


def open_judge(
    settings: JudgeSettings, cache: Cache | None, spent_before: Usage
) -> HostedJudge | LocalJudge:
    """For one run."""
    if settings.local_model:
        return LocalJudge(settings)
    return HostedJudge(settings, cache, spent_before)


def failed(reason: NoVerdict) -> Grade:
    return Grade("failed", error=str(reason))


def passage_texts(
    settings: JudgeSettings, final_ids: Sequence[str | None], texts: Mapping[str, str | None]
) -> tuple[str, ...] | None:
    """None if any text is not known: a claim drawn from that passage would look invented."""
    found = [texts.get(doc or "") for doc in dict.fromkeys(final_ids[: settings.passages])]
    return None if None in found else tuple(filter(None, found))
