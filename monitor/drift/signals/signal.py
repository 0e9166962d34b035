"""What a signal is: a yes-or-no question about each request, whose share of yeses is watched."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.alerts.message import Severity
from monitor.drift import tides
from monitor.drift.memory import Habits, Match
from monitor.drift.model import Family
from monitor.drift.sample import TOP, Array, Sample
from monitor.drift.scales import Scales

_BURST = 50


@dataclass
class View:
    """A run of requests beside what is known of healthy traffic."""

    requests: Sample
    match: Match
    memory: Sample
    preceding: Sample  # the requests just before these, healthy or not
    habits: Habits
    scales: Scales
    # Passages that were absent when last expected. Reading a run brings it up to date.
    missed: Array

    @cached_property
    def scale(self) -> Array:
        return self.scales.of(self.requests)

    @cached_property
    def distinct(self) -> Array:
        """One request for each subject in every fifty, so that one hot question is no trend."""
        subject = np.where(
            self.match.familiar, self.match.before.docs[:, 0], self.requests.docs[:, 0]
        )
        rows = np.arange(len(subject))
        # With no passage to go by, the text is the subject. Probes repeat theirs all day.
        by_text = np.where(self.match.vague, rows, self.requests.query)
        burst = np.where(subject == 0, rows // (5 * _BURST), rows // _BURST)
        _, firsts = np.unique(burst << 32 | np.where(subject, subject, by_text), return_index=True)
        distinct = np.zeros(len(subject), bool)
        distinct[firsts] = True
        return distinct

    @cached_property
    def judged(self) -> Array:
        """The requests that signals resting on precedents count.

        Some new questions are taken for old ones. Where questions usually recur, those with no
        precedent count too, as healthy, so that a wave of new questions outweighs its own errors.
        """
        judged: Array = self.distinct & self.match.same_model & (self.match.familiar | self.novel)
        return judged

    @cached_property
    def novel(self) -> Array:
        """Requests taken for new questions: the more surely, the more questions usually recur."""
        drawn = (
            self.requests.query + self.requests.docs[:, 0]
        ) % 999 < 999 * self.habits.familiarity**2
        novel: Array = ~self.match.familiar & drawn
        return novel

    @cached_property
    def newcomers(self) -> Array:
        """For each of the first five results: it is newer than the request's precedent."""
        new: Array = ~self.match.known[:, :TOP] & (self.requests.docs[:, :TOP] != 0)
        return new

    @cached_property
    def first_newcomer(self) -> Array:
        first: Array = self.requests.docs[
            np.arange(len(self.requests)), self.newcomers.argmax(axis=1)
        ]
        return first

    @cached_property
    def tide_since_precedent(self) -> Array:
        rhythm = self.scales.score_tides
        tide: Array = tides.at(rhythm, self.requests.time) - tides.at(
            rhythm, self.match.before.time
        )
        return tide

    @cached_property
    def same_best(self) -> Array:
        """The request has a precedent, which found the same best passage."""
        same: Array = self.requests.docs[:, 0] == self.match.before.docs[:, 0]
        return same & self.match.comparable


@dataclass(frozen=True)
class Reading:
    """A signal's answers. A hit may be a fraction."""

    counted: Array
    hit: Array
    # Requests whose precedent accounts for their answer. They count as the usual share.
    explained: Array | None = None
    # The passage to blame for each hit.
    passage: Array | None = None


Read = Callable[[View], Reading]


@dataclass(frozen=True)
class Quantity:
    """A figure in the user's own units that shows how far things moved."""

    label: str
    of: Callable[[Sample], Array]
    unit: str = ""


@dataclass(frozen=True)
class Signal:
    """`allowance` is the least rise that is let pass, and `step` the further rise to look for.

    Both are on the arcsine scale, where a share's noise is the same at any level: 0.1 takes 0% to
    1%, 5% to 10% and 20% to 29%. A pipeline that varies more than the allowance is allowed more.
    """

    name: str
    read: Read
    title: str
    # Completes "12% of ...".
    counts: str
    inspect: str
    allowance: float
    step: float = 0.15
    family: Family = "retrieval"
    severity: Severity = "alert"
    # For a signal that can follow the clock: the extra allowance at a time of day, or in a part of
    # the week, that has not been seen yet.
    caution: float = 0.0
    # Segments differ in this by nature, so a new one is not held to the others' baseline.
    differs_by_segment: bool = False
    # Few requests can be judged by it.
    sparse: bool = False
    quantity: Quantity | None = None
    # Its hits are about passages, and the requests that they fall on show nothing.
    examples_from_before: bool = False
