"""Tries the judge on a built-in example, for `ragmon check`."""

from contextlib import closing

from monitor.config.settings import Settings
from monitor.judge.budget import Usage
from monitor.judge.grading import open_judge
from monitor.judge.local.relevance import passage_relevance, reranker
from monitor.judge.series import series_of
from monitor.quality.grades import Answer

_EXAMPLE = Answer(
    "When does the library close?", "It closes at six.", ("The library closes at six.",)
)


def check(settings: Settings) -> str:
    """Raises RagmonError. It sends no user's text."""
    once = settings.judge.model_copy(update={"retries": 0})
    said = []
    if once.enabled:
        with closing(open_judge(once, None, Usage())) as judge:
            grade = judge.grade(_EXAMPLE)
        said.append(f"An example was graded by {series_of(once).name([grade.judged_by])}.")
    if model := reranker(once):
        passage_relevance(once, model, _EXAMPLE.question, _EXAMPLE.passages)
        said.append(f"Passages are scored by {model.name}.")
    return " ".join(said)
