"""Tries the judge on a built-in example, for `ragmon check`."""

from contextlib import closing

from monitor.config.settings import Settings
from monitor.judge.budget import Usage
from monitor.judge.client import Client
from monitor.judge.grading import grade_answer
from monitor.judge.series import series_of
from monitor.quality.grades import Answer

_EXAMPLE = Answer(
    "When does the library close?", "The library closes at six.", ("The library closes at six.",)
)


def check(settings: Settings) -> str:
    """Raises RagmonError. It sends no user's text."""
    once = settings.judge.model_copy(update={"retries": 0})
    with closing(Client(once, None, Usage())) as client:
        grade = grade_answer(client, _EXAMPLE)
    return f"An example was graded by {series_of(once).name([grade.judged_by])}."
