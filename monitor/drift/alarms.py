"""Raises an alarm when a signal leaves its usual range, places it, and ends it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from monitor.drift.detect import averages, cusum
from monitor.drift.sample import ALL, DAY, HOUR, Array, History
from monitor.drift.series import Series

# A run of evidence this high comes by chance once in 22,000, at the very edge of tolerance.
_THRESHOLD = 10.0
_RECOVERED, _RECOVERING = 8.0, 7.0
# A change of level within a fault takes this many standard errors.
_STEP = 5.0
# A signal that builds up may show this many requests after its fault began.
_BUILD_UP = 1_500
# A segment is blamed when that is e^5 times as likely as a fault in all traffic, and the rest of
# the traffic has moved no more than this fraction as far.
_BLAME, _REST_MOVED, _REST_SEEN = 5.0, 0.3, 30
# Under an alarm for all traffic, a segment must stand this far above the level of the last
# hundred requests: a fault seldom hits all segments alike.
_STANDS_OUT, _SPAN = 0.25, 100
# An alarm lapses when so many requests, and so much time, pass with none that it can judge.
_IDLE_REQUESTS, _LONG_REST = 500, 3 * DAY
# A fault is sudden if so few of its segment's requests showed it.
_SUDDEN = 100


@dataclass(frozen=True)
class RequestPlace:
    """A request, by its number and time."""

    number: int
    time: int

    @classmethod
    def of(cls, requests: History, row: int) -> "RequestPlace":
        return cls(int(requests.number[row]), int(requests.time[row]))


@dataclass(frozen=True)
class Alarm:
    signal: str
    segment: int
    earliest: RequestPlace  # the fault cannot well have begun before this
    began: RequestPlace
    detected: RequestPlace
    sudden: bool
    usual: float
    last_judged: RequestPlace
    may_rest: bool  # it can go unjudged for days, like a tenant over a weekend
    steady: int  # the number of the request from which it has held its present level
    excess: float  # how far that level is above the usual
    recovery: float = 0.0  # the evidence that it is over
    calm: RequestPlace | None = None  # where that evidence began to gather
    hope: float = 0.0  # the evidence since then that it is back from its level to the usual one
    ended: RequestPlace | None = None
    closed: int | None = None  # the number of the request that showed it to have ended
    alert_from: int | None = None  # a time. Until then it is a notice
    harmless: str = ""  # what showed it to be so
    accepted: int | None = None  # a time

    @property
    def key(self) -> str:
        return f"{self.signal}/{self.detected.time}/{self.detected.number}"

    @property
    def recovering(self) -> RequestPlace | None:
        return self.calm if self.hope >= _RECOVERING else None

    def covers(self, requests: History) -> Array:
        covered: Array = requests.within(self.segment) & (requests.number >= self.began.number)
        return covered & (requests.number < self.ended.number) if self.ended else covered


def first_alarm(
    series: Series, alarms: Sequence[Alarm], segments: dict[int, Array]
) -> Alarm | None:
    """The signal's first new alarm among the new requests. `alarms` are its earlier ones."""
    requests, reference = series.requests, series.reference
    free, expected, raised = _unexplained(series, alarms)
    rows = np.flatnonzero(free)
    # Evidence at the least margin rules out nearly every segment cheaply.
    most = np.zeros(len(free), np.float32)
    most[rows] = series.evidence(rows, series.least_margin(rows) + raised, expected[rows])
    crossings, for_their_number = [], np.log(len(reference.segments))
    for segment, own in segments.items() if most.clip(0).sum() > _THRESHOLD - 1 else ():
        bar = _THRESHOLD + for_their_number * (segment != ALL)
        if (segment == ALL and raised) or cusum.heights(most[own]).max(initial=0) < bar:
            continue
        rows = own[free[own]]
        margin = series.margin(rows, segment) + raised
        climb = cusum.heights(series.evidence(rows, margin, expected[rows]))
        if (place := cusum.first((climb >= bar) & (rows >= reference.start))) is not None:
            crossings.append((int(rows[place]), segment))
    if not crossings:
        return None
    row, segment = min(crossings)
    free[row + 1 :] = False
    _, onset = _onset(series, free & requests.within(segment), expected)
    segment = blame(series, free & (np.arange(len(free)) >= onset), expected)
    if segment == ALL and raised:
        return None
    inside = free & requests.within(segment)
    earliest, onset = _onset(series, inside, expected)
    # Nothing says that it was sudden unless requests before it were seen to be well.
    sudden = requests.within(segment)[onset:row].sum() <= _SUDDEN and inside[:earliest].any()
    if series.signal.builds_up:
        earliest = max(earliest - _BUILD_UP, 0)
    settled = (series.known & requests.within(segment)).any()
    return Alarm(
        series.signal.key,
        segment,
        earliest=RequestPlace.of(requests, earliest),
        began=RequestPlace.of(requests, onset),
        detected=RequestPlace.of(requests, row),
        sudden=bool(sudden) and not series.signal.builds_up,
        usual=float(series.expected[onset:][inside[onset:]].mean()),
        steady=int(requests.number[onset]),
        excess=float((series.values - series.expected)[onset:][inside[onset:]].mean()),
        last_judged=RequestPlace.of(requests, row),
        may_rest=bool(settled and segment != ALL) or series.signal.aspect == "feedback",
    )


def blame(series: Series, during: Array, expected: Array) -> int:
    """The segment that accounts for the rise in these requests, if one does."""
    segments = series.requests.segments[during]
    values, usual = series.values[during], expected[during]
    names, codes = np.unique(segments, return_inverse=True)
    count, total, due = (
        np.bincount(codes.ravel(), one.repeat(segments.shape[1]), len(names))
        for one in (np.ones(len(values)), values, usual)
    )
    gain = cusum.rise(count, total, due) - cusum.rise(len(values), values.sum(), usual.sum())
    elsewhere = (values.sum() - usual.sum() - total + due) / np.maximum(len(values) - count, 1)
    fits = (names != ALL) & (elsewhere <= _REST_MOVED * (total - due) / count)
    # A value that only a request or two have, such as a user's id, explains anything.
    gain = np.where(fits & (count >= 4), gain / series.signal.dispersion**0.5, 0)
    # Blaming most of the traffic takes a clear view of the little that is left.
    gain *= (count <= len(values) / 2) | (len(values) - count >= _REST_SEEN) | (total == count)
    return int(names[gain.argmax()]) if gain.max(initial=0) > _BLAME else ALL


def placed(series: Series, alarm: Alarm, during: Array) -> int:
    """An alarm's segment, by these requests. It narrows or widens, and never moves to another."""
    if not during.any():
        return alarm.segment
    if alarm.segment == ALL:
        return blame(series, during, series.expected)
    inside, excess = series.requests.within(alarm.segment), series.values - series.expected
    if min((during & inside).sum(), (during & ~inside).sum()) < 5:
        return alarm.segment
    here, elsewhere = excess[during & inside].mean(), excess[during & ~inside].mean()
    return ALL if elsewhere > here / 2 > 0 else alarm.segment


def followed(series: Series, alarm: Alarm, stop: int) -> Alarm:
    """The alarm after the new requests up to the row `stop`."""
    requests, start = series.requests, series.reference.start
    rows = np.flatnonzero(series.valid & requests.within(alarm.segment))
    rows = rows[(rows >= start) & (rows < stop) & (requests.number[rows] > alarm.detected.number)]
    expected = np.maximum(series.expected[rows], alarm.usual)
    evidence = -series.evidence(rows, series.recovered_margin(rows), expected)
    climb = cusum.heights(evidence, alarm.recovery)
    recovered = cusum.first(climb >= _RECOVERED)
    if lapsed := _lapse(alarm, requests[start:stop], requests[rows[:recovered]], recovered):
        return lapsed
    if not len(rows):
        return alarm
    last = len(rows) - 1 if recovered is None else recovered
    since = cusum.run_start(climb[: last + 1])
    calm = alarm.calm if since is None else None
    if climb[last] > 0 and not calm:
        calm = RequestPlace.of(requests, rows[since or 0])
    calm_rows = slice(since or 0, last + 1)
    usual = cusum.level(np.maximum(expected[calm_rows], 0.002))
    step = cusum.level(min(alarm.usual + max(alarm.excess, 0.01), 0.9)) - usual
    against = cusum.log_ratio(series.values[rows[calm_rows]], usual, step)
    hope = alarm.hope * (since is None) - float(against @ series.weights(rows[calm_rows]))
    seen = RequestPlace.of(requests, rows[last])
    alarm = replace(alarm, recovery=float(climb[last]), calm=calm, hope=hope, last_judged=seen)
    if recovered is not None:
        return replace(alarm, ended=calm, closed=seen.number)
    return alarm if alarm.recovering else _levelled(series, alarm, stop)


def _levelled(series: Series, alarm: Alarm, stop: int) -> Alarm:
    """With the level that it has had since it last changed."""
    requests = series.requests
    rows = np.flatnonzero((series.valid & alarm.covers(requests))[:stop])
    excess = series.values[rows] - np.maximum(series.expected[rows], alarm.usual)
    step = cusum.last_step(excess, _STEP)
    return replace(
        alarm, steady=int(requests.number[rows[step]]), excess=float(excess[step:].mean())
    )


def _lapse(alarm: Alarm, new: History, judged: History, recovered: int | None) -> Alarm | None:
    """Ends an alarm that has gone unjudged for too long, as when a rollout is withdrawn."""
    numbers = np.append(alarm.last_judged.number, judged.number)
    times = np.append(alarm.last_judged.time, judged.time)
    patience = _LONG_REST if alarm.may_rest else HOUR
    due = np.maximum(
        numbers + _IDLE_REQUESTS, new.number[0] + new.time.searchsorted(times + patience)
    )
    gap = cusum.first(due < np.append(numbers[1:], new.number[-1] + 1 if recovered is None else 0))
    if gap is None:
        return None
    ended = (alarm.recovering if gap == 0 else None) or RequestPlace(
        int(numbers[gap]) + 1, int(times[gap]) + 1
    )
    return replace(alarm, ended=ended, closed=int(due[gap]))


def _unexplained(series: Series, alarms: Sequence[Alarm]) -> tuple[Array, Array, float]:
    """The requests that no alarm accounts for, what to expect of them, and any further margin."""
    requests, free = series.requests, series.judged.copy()
    general = next((one for one in alarms if one.segment == ALL and not one.ended), None)
    for alarm in alarms:
        if alarm is not general:
            until = np.inf if alarm.closed is None else alarm.closed
            free &= ~(requests.within(alarm.segment) & (requests.number <= until))
    if not general:
        return free, series.expected, 0
    expected = series.expected.copy()
    excess = (series.values - expected)[free]
    expected[free] += averages.trailing_mean(excess, _SPAN).clip(0)
    return free & (requests.number > general.detected.number + _SPAN), expected, _STANDS_OUT


def _onset(series: Series, chosen: Array, expected: Array) -> tuple[int, int]:
    """The earliest plausible row, and the likeliest one."""
    rows = np.flatnonzero(chosen)
    profile = cusum.rises_since(series.values[rows], expected[rows]) / series.signal.dispersion
    best = int(profile.argmax())
    # A fault that creeps in fits nearly as well from its true start as from its likeliest.
    plausible = profile >= min(profile[best] - 4, 0.65 * profile[best])
    return int(rows[max(plausible.argmax() - 1, 0)]), int(rows[best])
