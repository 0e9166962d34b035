"""Grades answers. It needs no store, so it serves `eval`, the audit and the weekly sample alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from multiprocessing.pool import ThreadPool

import numpy as np

from monitor.config.judge import JudgeSettings
from monitor.judge.budget import Usage
from monitor.judge.cache import Cache, cache_folder
from monitor.judge.client import Client
from monitor.judge.endpoint import NoVerdict
from monitor.judge.prompts import claims_prompt, response_prompt
from monitor.judge.series import series_of
from monitor.judge.summary import Summary, enough_of, scored_sentence, summarise
from monitor.quality.grades import ANSWER_METRICS, Answer, Claim, Grade, scores
from monitor.quality.ranking import Floats


@dataclass(frozen=True)
class Grading:
    settings: JudgeSettings
    answers: Sequence[Answer]
    grades: list[Grade]
    usage: Usage

    @cached_property
    def summary(self) -> Summary:
        graded = list(zip(self.answers, self.grades, strict=True))
        summary = summarise(self.settings, series_of(self.settings), graded, self.usage)
        if summary.unchecked == summary.answered:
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
    with closing(Client(settings, Cache(cache_folder(settings)), Usage())) as client:
        for grade in grade_each(client, answers):
            grades.append(failed(grade) if isinstance(grade, NoVerdict) else grade)
            progress(len(grades), len(answers))
    return Grading(settings, answers, grades, client.budget.usage)


def grade_each(client: Client, answers: Sequence[Answer]) -> Iterator[Grade | NoVerdict]:
    # Unlike an executor's, this pool's threads do not hold up Ctrl-C or a shutdown.
    with ThreadPool(client.settings.concurrency) as pool:
        yield from pool.imap(partial(_grade_or_reason, client), answers)


def failed(reason: NoVerdict) -> Grade:
    return Grade("failed", error=str(reason))


def grade_answer(client: Client, answer: Answer) -> Grade:
    """Raises NoVerdict."""
    if answer.text is None:
        raise NoVerdict("There was no answer to grade.")
    if not answer.text.strip():
        return Grade("refused")
    response, model = client.ask(response_prompt(answer))
    if response.outcome == "refused":
        return Grade("refused", judged_by=model)
    claims = None
    if answer.passages is not None:
        checked, model = client.ask(claims_prompt(answer))
        claims = tuple(Claim(each.claim, each.support) for each in checked.claims)
    agreement = None if response.agreement == "no_reference" else response.agreement
    return Grade("answered", claims, response.relevance, agreement, judged_by=model)


def passage_texts(
    settings: JudgeSettings, final_ids: Sequence[str | None], texts: Mapping[str, str | None]
) -> tuple[str, ...] | None:
    """None if any text is not known: a claim drawn from that passage would look invented."""
    found = [texts.get(doc or "") for doc in dict.fromkeys(final_ids[: settings.passages])]
    return None if None in found else tuple(filter(None, found))


def _grade_or_reason(client: Client, answer: Answer) -> Grade | NoVerdict:
    try:
        return grade_answer(client, answer)
    except NoVerdict as reason:
        return reason
