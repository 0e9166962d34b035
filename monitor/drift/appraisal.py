"""Decides whether an alarm is an alert, a notice, or a harmless change to be learnt."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monitor.drift.alarms import Alarm
from monitor.drift.reference import ENOUGH
from monitor.drift.sample import ALL, Array
from monitor.drift.series import Series
from monitor.drift.signals.catalogue import SIGNALS, is_change
from monitor.drift.signals.figures import Figures
from monitor.drift.signals.news import NEW_PASSAGES, NEW_SCALE
from monitor.drift.signals.scores import LOW_SCORES, SHIFTS, WORD_MATCH

# A change is looked at about ten times, so it takes this many standard errors to call it.
_SURE = 2.5
# After this many requests, a change that is not plainly worse is taken to be no worse.
LONGEST_TRIAL = 1_500
# Time for a gross fault that comes with a change to raise its own alarm first.
_SHORTEST_TRIAL = 100
# With this share of the passages renewed, scores and word match are no longer comparable.
_RENEWED = 0.3
# Thumbs that few requests get must show that thumbs-down rose by less than this.
_NO_WORSE = 0.02
# First and fifth scores that move by this many standard deviations may be on another scale.
_RESCALED = 0.7
# Results are as before if the share of strangers among them is off its forecast by no more.
_FEWER, _MORE = 0.06, 0.02
# Subjects score in the same order if their correlation, as Fisher's z, has fallen by less.
_SAME_ORDER = 0.1
RENEWAL = "the number of new passages"
_SCORES = {signal.key for signal in (*SHIFTS, LOW_SCORES)}


def appraised(
    alarm: Alarm, others: Sequence[Alarm], series: dict[str, Series], figures: Figures, row: int
) -> Alarm:
    """By the requests up to this row. `others` are the alarms that are open there."""
    signal, requests = SIGNALS[alarm.signal], figures.requests
    during = alarm.covers(requests) & (np.arange(len(requests)) <= row)
    age, now = int(during.sum()), int(requests.time[row])
    near = [one for one in others if one.segment in (ALL, alarm.segment) and one is not alarm]
    if signal.shows == "news":
        return replace(
            alarm, harmless=_relearn(alarm, series, during) if age >= _SHORTEST_TRIAL else ""
        )
    if not is_change(alarm.signal, [one.signal for one in near]):
        return replace(alarm, alert_from=alarm.alert_from or now)
    verdicts = {
        "the passages' texts": _verdict(series[WORD_MATCH.key], during),
        "the users' thumbs": _verdict(series["thumbs_down"], during),
    }
    if alarm.signal in _SCORES and (rescaled := _rescaled(figures, series["strangers"], during)):
        verdicts = {"the passages retrieved": rescaled}
    found = set(verdicts.values())
    if "worse" in found or found == {"unknown"}:
        return replace(alarm, alert_from=alarm.alert_from or now, harmless="")
    if age >= _SHORTEST_TRIAL and "no worse" in found:
        shown_by = next(name for name, verdict in verdicts.items() if verdict == "no worse")
        return replace(alarm, alert_from=None, harmless=shown_by)
    return alarm


def _relearn(alarm: Alarm, series: dict[str, Series], during: Array) -> str:
    if alarm.signal == NEW_PASSAGES.key:
        new = series[alarm.signal]
        rows = during & new.valid
        excess, room = (new.values - new.expected)[rows].sum(), (1 - new.expected)[rows].sum()
        if excess > _RENEWED * room:
            return RENEWAL
        # Growth moves scores for good, which would be a fault once the passages are not new.
        return "the growth of the corpus" if during.sum() >= LONGEST_TRIAL / 2 else ""
    return "the scale of the scores" if alarm.signal == NEW_SCALE.key else ""


def _verdict(series: Series, during: Array) -> str:
    """What a direct sign of quality says: worse, no worse, wait, or unknown."""
    rows = during & series.judged
    if not rows.any():
        return "unknown"
    usual = series.expected[rows].mean()
    rise = series.values[rows].mean() - usual
    variance = series.signal.dispersion * max(usual * (1 - usual), 0.02)
    error = np.sqrt(variance * (1 / rows.sum() + 1 / max(series.known.sum(), ENOUGH)))
    if rise > _SURE * error:
        return "worse"
    rated = series.requests.feedback[during] != 0
    if series.signal is not WORD_MATCH and rated.mean() < 0.5:
        return "no worse" if rise + _SURE * error < _NO_WORSE and rated.any() else "unknown"
    if during.sum() >= LONGEST_TRIAL:
        return "worse" if rise > 2 * error else "no worse"
    return "no worse" if rise < -_SURE * error else "wait"


def _rescaled(figures: Figures, strangers: Series, during: Array) -> str | None:
    """A verdict where scores have moved far and results have not, as on another scale."""
    rows = during & strangers.judged
    top, fifth = np.nan_to_num([figures.plain_top[during], figures.plain_fifth[during]]).mean(1)
    rose, fell = top > 0 and top + abs(fifth) > 2 * _RESCALED, max(top, fifth) < -_RESCALED
    if not (rows.any() and (rose or fell)):
        return None
    rest = (strangers.values - strangers.expected)[rows]
    moved = max(rest.mean() - _MORE, -rest.mean() - _FEWER) / max(rest.std(), 0.1)
    # A cut query lowers scores too, but the subjects that scored best no longer do.
    moved = max(moved, figures.lost_correlation(during) - _SAME_ORDER) if fell else moved
    errors = moved * np.sqrt(len(rest))
    if errors > _SURE:
        return None
    settled = len(rest) >= 2 * _SHORTEST_TRIAL and (errors < 1 or len(rest) >= LONGEST_TRIAL / 2)
    return "no worse" if settled else "wait"
