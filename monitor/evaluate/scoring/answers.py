"""Adds a judge's grades of the answers to a result."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from monitor.config.judge import JudgeSettings
from monitor.evaluate.scoring.result import Evaluation
from monitor.judge.grading import grade_answers, passage_texts
from monitor.quality.grades import Answer

E = TypeVar("E", bound=Evaluation)


def with_grades(
    result: E,
    judge: JudgeSettings,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> E:
    """Unchanged where the judge is off or the retriever gave no answers."""
    if not (judge.enabled and result.run.answers):
        return result
    answers = []
    for index, case in enumerate(result.golden):
        retrieval = result.run[index]
        answers.append(
            Answer(
                case.question,
                retrieval.answer,
                passage_texts(judge, retrieval.final_ids, result.texts(index)),
                case.reference_answer,
                case.should_abstain,
                retrieval.llm_model,
            )
        )
    grading = grade_answers(judge, answers, progress=progress)
    return replace(
        result, grading=grading, other_values={**result.other_values, **grading.values()}
    )
