"""Follows every signal in one segment, raising alarms and ending them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from monitor.drift import sequential
from monitor.drift.baseline import Limits
from monitor.drift.sample import ALL, DAY, HOUR, Array, Sample
from monitor.drift.signals.catalogue import SIGNALS

_RECOVERED = 8.0
_UNDAMPED_STRIDE = 4
# An alarm lapses when so many requests, and so much time, pass with none that it can judge.
_IDLE_REQUESTS = 500
_LONG_REST, _SHORT_REST = 3 * DAY, HOUR


@dataclass
class Alarm:
    lane: int  # the signal's place in the catalogue
    segment: int
    epoch: int
    began: int
    detected: int
    usual: float = 0.0
    may_rest: bool = False  # it can go unjudged for days, like a tenant over a weekend
    ended: int | None = None
    recovery: float = 0.0
    troubled: int = 0  # the last time at which nothing pointed to a recovery
    last_judged: int = 0
    idle: int = 0  # requests between the last judged one and the start of the coming epoch

    def covers(self, times: Array) -> Array:
        covered: Array = (times >= self.began) & (times <= (self.ended or times[-1]))
        return covered


@dataclass(frozen=True)
class Answers:
    """Every signal's reading of a run of requests: a row a signal, a column a request."""

    requests: Sample
    counted: Array
    hit: Array
    explained: Array
    passage: Array

    @cached_property
    def any_hit(self) -> Array:
        return np.asarray((self.counted & ((self.hit > 0) | self.explained)).any(axis=1))

    def rows_of(self, segment: int) -> Array:
        return np.flatnonzero(self.requests.within(segment))


@dataclass(frozen=True)
class Trial:
    """One segment's requests in one epoch, and what they are held to."""

    epoch: int
    segment: int
    established: bool
    answers: Answers
    rows: Array
    hours: Array  # for each request of the epoch, its column in the limits
    limits: Limits
    threshold: float


@dataclass
class Watch:
    height: Array = field(default_factory=lambda: np.zeros(len(SIGNALS), np.float32))
    since: Array = field(default_factory=lambda: np.zeros(len(SIGNALS), np.int64))

    def follow(self, trial: Trial, alarms: list[Alarm]) -> None:
        """Adds to `alarms`, and ends those that have recovered."""
        answers, limits, rows = trial.answers, trial.limits, trial.rows
        firing = {a.lane: a for a in alarms if a.segment == trial.segment and a.ended is None}
        # A signal that has said nothing but no, and stands at zero, stays there.
        stirring = limits.ready & (answers.any_hit | (self.height > 0))
        stirring[list(firing)] = True
        lanes = np.flatnonzero(stirring)
        counted = answers.counted[lanes].take(rows, axis=1)
        hit = np.where(
            answers.explained[lanes].take(rows, axis=1),
            limits.usual[lanes, None].astype(np.float32),
            answers.hit[lanes].take(rows, axis=1),
        )
        # At high volume a moment's trouble is many requests, and should still not be an alarm.
        damping = np.minimum(_UNDAMPED_STRIDE / answers.requests.stride[rows], 1, dtype=np.float32)
        weight = counted * np.sqrt(damping)
        slope, base = sequential.weights(limits.tolerated[lanes], limits.step[lanes, None])
        repeats = np.bincount(trial.hours[rows], minlength=slope.shape[1])
        evidence = (slope.repeat(repeats, axis=1) * hit + base.repeat(repeats, axis=1)) * weight
        climbs = sequential.heights(evidence, self.height[lanes])
        times = answers.requests.time[rows]
        peaks = climbs.max(axis=1, initial=0)
        for place, lane in enumerate(lanes.tolist()):
            if lane in firing or peaks[place] >= trial.threshold:
                course = _Course(trial, lane, evidence[place], hit[place], weight[place])
                self._alternate(course, firing.get(lane), alarms)
            else:
                self._carry(lane, climbs[place], times)

    def _carry(self, lane: int, climb: Array, times: Array) -> None:
        if not len(climb):
            return
        if climb[-1] > 0:
            start = sequential.run_start(climb)
            if start is not None or self.height[lane] == 0:
                self.since[lane] = times[start or 0]
        self.height[lane] = climb[-1]

    def _alternate(self, course: "_Course", alarm: Alarm | None, alarms: list[Alarm]) -> None:
        trial, lane = course.trial, course.lane
        times = trial.answers.requests.time[trial.rows]
        at: int | None = 0
        while at is not None:
            if alarm:
                at, alarm = course.recover(alarm, at), None
                continue
            evidence = np.where(
                course.covered(alarms), -np.float32(trial.threshold), course.evidence
            )
            climb = sequential.heights(evidence[at:], self.height[lane])
            crossing = sequential.first(climb >= trial.threshold)
            self._carry(lane, climb if crossing is None else climb[: crossing + 1], times[at:])
            if crossing is None:
                return
            at += crossing
            alarm = Alarm(
                lane,
                trial.segment,
                trial.epoch,
                began=int(self.since[lane]),
                detected=int(times[at]),
                usual=float(trial.limits.usual[lane]),
                may_rest=(trial.segment != ALL and trial.established) or SIGNALS[lane].sparse,
                last_judged=int(times[at]),
                idle=-1 - int(trial.rows[at]),
            )
            alarms.append(alarm)
            self.height[lane] = 0


@dataclass(frozen=True)
class _Course:
    """One signal's evidence in a trial."""

    trial: Trial
    lane: int
    evidence: Array
    hit: Array
    weight: Array

    def covered(self, alarms: list[Alarm]) -> Array:
        """Where the same alarm is up for all traffic, so that a segment's would add nothing."""
        times = self.trial.answers.requests.time[self.trial.rows]
        covered = np.zeros(len(times), bool)
        for alarm in alarms:
            if alarm.lane == self.lane and alarm.segment == ALL != self.trial.segment:
                covered |= (times >= alarm.detected) & (times <= (alarm.ended or times[-1:]))
        return covered

    def recover(self, alarm: Alarm, at: int) -> int | None:
        """Follows an alarm from the row `at`. Returns the row after its end, if it ends."""
        trial, limits = self.trial, self.trial.limits
        rows, weight = trial.rows[at:], self.weight[at:]
        # Well under the level that raised it, so that a fault near that level does not flap.
        normal = (limits.level[self.lane] + limits.tolerated[self.lane]) / 2
        slope, base = sequential.weights(normal, limits.step[self.lane])
        hours = trial.hours[rows]
        evidence = -(slope[hours] * self.hit[at:] + base[hours]) * weight
        climb = sequential.heights(evidence, alarm.recovery)
        recovered = sequential.first(climb >= _RECOVERED)
        if calm_from := sequential.run_start(climb[:recovered]):
            alarm.troubled = int(trial.answers.requests.time[rows[calm_from - 1]])
        lapsed = _lapse(alarm, trial.answers.requests.time, rows[weight > 0])
        ends = [
            row
            for row in (None if recovered is None else rows[recovered], lapsed)
            if row is not None
        ]
        if not ends:
            alarm.recovery = float(climb[-1]) if len(climb) else alarm.recovery
            return None
        alarm.ended = int(trial.answers.requests.time[min(ends)])
        return int(np.searchsorted(trial.rows, min(ends), side="right"))


def _lapse(alarm: Alarm, times: Array, judged: Array) -> int | None:
    """The row at which an alarm has gone unjudged for too long, as when a rollout is withdrawn."""
    patience = _LONG_REST if alarm.may_rest else _SHORT_REST
    last_rows = np.append(-1 - alarm.idle, judged)
    last_times = np.append(alarm.last_judged, times[judged])
    due = np.maximum(last_rows + _IDLE_REQUESTS, np.searchsorted(times, last_times + patience))
    gap = sequential.first(due < np.append(last_rows[1:], len(times)))
    alarm.last_judged, alarm.idle = int(last_times[-1]), int(len(times) - 1 - last_rows[-1])
    return None if gap is None else int(due[gap])
