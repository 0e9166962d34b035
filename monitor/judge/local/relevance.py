"""How well the best of a request's passages answers its question, by a reranker."""

from collections.abc import Sequence

from monitor.config.judge import JudgeSettings
from monitor.judge.local.entailment import MOST_CHARACTERS
from monitor.judge.local.evidence import Evidence
from monitor.judge.local.language import is_english
from monitor.models.process import LocalModel

PASSAGES = 5
# In characters. Together they fit a model's 512 tokens.
_LONGEST_QUESTION, _WINDOW = 600, 1200


def reranker(settings: JudgeSettings) -> LocalModel | None:
    name, threads = settings.reranker, settings.local_threads
    return LocalModel("relevance", name, "judge.relevance_model", threads) if name else None


def passage_relevance(
    settings: JudgeSettings, model: LocalModel, question: str, passages: Sequence[str] | None
) -> float | None:
    """None where there is nothing to read, or the model cannot read it."""
    if not (passages and 0 < len(question.strip()) <= _LONGEST_QUESTION):
        return None
    whole = " ".join(passages)
    readable = settings.local_multilingual or (is_english(question) and is_english(whole))
    if not readable or len(whole) > MOST_CHARACTERS:
        return None
    windows = [window for passage in passages for window in _windows(passage, question)]
    return max(model.scores([(question, window) for window in windows]))


def _windows(passage: str, question: str) -> list[str]:
    """Of a long passage, its start and the parts that are most like the question."""
    if len(passage) <= _WINDOW:
        return [passage]
    return [passage[:_WINDOW], *Evidence([passage]).windows(question)]
