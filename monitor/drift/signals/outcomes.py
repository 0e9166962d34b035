"""What users feel directly: nothing found, too little found, thumbs-down and waiting."""

import numpy as np

from monitor.drift.sample import Array
from monitor.drift.signals.figures import Figures
from monitor.drift.signals.lists import among
from monitor.drift.signals.signal import Quantity, Signal

# The logarithm of a latency counts as varying this much at least, so that a steady service's
# jitter is not slow. Slow is then a fifth or more past the 90th percentile.
_LEAST_JITTER, _SLOW_MARGIN = 0.4, 0.45
# Nobody waits for a stage that is this quick, however much quicker it used to be.
_NEVER_SLOW_MS = 10


def _short(figures: Figures) -> Array:
    found = among(figures.requests.found > 0, figures.requests.found)
    return figures.beyond(-found, figures.reference.cohorts("results"), 0.98, 0)


def _thumbs_down(figures: Figures) -> Array:
    feedback = figures.requests.feedback
    earlier = feedback[figures.reference.cohorts("feedback").known]
    # Where only complaints are logged, a request without one stands for a thumbs-up.
    only_complaints = (earlier < 0).any() and not (earlier > 0).any()
    return among((feedback != 0) | only_complaints, feedback < 0)


def _latency(stage: int, name: str, inspect: str) -> Signal:
    def slow(figures: Figures) -> Array:
        logarithms = np.log1p(np.maximum(figures.requests.latency[:, stage], _NEVER_SLOW_MS))
        if not np.isfinite(logarithms).any():
            return among(np.isfinite(logarithms), logarithms)
        cohorts = figures.reference.cohorts("latency")
        slowness = figures.reference.standardised(logarithms, cohorts, _LEAST_JITTER)
        return figures.beyond(
            figures.reference.adjusted(slowness, cohorts), cohorts, 0.9, _SLOW_MARGIN
        )

    return Signal(
        f"{name}_latency",
        "latency",
        f"{name.capitalize()} latency has risen",
        "requests are unusually slow",
        inspect,
        allowance=0.12,
        of_figures=slow,
        aspect="latency",
        by_nature=True,
        if_unseen=1.2,
        quantity=Quantity(f"{name} latency", lambda requests: requests.latency[:, stage], " ms"),
    )


THUMBS_DOWN = Signal(
    "thumbs_down",
    "thumbs_down",
    "More answers get a thumbs-down",
    "answers get a thumbs-down",
    "Read the example requests. If their passages are right, look at the prompt and the LLM.",
    allowance=0.05,
    step=0.1,
    of_figures=_thumbs_down,
    aspect="feedback",
    if_unseen=0.15,
    every_request=True,
)
SIGNALS = [
    Signal(
        "empty",
        "empty_results",
        "More requests find nothing",
        "requests find nothing",
        "Check the retriever's errors and timeouts, its filters, and that the index is loaded.",
        allowance=0.1,
        step=0.12,
        of_figures=lambda f: among(f.requests.found >= 0, f.requests.found == 0),
        aspect="empty",
        if_unseen=0.1,
    ),
    Signal(
        "short",
        "short_results",
        "Fewer results come back",
        "requests get fewer results than is usual",
        "Check the number of results asked for, any score cut-off or filter, and missing shards.",
        allowance=0.25,
        of_figures=_short,
        by_nature=True,
        quantity=Quantity("number of results", lambda requests: requests.found),
    ),
    THUMBS_DOWN,
    _latency(0, "retrieval", "Check the load on the vector store and the embedding service."),
    _latency(1, "generation", "Check the LLM's provider, and the length of prompts and answers."),
    _latency(2, "total", "Compare the stages' latencies in an example request."),
]
