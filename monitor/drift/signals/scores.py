"""Shifts in the scores, and in how well the passages match the question's words."""

from scipy.special import ndtr

from monitor.drift.sample import Array
from monitor.drift.signals.figures import Figures
from monitor.drift.signals.signal import PERCENTILE, Quantity, Signal

_TOP = Quantity("top-1 score", lambda requests: requests.top)
_SPREAD = Quantity("gap from first to fifth score", lambda requests: requests.spread)
_FIFTH = Quantity("fifth score", lambda requests: requests.last_of_top)
# A growing corpus raises scores and lowers none, so a rise is allowed more than a fall.
_FALL, _RISE, _PER_NEW = 0.015, 0.05, 1.0
# Cutting documents into other chunks moves scores and word match by up to a standard deviation.
_IF_RENEWED = 0.3


def _shift(key: str, name: str, title: str, quantity: Quantity, way: str) -> Signal:
    """The key is a property of `Figures`, and the direction in which it moves."""
    figure, direction = key.split("_")
    sign, falls = (1 if direction == "up" else -1), way == "worse"
    return Signal(
        key,
        name,
        title,
        f"requests have a {way} {quantity.label} than a similar earlier one",
        "Check that queries and passages are still embedded by the same model, with the same "
        "dimensions, prefixes and normalisation, and that the index has lost no documents.",
        _FALL if falls else _RISE,
        step=0.07,
        of_figures=lambda figures: ndtr(sign * getattr(figures, figure)),
        shows="change",
        dispersion=PERCENTILE,
        per_model=True,
        by_nature=True,
        if_renewed=_IF_RENEWED,
        per_renewed=0 if falls else _PER_NEW,
        if_unseen=0.3,
        quantity=quantity,
    )


def _poor(figures: Figures) -> Array:
    cohorts = figures.reference.cohorts("results", per_model=True)
    return figures.beyond(-figures.top, cohorts, 0.98, 0.5)


SHIFTS = [
    _shift("top_down", "top_score", "Top-1 scores have got worse", _TOP, "worse"),
    _shift("top_up", "top_score", "Top-1 scores have jumped", _TOP, "better"),
    _shift("gap_down", "score_spread", "Scores have bunched up", _SPREAD, "narrower"),
    _shift("gap_up", "score_spread", "Scores have spread out", _SPREAD, "wider"),
    _shift("fifth_down", "top_score", "Lower-ranked results score worse", _FIFTH, "worse"),
    _shift("fifth_up", "score_spread", "Lower-ranked results score too well", _FIFTH, "better"),
]
LOW_SCORES = Signal(
    "low_scores",
    "low_scores",
    "More requests find only poor matches",
    "requests have a top-1 score worse than almost any before",
    "Read the example requests: look for another language, a changed query format, or a subject "
    "that the index has lost.",
    allowance=0.08,
    step=0.13,
    of_figures=_poor,
    shows="change",
    per_model=True,
    by_nature=True,
    if_renewed=0.4,
    if_unseen=0.3,
)
WORD_MATCH = Signal(
    "word_match",
    "word_match",
    "Passages match their questions less well",
    "requests find a worse match than a similar earlier one",
    "Read the example requests. Check that the index still holds their documents, that texts go "
    "with their vectors, and how the query is prepared.",
    _FALL,
    step=0.07,
    of_figures=lambda figures: ndtr(-figures.words),
    dispersion=PERCENTILE,
    by_nature=True,
    if_renewed=_IF_RENEWED,
    quantity=Quantity("share of the question's words found", lambda requests: requests.words),
)
SIGNALS = [*SHIFTS, LOW_SCORES, WORD_MATCH]
