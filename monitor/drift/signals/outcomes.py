"""What users feel directly: nothing found, too little found, thumbs-down and waiting."""

import numpy as np

from monitor.drift.signals.signal import Quantity, Reading, Signal, View


def _empty(view: View) -> Reading:
    return Reading(view.distinct, view.requests.found == 0)


def _short(view: View) -> Reading:
    found = view.requests.found
    return Reading(view.distinct & (found > 0), found < view.scales.short)


def _unmatched(view: View) -> Reading:
    words, usual = view.requests.words, view.memory.words[np.isfinite(view.memory.words)]
    low = 0.68 * np.median(usual) if len(usual) else np.nan
    return Reading(view.distinct & np.isfinite(words + low), words < low)


def _thumbs_down(view: View) -> Reading:
    feedback = view.requests.feedback
    # Where only complaints are logged, a request without one stands for a thumbs-up.
    only_complaints = (view.memory.feedback < 0).any() and not (view.memory.feedback > 0).any()
    return Reading((feedback != 0) | only_complaints, feedback < 0)


def _latency(stage: int, name: str, inspect: str) -> Signal:
    def read(view: View) -> Reading:
        late = view.scales.slowness(view.requests, stage) - view.scales.slow[stage]
        return Reading(np.isfinite(late), late > 0)

    return Signal(
        "latency",
        read,
        f"{name.capitalize()} latency has risen",
        "requests are unusually slow",
        inspect,
        allowance=0.12,
        family="latency",
        caution=0.9,
        differs_by_segment=True,
        quantity=Quantity(f"{name} latency", lambda requests: requests.latency[:, stage], " ms"),
    )


SIGNALS = [
    Signal(
        "empty_results",
        _empty,
        "More requests find nothing",
        "requests find nothing",
        "Check the retriever's errors and timeouts, its filters, and that the index is loaded.",
        allowance=0.1,
        step=0.12,
        caution=0.1,
    ),
    Signal(
        "short_results",
        _short,
        "Fewer results come back",
        "requests get fewer results than is usual",
        "Check the number of results asked for, any score cut-off or filter, and missing shards.",
        allowance=0.25,
        differs_by_segment=True,
        quantity=Quantity("number of results", lambda requests: requests.found),
    ),
    Signal(
        "word_match",
        _unmatched,
        "Passages match their questions less well",
        "requests get passages with few of the question's words",
        "Read the example requests, and check that the index still holds their documents.",
        allowance=0.22,
    ),
    Signal(
        "thumbs_down",
        _thumbs_down,
        "More answers get a thumbs-down",
        "answers get a thumbs-down",
        "Read the example requests. If their passages are right, look at the prompt and the LLM.",
        allowance=0.06,
        step=0.1,
        caution=0.15,
        sparse=True,
    ),
    _latency(0, "retrieval", "Check the load on the vector store and the embedding service."),
    _latency(1, "generation", "Check the LLM's provider, and the length of prompts and answers."),
    _latency(2, "total", "Compare the stages' latencies in an example request."),
]
