"""One signal's values over the history, and the level that each request is held to."""

from functools import cached_property

import numpy as np

from monitor.drift.detect import averages, cusum
from monitor.drift.reference import ENOUGH
from monitor.drift.sample import ALL, DAY, Array
from monitor.drift.signals.catalogue import COLUMNS, SIGNALS
from monitor.drift.signals.figures import Figures
from monitor.drift.signals.news import NEW_PASSAGES
from monitor.drift.signals.signal import PERCENTILE, Signal

# How many standard errors of the usual level, and day-to-day standard deviations, are let pass.
_ERRORS, _DEVIATIONS = 1.5, 2.5
# Values that were read from lists change as the reference grows, so only the latest tell the level.
_LATEST = 2_000
# The forecast of new passages may be out by this share of itself.
_FORECAST_ERROR = 0.1
# The allowance for a figure whose subject is wholly unknown: topics differ by this much.
_IF_GUESSED = 0.06
# The share of new passages is followed over this many requests.
_RENEWAL_SPANS, _SUDDEN_RENEWAL = (30, 200), 0.2
# A forecast errs most while much of the corpus is unseen: by 0.1 when half of it is.
_IF_SPARSE = 0.4
# At high volume a moment's trouble is many requests, and should still not be an alarm.
_UNDAMPED_STRIDE = 4


class Series:
    """Its arrays have an entry for each row of the history."""

    def __init__(self, signal: Signal, figures: Figures, unseen: Array, renewed: Array) -> None:
        """`unseen` is the usual share of passages that the reference lacks."""
        self.signal, self._figures, self._unseen = signal, figures, unseen
        # An absence builds up only for a passage that is often due.
        self._renewed = renewed * figures.frequent if signal.builds_up else renewed
        self.reference, self.requests = figures.reference, figures.requests
        self._cohorts = self.reference.cohorts(signal.aspect, per_model=signal.per_model)
        of, requests = signal.of_figures, self.requests
        values = of(figures) if of else requests.measured[:, COLUMNS[signal.key]]
        valid = np.isfinite(values) & (requests.distinct | signal.every_request)
        self.values = np.where(valid, values, 0).astype(np.float32)
        self.known = self._cohorts.known & valid
        if signal.of_lists:
            self.known[np.flatnonzero(self.known)[:-_LATEST]] = False
        self._size = self._cohorts.count(self.known)
        self.valid = valid & ((self._size >= ENOUGH) | (signal.usual is not None))
        self.judged = self.valid & self._cohorts.judged

    @cached_property
    def expected(self) -> Array:
        if self.signal.usual is not None:
            return np.full(len(self.values), self.signal.usual, np.float32)
        key = self.signal.key
        forecast = self.requests.forecast[:, COLUMNS[key]] if self.signal.forecast else 0
        beyond = averages.group_means(self.values - forecast, self.known, self._cohorts.codes)
        expected = forecast + beyond + self.signal.per_renewed * self._renewed
        # A percentile is of a figure from which segment and time have been taken out already.
        if self.signal.dispersion != PERCENTILE:
            reference = self.reference
            expected += averages.additive_effects(
                self.values - expected, self.known, reference.tags
            )
            if self.signal.if_unseen:
                rest = self.values - expected
                expected += averages.additive_effects(rest, self.known, reference.clock).clip(0)
        # A forecast from a young reference proves high. That says nothing of the present one.
        bounded: Array = (expected - np.minimum(beyond, 0)).clip(0, 1).astype(np.float32)
        return bounded

    def rows(self, segment: int) -> Array:
        """The segment's requests that are being judged."""
        return np.flatnonzero(self.judged & self.requests.within(segment))

    def weights(self, rows: Array) -> Array:
        damping = np.minimum(_UNDAMPED_STRIDE / self.requests.stride[rows], 1)
        weights: Array = (np.sqrt(damping) / self.signal.dispersion).astype(np.float32)
        return weights

    def evidence(self, rows: Array, margin: Array, expected: Array | None = None) -> Array:
        level = cusum.level(self.expected[rows] if expected is None else expected)
        ratio = cusum.log_ratio(self.values[rows], level + margin, self.signal.step)
        weighted: Array = ratio * self.weights(rows)
        return weighted

    def least_margin(self, rows: Array) -> Array:
        """How far the level may rise in any segment."""
        signal, figures = self.signal, self._figures
        changed = self._renewed[rows]
        if signal.per_model:
            changed = np.maximum(changed, figures.off_scale[rows] == 1)
        margin = signal.allowance + signal.if_renewed * changed + self._error(self._size[rows])
        if signal.forecast and signal.shows != "news":
            margin += _IF_SPARSE * self._unseen[rows] ** 2
        if signal.if_unseen:
            margin += signal.if_unseen * self.reference.unseen_time[rows]
        if signal.dispersion == PERCENTILE:
            margin += _IF_GUESSED * figures.guessed[rows] ** 2
        least: Array = margin.astype(np.float32)
        return least

    def recovered_margin(self, rows: Array) -> Array:
        """Well under what raises an alarm, so that a fault near that level does not flap."""
        margin: Array = self.signal.allowance + self._error(self._size[rows])
        return margin if self.signal.builds_up else margin / 2

    def margin(self, rows: Array, segment: int) -> Array:
        """How far it may rise in this one, given how well it is known and how much it wanders."""
        margin = self.least_margin(rows)
        known = self.known & self.requests.within(segment)
        if self.signal.usual is not None:
            return margin
        if known.sum() < ENOUGH:
            return margin + np.pi * (self.signal.by_nature and segment != ALL)
        days = self.requests.time[known] // DAY
        wander = averages.between_group_deviation(
            (self.values - self.expected)[known], days - days[0]
        )
        usual = self.expected[known].mean()
        wander = float(cusum.level(usual + _DEVIATIONS * wander) - cusum.level(usual))
        margin += max(wander - self.signal.allowance, 0)
        margin += max(self._error(known.sum()) - self._error(self.known.sum()), 0)
        return margin

    def _error(self, count: Array) -> Array:
        error: Array = _ERRORS * 0.5 * np.sqrt(self.signal.dispersion / np.maximum(count, ENOUGH))
        return error


def every_series(figures: Figures) -> dict[str, Series]:
    new = Series(NEW_PASSAGES, figures, *np.zeros((2, len(figures.requests))))
    excess = (new.values - new.expected) / np.maximum(1 - new.expected, 0.2)
    # The share of passages that were renewed lately, beyond those that were simply not seen yet.
    # A short span sees a renewal of all of them at once, and a long one a trickle.
    quick, slow = (
        averages.trailing_mean(excess * new.valid, span)
        / np.maximum(averages.trailing_mean(new.valid, span), 0.1)
        for span in _RENEWAL_SPANS
    )
    slow -= _FORECAST_ERROR * new.expected
    renewed = np.maximum(slow, quick * (quick > _SUDDEN_RENEWAL)).clip(0, 1)
    return {key: Series(one, figures, new.expected, renewed) for key, one in SIGNALS.items()}
