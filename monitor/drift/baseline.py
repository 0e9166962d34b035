"""How often each signal says yes in healthy traffic, and how far that may rise by itself."""

from dataclasses import dataclass, field, replace

import numpy as np

from monitor.drift.sample import Array
from monitor.drift.signals.catalogue import SIGNALS

_WEEKS = 3
_WEEK = 7 * 24
_HOURS = _WEEKS * _WEEK
_ENOUGH = 60
# How many of its own day-to-day standard deviations a share may rise.
_DEVIATIONS = 3.0

_STEP = np.array([signal.step for signal in SIGNALS])
_CAUTION = np.array([signal.caution for signal in SIGNALS])
# Hour 0 was on a Thursday, so days 2 and 3 of each week are its weekend.
_IS_WEEKEND = np.isin(np.arange(7), (2, 3))


@dataclass(frozen=True)
class Limits:
    """For each signal (rows) and each hour asked for (columns). Levels are arcsines."""

    ready: Array
    usual: Array
    level: Array
    tolerated: Array
    step: Array

    def only(self, signals: Array) -> "Limits":
        return replace(self, ready=self.ready & signals)

    def backed_by(self, other: "Limits") -> "Limits":
        """These limits, and the other's for the signals that these know too little about."""
        own = self.ready
        return Limits(
            own | other.ready,
            np.where(own, self.usual, other.usual),
            np.where(own[:, None], self.level, other.level),
            np.where(own[:, None], self.tolerated, other.tolerated),
            self.step,
        )


@dataclass
class Baseline:
    """One segment's hits and counts for each hour of three weeks.

    An hour is only replaced by newer healthy traffic, so a long incident erases nothing.
    """

    tallies: Array = field(default_factory=lambda: np.zeros((2, len(SIGNALS), _HOURS), np.float32))
    last_hour: int = -1

    def learn(self, hours: Array, hit: Array, counted: Array) -> None:
        starts = np.flatnonzero(np.diff(hours, prepend=-1))
        new = np.add.reduceat(np.stack([hit * counted, counted]), starts, axis=2, dtype=np.float32)
        slots = hours[starts] % _HOURS
        old = self.tallies[:, :, slots]
        carries_on = (hours[starts] == self.last_hour) | (new[1] == 0)
        self.tallies[:, :, slots] = new + old * carries_on
        self.last_hour = int(hours[-1])

    def limits(self, hours: Array, allowance: Array) -> Limits:
        by_day = self.tallies.reshape(2, -1, _WEEKS, 7, 24) @ np.ones(24, np.float32)
        total = by_day.sum(axis=(2, 3))
        centre = _arcsine(total)
        margin = np.maximum(allowance, _DEVIATIONS * _day_to_day(by_day))
        level, unseen = self._by_the_clock(hours, centre[:, None], by_day[1])
        tolerated = level + (margin + _error(total))[:, None] + unseen * _CAUTION[:, None]
        return Limits(total[1] >= _ENOUGH, np.sin(centre) ** 2, level, tolerated, _STEP)

    def _by_the_clock(self, hours: Array, centre: Array, days: Array) -> tuple[Array, Array]:
        """The usual level at each hour, and whether that time is still unknown."""
        week = self.tallies.reshape(2, -1, _WEEKS, _WEEK).sum(axis=2)
        time_of_day = week.reshape(2, -1, 7, 24).sum(axis=2)[:, :, hours % 24]
        this_hour = week[:, :, hours % _WEEK]
        around = this_hour + sum(week[:, :, (hours + away) % _WEEK] for away in (-2, -1, 1, 2))
        level = np.broadcast_to(centre, time_of_day.shape[1:])
        for tally in (time_of_day, this_hour, around):
            share, error = _arcsine(tally), _error(tally)
            stands_out = (share - centre > 3 * error) & (_CAUTION[:, None] > 0) & (tally[0] >= 3)
            level = np.maximum(level, np.where(stands_out, share + error, 0))
        by_weekday = days.sum(axis=1)
        on_weekend = _IS_WEEKEND[hours // 24 % 7]
        like_today = by_weekday @ (_IS_WEEKEND[:, None] == on_weekend)
        # Part of a Saturday does not show what a weekend is like.
        weekend_unseen = on_weekend & (by_weekday[:, _IS_WEEKEND].min(axis=1) == 0)[:, None]
        first_week = ((days > 0).sum(axis=(1, 2)) <= 7)[:, None]
        unseen = (time_of_day[1] == 0) | (like_today == 0) | weekend_unseen
        return level, unseen & first_week


def _arcsine(tally: Array) -> Array:
    angle: Array = np.arcsin(np.sqrt((tally[0] + 0.25) / (tally[1] + 0.5)))
    return angle


def _error(tally: Array) -> Array:
    error: Array = 0.5 / np.sqrt(tally[1] + 0.5)
    return error


def _day_to_day(by_day: Array) -> Array:
    """The standard deviation between days beyond sampling noise, by the method of moments.

    Once weekdays have come round again, what repeats from week to week is left out of it.
    """
    overall, _ = _excess_variance(by_day.reshape(2, -1, _WEEKS * 7, 1))
    within_weekdays, freedom = _excess_variance(by_day)
    deviation: Array = np.sqrt(np.where(freedom >= 4, np.fmin(overall, within_weekdays), overall))
    return deviation


def _excess_variance(tallies: Array) -> tuple[Array, Array]:
    """`tallies` has the axes (hits or counts, signal, day, group)."""
    counts, groups = tallies[1], tallies.sum(axis=2, keepdims=True)
    squares = (counts * (_arcsine(tallies) - _arcsine(groups)) ** 2).sum(axis=(1, 2))
    freedom = (counts > 0).sum(axis=(1, 2)) - (groups[1] > 0).sum(axis=(1, 2))
    weight = (counts * (1 - counts / np.maximum(groups[1], 1))).sum(axis=(1, 2))
    return np.maximum(squares - freedom / 4, 0) / np.maximum(weight, 1), freedom
