"""Puts a request's own figures on the scale of its reference: scores, word match and latency."""

from functools import cached_property

import numpy as np

from monitor.drift.detect import averages
from monitor.drift.reference import ENOUGH, Cohorts, Reference
from monitor.drift.sample import Array, coded

# Scores this many times larger or smaller than nearly all before are of another kind. A broken
# embedder leaves cosines at a third of the usual or more; rank fusion gives a twentieth.
_OTHER_SCALE = 4
# The ranks whose passages tell a request's subject.
_TELLING = 3
# A rarer passage that goes missing is seldom overdue before it is forgotten.
_FREQUENT = 1 / 1_000
# A subject's effect is never known exactly, so what is left counts as this wide at least.
_LEAST_DEVIATION = 0.4


class Figures:
    def __init__(self, reference: Reference, lower_is_better: bool | None) -> None:
        self.reference, self.requests = reference, reference.requests
        self._lower_is_better = lower_is_better
        self._by_model = reference.cohorts("results", per_model=True)
        # The share of each request's subject that is unknown, where it has been worked out.
        self.guessed = np.zeros(len(self.requests))
        self._known_effects: dict[bytes, averages.PassageEffects] = {}

    @cached_property
    def sign(self) -> Array:
        """For each request: -1 where its cohort's scores are distances, and otherwise 1."""
        if self._lower_is_better is not None:
            return np.full(len(self.requests), -1 if self._lower_is_better else 1)
        known = self._by_model.known & (self._direction != 0)
        usual = averages.group_means(self._direction, known, self._by_model.codes)
        return np.where(usual < 0, -1, 1)

    @cached_property
    def off_scale(self) -> Array:
        """1 where the scores run the other way than the cohort's, or are of quite another size."""
        cohorts = self._by_model
        size = np.fmax(np.abs(self.requests.top), np.abs(self.requests.last_of_top))
        off = np.full(len(size), np.nan)
        for code in range(cohorts.codes.max() + 1):
            own = (cohorts.codes == code) & np.isfinite(size)
            if (known := own & cohorts.known).sum() >= ENOUGH:
                low, high = np.quantile(size[known], [0.02, 0.98])
                usual = self._direction[known].mean()
                turned = (self._direction * usual < 0) & (abs(usual) > 0.9)
                off[own] = (turned | (size < low / _OTHER_SCALE) | (size > high * 2))[own]
        return off

    @cached_property
    def plain_top(self) -> Array:
        """In standard deviations, whatever the subject. Higher is better."""
        return self._score(self.sign * self.requests.top)

    @cached_property
    def plain_fifth(self) -> Array:
        return self._score(self.sign * self.requests.last_of_top)

    @cached_property
    def top(self) -> Array:
        return self._for_subject(self.plain_top, self._by_model)

    @cached_property
    def fifth(self) -> Array:
        return self._for_subject(self.plain_fifth, self._by_model)

    @cached_property
    def gap(self) -> Array:
        return self._for_subject(self._score(self.requests.spread), self._by_model)

    @cached_property
    def words(self) -> Array:
        cohorts, words = self.reference.cohorts("results"), self.requests.words
        if not np.isfinite(words).any():
            return words
        # Where questions and passages share next to no words, as across languages, it says nothing.
        telling = averages.group_means(words, cohorts.known & np.isfinite(words), cohorts.codes)
        scaled = self.reference.standardised(np.where(telling > 0.1, words, np.nan), cohorts)
        return self._for_subject(scaled, cohorts)

    @cached_property
    def frequent(self) -> Array:
        """The share of the cohort's leading results that go to passages in frequent demand."""
        cohorts, leading = self._by_model, self._subjects[:, 1:]
        known = leading.compress(cohorts.known, axis=0)
        counts = np.bincount(known.ravel(), minlength=leading.max() + 1)
        least = _FREQUENT * cohorts.count(cohorts.known)
        often = np.mean([counts[column] >= least for column in leading.T], axis=0)
        return averages.group_means(often, cohorts.known, cohorts.codes)

    def lost_correlation(self, rows: Array) -> float:
        """How much less than before these rows' scores follow what is usual for their passages."""
        known = self._by_model.known & np.isfinite(self.plain_fifth)
        usual = self._effects(known).of(self.plain_fifth)
        scores = self.sign * self.requests.last_of_top
        before, now = (averages.fisher_z(usual[one], scores[one]) for one in (known, rows))
        return before - now

    def beyond(self, values: Array, cohorts: Cohorts, share: float, margin: float) -> Array:
        """1 where a value is more than `margin` past that quantile of the reference."""
        known = values[cohorts.known & np.isfinite(values)]
        if len(known) < ENOUGH:
            return np.full(len(values), np.nan)
        return np.where(np.isnan(values), np.nan, values > np.quantile(known, share) + margin)

    @cached_property
    def _direction(self) -> Array:
        direction: Array = np.sign(np.nan_to_num(self.requests.top - self.requests.last_of_top))
        return direction

    @cached_property
    def _subjects(self) -> Array:
        passages = self.requests.passages[:, :_TELLING]
        keys = np.where(passages != 0, passages + self._by_model.keys[:, None], 0)
        # To come first says more of a request than to be among the first.
        keys = np.column_stack([keys[:, 0] * np.uint32(3), keys])
        return coded(keys)[1]

    def _effects(self, known: Array) -> averages.PassageEffects:
        """The figures of one request are usually all known, or none of them."""
        if (key := known.tobytes()) not in self._known_effects:
            self._known_effects[key] = averages.PassageEffects(known, self._subjects)
        return self._known_effects[key]

    def _score(self, values: Array) -> Array:
        if not np.isfinite(values).any():
            return values
        on_scale = np.where(self.off_scale == 1, np.nan, values)
        return self.reference.standardised(on_scale, self._by_model)

    def _for_subject(self, scaled: Array, cohorts: Cohorts) -> Array:
        """Less what is usual for requests with these passages, so that topics cancel out."""
        known = cohorts.known & self.requests.distinct & np.isfinite(scaled)
        if not known.any():
            return scaled
        effects = self._effects(known)
        self.guessed = effects.guessed
        rest = self.reference.adjusted(scaled - effects.of(scaled), cohorts)
        deviation = np.sqrt(averages.group_means(rest**2, known, cohorts.codes))
        adjusted: Array = rest / np.maximum(deviation, _LEAST_DEVIATION)
        return adjusted
