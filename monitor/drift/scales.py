"""What counts as a low score, a narrow spread or a slow request in one pipeline.

Each is a quantile of the pipeline's own healthy traffic, so any kind of score will do.
"""

from dataclasses import dataclass, field

import numpy as np

from monitor.drift import tides
from monitor.drift.sample import Array, Sample

# The columns of a model's scale. Scores are turned so that higher is better.
SIGN, LOWEST, LOW, HIGH, STEP, NARROW, WIDE, TIE, HIGH_TAIL = range(9)
_ENOUGH = 100
_MOST_MODELS = 20
# Slow is this far past the 90th percentile, so that a steady service's jitter is not slow.
_SLOW_MARGIN = 1.2


@dataclass
class Scales:
    by_model: dict[int, Array] = field(default_factory=dict)
    slow: Array = field(default_factory=lambda: np.full(3, np.nan))
    short: float = 0.0
    score_tides: Array = field(default_factory=lambda: np.zeros((2, tides.SLOTS)))
    latency_tides: Array = field(default_factory=lambda: np.zeros((3, 2, tides.SLOTS)))
    score_lessons: int = 0
    latency_lessons: int = 0

    def of(self, requests: Sample) -> Array:
        """A row for each column above, with an entry for each request; NaN for a new model."""
        table = np.full((HIGH_TAIL + 1, len(self.by_model) + 1), np.nan, np.float32)
        places = np.zeros(len(requests), np.intp)
        for place, (model, scale) in enumerate(self.by_model.items(), start=1):
            table[:, place] = scale
            places[requests.model == model] = place
        return table.take(places, axis=1)

    def learn_scores(self, healthy: Sample, lower_is_better: bool | None) -> list[int]:
        """Returns the models that had no scale before."""
        known = set(self.by_model)
        self.score_lessons += 1
        weight = _weight(healthy, self.score_lessons)
        self.short = float(_quantiles(healthy.found[healthy.found > 0], 0.02)[0])
        scored = np.isfinite(healthy.top)
        models, counts = np.unique(healthy.model[scored], return_counts=True)
        for model in models[counts >= _ENOUGH].tolist():
            scale = _measure(healthy[scored & (healthy.model == model)], lower_is_better)
            old = self.by_model.pop(model, scale)
            self.by_model[model] = _blend(old, scale, weight) if old[SIGN] == scale[SIGN] else scale
        self.by_model = dict(list(self.by_model.items())[-_MOST_MODELS:])
        self.score_tides = tides.learn(self.score_tides, healthy.time, self._in_steps(healthy))
        return [model for model in self.by_model if model not in known]

    def learn_latency(self, healthy: Sample) -> None:
        slow = np.full(3, np.nan)
        for stage in np.flatnonzero(np.isfinite(healthy.latency).any(axis=0)).tolist():
            logs = np.log1p(healthy.latency[:, stage])
            self.latency_tides[stage] = tides.learn(self.latency_tides[stage], healthy.time, logs)
            slow[stage] = _quantiles(self.slowness(healthy, stage), 0.9)[0] + np.log(_SLOW_MARGIN)
        self.latency_lessons += 1
        self.slow = _blend(self.slow, slow, _weight(healthy, self.latency_lessons))

    def slowness(self, requests: Sample, stage: int) -> Array:
        """The logarithm of a stage's latency, less what the time of day and week accounts for."""
        usual = tides.at(self.latency_tides[stage], requests.time)
        slowness: Array = np.log1p(requests.latency[:, stage]) - usual
        return slowness

    def forget_scores(self) -> None:
        self.by_model, self.score_lessons = {}, 0
        self.score_tides[:] = 0

    def forget_latency(self) -> None:
        self.slow, self.latency_lessons = np.full(3, np.nan), 0
        self.latency_tides[:] = 0

    def _in_steps(self, requests: Sample) -> Array:
        """Top-1 scores as steps above the middle, in which all models compare."""
        scale = self.of(requests)
        offset = scale[SIGN] * requests.top - (scale[LOW] + scale[HIGH]) / 2
        steps: Array = offset / np.where(scale[STEP] > 0, scale[STEP], np.nan)
        return steps.clip(-30, 30)


def _weight(healthy: Sample, lessons: int) -> float:
    """Makes a plain mean of the lessons at first, and later one that forgets over two weeks."""
    span = float(healthy.time[-1] - healthy.time[0])
    return min(1.0, max(1 / lessons, span / tides.HALF_LIFE))


def closest_three(requests: Sample) -> Array:
    """The smallest range that three neighbouring scores at the top lie in."""
    scores = np.ascontiguousarray(requests.scores.T)
    closest: Array = np.fmin.reduce(np.abs(scores[:-2] - scores[2:]), axis=0)
    return closest


def _measure(requests: Sample, lower_is_better: bool | None) -> Array:
    if lower_is_better is None:
        falls = requests.top - requests.last_of_top
        lower_is_better = bool((falls < 0).sum() > (falls > 0).sum())
    sign = -1 if lower_is_better else 1
    lowest, low, high = _quantiles(sign * requests.top, 0.02, 0.2, 0.8)
    narrow, wide = _quantiles(requests.spread, 0.2, 0.8)
    (tie,) = _quantiles(closest_three(requests), 0.05)
    (high_tail,) = _quantiles(sign * requests.last_of_top, 0.8)
    # The least difference between two scores that matters: about 0.15 standard deviations.
    step = 0.09 * np.fmax(high - low, wide - narrow) + 1e-4 * abs(high)
    return np.array([sign, lowest - 2 * step, low, high, step, narrow, wide, tie, high_tail])


def _quantiles(values: Array, *shares: float) -> Array:
    known = np.sort(values[np.isfinite(values)])
    if len(known) < _ENOUGH:
        return np.full(len(shares), np.nan)
    return np.array([known[int(share * len(known))] for share in shares], float)


def _blend(old: Array, new: Array, weight: float) -> Array:
    return np.where(np.isnan(old), new, np.where(np.isnan(new), old, old + weight * (new - old)))
