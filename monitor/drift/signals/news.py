"""Changes that are worth knowing of and are not faults."""

import numpy as np

from monitor.drift.reference import WARM_UP
from monitor.drift.sample import TOP, Array
from monitor.drift.signals.figures import Figures
from monitor.drift.signals.lists import Lists, among
from monitor.drift.signals.signal import Signal


def _new_passages(lists: Lists) -> tuple[Array, Array]:
    return lists.new[:, :TOP].sum(axis=1) / np.minimum(lists.length, TOP), lists.first_new


def _seen_once(lists: Lists) -> Array:
    def share(codes: Array) -> Array:
        once = (lists.graph.counts[codes[:, :TOP]] == 1).sum(axis=1)
        return among(codes[:, 0] > 0, once / np.maximum((codes[:, :TOP] > 0).sum(axis=1), 1))

    return lists.left_out(share)


def _new_questions(lists: Lists) -> tuple[Array, Array]:
    unknown = lists.new[:, :TOP].sum(axis=1) >= np.minimum(lists.length, TOP)
    return unknown & ~lists.same_text[1], np.zeros(len(unknown), np.uint32)


def _new_model(figures: Figures) -> Array:
    requests, known = figures.requests, figures.reference.cohorts("latency").known
    models, counts = np.unique(requests.model[known], return_counts=True)
    settled = models[counts >= min(WARM_UP, counts.max(initial=0))]
    return among(requests.model != 0, ~np.isin(requests.model, settled))


NEW_PASSAGES = Signal(
    "new_passages",
    "new_passages",
    "New passages are being retrieved",
    "passages in the top five were not retrieved before",
    "Nothing, if the corpus was meant to grow or was indexed anew.",
    allowance=0.12,
    step=0.12,
    of_lists=_new_passages,
    forecast=_seen_once,
    shows="news",
    dispersion=0.6,
    per_model=True,
    by_nature=True,
)
NEW_SCALE = Signal(
    "score_scale",
    "score_scale",
    "Scores are on another scale",
    "requests have scores of another size or direction than before",
    "Nothing, if the retriever's scoring was meant to change. The new scale is being learnt.",
    allowance=0.2,
    of_figures=lambda figures: figures.off_scale,
    shows="news",
    usual=0,
    per_model=True,
    every_request=True,
)
NEW_MODEL = Signal(
    "new_model",
    "model_change",
    "The embedding model changed",
    "requests are served by a model whose scores are still being learnt",
    "Check that the index was rebuilt with this model, and run the golden set.",
    allowance=0.1,
    of_figures=_new_model,
    aspect="latency",
    shows="news",
    usual=0,
    every_request=True,
)
SIGNALS = [
    NEW_PASSAGES,
    Signal(
        "new_questions",
        "new_questions",
        "Requests are unlike earlier ones",
        "requests resemble no earlier one in their text or their results",
        "Read the example requests, to see whether the corpus covers what people now ask.",
        allowance=0.25,
        of_lists=_new_questions,
        shows="news",
        per_model=True,
        by_nature=True,
    ),
    NEW_SCALE,
    NEW_MODEL,
]
