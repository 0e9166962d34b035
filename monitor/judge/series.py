"""Which scores may be compared, and whether the judge is marking its own work."""

import re

from monitor.config.judge import JudgeSettings
from monitor.judge.local import entailment
from monitor.judge.prompts import VERSION
from monitor.quality.grades import GradeSeries

_RELEASE = re.compile(r"[-:@_](latest|\d{4}-?\d\d-?\d\d|\d{4})$|\.gguf$")


def series_of(settings: JudgeSettings) -> GradeSeries:
    if settings.local_model:
        return GradeSeries(settings.local_model, entailment.VERSION, settings.passages, local=True)
    return GradeSeries(settings.model, VERSION, settings.passages)


def same_model(one: str, other: str) -> bool:
    """True also for `openai/GPT-4o` and `gpt-4o-2024-08-06`."""
    return _bare(one) == _bare(other)


def _bare(model: str) -> str:
    return re.sub(r"[\W_]", "", _RELEASE.sub("", model.rpartition("/")[2].lower()))
