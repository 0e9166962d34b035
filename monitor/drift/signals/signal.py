"""What a signal is: a value between 0 and 1 for each request, whose mean rises with a fault."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from monitor.drift.model import Aspect, Family
from monitor.drift.sample import Array, RequestColumns

if TYPE_CHECKING:
    from monitor.drift.signals.figures import Figures
    from monitor.drift.signals.lists import Lists

# A percentile has a third of the variance of a yes or no with the same mean.
PERCENTILE = 1 / 3


@dataclass(frozen=True)
class Quantity:
    """A figure in the user's own units that shows how far things moved."""

    label: str
    of: Callable[[RequestColumns], Array]
    unit: str = ""


@dataclass(frozen=True)
class Signal:
    """`allowance` is the least rise that is let pass, and `step` the further rise to look for.

    Both are on the arcsine scale: 0.1 takes 0% to 1%, 5% to 10% and 20% to 29%, and is a third of
    a standard deviation for a percentile. A pipeline that varies more is allowed more.
    """

    key: str
    name: str  # the public name, which signals of one fault share
    title: str
    counts: str  # completes "12% of ..."
    inspect: str
    allowance: float
    step: float = 0.15
    # A signal reads either lists or figures.
    # Lists are read once, on arrival, and give a passage to blame.
    of_lists: Callable[["Lists"], tuple[Array, Array]] | None = None
    # How its level follows from the size of the reference, as a Good-Turing estimate does.
    forecast: Callable[["Lists"], Array] | None = None
    of_figures: Callable[["Figures"], Array] | None = None
    aspect: Aspect = "results"
    # "harm" is bad in itself. A "change" is an alert unless texts or thumbs show it to be harmless.
    shows: Literal["harm", "change", "news"] = "harm"
    dispersion: float = 1  # its variance, as a share of that of a yes or no
    usual: float | None = None  # its healthy mean, where that is known beforehand
    per_model: bool = False  # each embedding model has its own usual level
    by_nature: bool = False  # segments differ in it, so a new one is not held to the others' level
    # Further allowances: were all passages new, and at a time of day or week not seen before.
    if_renewed: float = 0
    if_unseen: float = 0
    per_renewed: float = 0  # how far it rises with the share of passages that got new ids
    builds_up: bool = False  # it goes on rising long after its fault began
    every_request: bool = False  # requests that repeat a subject count too
    quantity: Quantity | None = None

    @property
    def family(self) -> Family:
        if self.name == "model_change":
            return "model"
        return "latency" if self.aspect == "latency" else "retrieval"
