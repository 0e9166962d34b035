"""Changes that are worth knowing of and are not faults."""

import numpy as np

from monitor.drift.signals.signal import Reading, Signal, View


def _new_passages(view: View) -> Reading:
    counted = view.distinct & view.match.comparable
    return Reading(counted, view.newcomers.sum(axis=1) > 0, passage=view.first_newcomer)


def _new_questions(view: View) -> Reading:
    same_model = np.isin(view.requests.model, np.unique(view.memory.model))
    return Reading(view.distinct & same_model & (view.requests.found > 0), ~view.match.familiar)


SIGNALS = [
    Signal(
        "new_passages",
        _new_passages,
        "New passages are being retrieved",
        "familiar questions have a passage in their top five that was not retrieved before",
        "Nothing, if the corpus was meant to grow.",
        allowance=0.2,
        severity="notice",
        caution=0.4,
        differs_by_segment=True,
    ),
    Signal(
        "new_questions",
        _new_questions,
        "Requests are unlike earlier ones",
        "requests resemble no earlier one in their text or their results",
        "Read the example requests, to see whether the corpus covers what people now ask.",
        allowance=0.2,
        severity="notice",
        caution=0.4,
        differs_by_segment=True,
    ),
]
