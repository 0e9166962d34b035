"""The detector for one pipeline: a fold over its requests in event-time order.

Requests are taken in epochs. The reference holds still through an epoch, so the whole of it can be
read at once, and every decision rests on earlier requests only. An unfinished epoch therefore gives
the start of what the finished one will, and live and backfill agree.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from monitor.drift import alarms, history
from monitor.drift.alarms import Alarm, RequestPlace
from monitor.drift.appraisal import LONGEST_TRIAL, RENEWAL, appraised
from monitor.drift.detect.cooccurrence import Absences
from monitor.drift.identity import Identities, ReadTexts
from monitor.drift.model import Aspect, LoggedChange
from monitor.drift.reference import ASPECTS, SHORTEST_EPOCH, Reference, Restart
from monitor.drift.sample import ALL, DAY, Array, History, RequestColumns, holds, join
from monitor.drift.series import Series, every_series
from monitor.drift.signals.catalogue import COLUMNS, SIGNALS
from monitor.drift.signals.changes import new_segments, renewals
from monitor.drift.signals.figures import Figures
from monitor.drift.signals.lists import Lists
from monitor.drift.signals.silent import OVERDUE

_LONGEST_EPOCH, _EPOCH_SPAN = 4_000, 2 * DAY
# An epoch ends so many requests after an alarm begins or ends, and the alarms are then reviewed.
_FIRST_REVIEW, _WIDENS_WITHIN = 100, 250
# Requests are judged for this long before they join the reference, so that a fault that is slow
# to show is not learnt first.
_LONGEST_WAIT = 1_500
# A segment that is new in an epoch is watched from this many of its requests on.
_NEWCOMER = 50
_MOST_RESTARTS = 200


@dataclass(frozen=True)
class Epoch:
    """What was made of the requests up to the row `stop` of the history."""

    series: dict[str, Series]
    stop: int
    first: int  # the number of its first request
    length: int
    finished: bool
    alarms: list[Alarm]
    changes: list[LoggedChange]


@dataclass
class Detector:
    history: History | None = None
    identities: Identities = field(default_factory=Identities)
    absences: Absences = field(default_factory=Absences)
    alarms: list[Alarm] = field(default_factory=list)
    restarts: list[Restart] = field(default_factory=list)
    waiting_from: int = 0  # the number of the first request that has not joined the reference
    planned: int = SHORTEST_EPOCH  # the most requests in the next epoch
    accepted: int = 0  # the time of the last acceptance that was applied
    renewed: int = 0  # the time at which a renewal of ids was last noticed

    def step(
        self,
        requests: RequestColumns,
        read_texts: ReadTexts,
        lower_is_better: bool | None = None,
        *,
        final: bool = False,
    ) -> Epoch:
        """Judges one epoch, and moves past it if these requests fill it or are `final`."""
        in_span = int(requests.time.searchsorted(requests.time[0] + _EPOCH_SPAN))
        length = min(self.planned, max(in_span, SHORTEST_EPOCH))
        finished = final or length < len(requests) or len(requests) == self.planned
        requests = requests[:length]
        keys = self.identities.keys(requests.ids, requests.texts, read_texts)
        new = history.arrived(requests, keys, self.history)
        rows = join([self.history, new]) if self.history else new
        start, window = len(rows) - len(new), int(rows.number.searchsorted(self.waiting_from))
        reference = Reference(rows, window, start, self.restarts)
        lists = Lists(reference, self.absences)
        _measure(lists)
        figures = Figures(reference, lower_is_better)
        series = every_series(figures)

        stop, found = self._follow(series, figures)
        finished, stop = finished or stop <= len(rows), min(stop, len(rows))
        renewed = renewals(rows[:stop], start, self.renewed) if len(self.identities.rows) else []
        changes = renewed + new_segments(rows[:stop], window, start)
        if finished:
            found = self._review(found, series, figures, stop - 1)
            taken = requests[: stop - start]
            self.identities = self.identities.updated(taken.ids, taken.texts, keys[: len(taken)])
            self.absences = lists.exposure.after(len(taken))
            self.renewed = max([self.renewed, *(change.noticed for change in renewed)])
            found = self._close(rows[np.arange(stop)], found)
            changes += [
                LoggedChange(one.began.time, int(rows.time[stop - 1]), int(rows.seq[stop - 1]))
                for one in found
                if one.harmless == RENEWAL
                and one.signal == "new_passages"
                and one.closed == rows.number[stop - 1]
            ]
        return Epoch(series, stop, int(new.number[0]), stop - start, finished, found, changes)

    def accept(self, time: int, named: Collection[tuple[str, int | None]]) -> None:
        """Takes open alarms for normal: each a signal in a segment, or a family in any."""
        self.accepted = time
        found = [
            replace(one, accepted=time)
            if (one.signal, one.segment) in named or (SIGNALS[one.signal].family, None) in named
            else one
            for one in self.alarms
        ]
        if self.history:
            self._close(
                self.history,
                [old if old.ended else new for old, new in zip(self.alarms, found, strict=True)],
            )

    def _follow(self, series: dict[str, Series], figures: Figures) -> tuple[int, list[Alarm]]:
        """The row at which the epoch should end, if it is past the last too, and the alarms."""
        reference, numbers = figures.reference, figures.requests.number
        segments, size = _watched(reference), len(numbers)
        raised = [
            alarm
            for key, one in series.items()
            if (one.judged & (one.values != 0)).any()
            and (
                alarm := alarms.first_alarm(
                    one, [a for a in self.alarms if a.signal == key], segments
                )
            )
        ]
        was_open = [alarm for alarm in self.alarms if not alarm.ended]
        events = [alarm.detected.number for alarm in raised]
        events += filter(
            None, (alarms.followed(series[a.signal], a, size).closed for a in was_open)
        )
        offset = size - 1 - int(numbers[-1])
        stop = min(events) + offset + _FIRST_REVIEW if events else size + 1
        found = [alarm for alarm in self.alarms if alarm.ended]
        for alarm in sorted(raised, key=lambda one: one.detected.number):
            if (row := alarm.detected.number + offset) < stop:
                near = was_open + [one for one in raised if one.detected.number <= row - offset]
                was_open.append(appraised(alarm, near, series, figures, row))
        return stop, found + [
            alarms.followed(series[a.signal], a, min(stop, size)) for a in was_open
        ]

    def _review(
        self, found: list[Alarm], series: dict[str, Series], figures: Figures, row: int
    ) -> list[Alarm]:
        """More requests may show that a fault is only one segment's, or whether it does harm."""
        requests, reviewed = figures.requests, []
        still_open = [alarm for alarm in found if not alarm.ended]
        for alarm in found:
            rivals = [one for one in found if one.signal == alarm.signal and one is not alarm]
            # A segment's alarm may widen only at first: later, that would be another fault.
            until = alarm.detected.number + (
                LONGEST_TRIAL if alarm.segment == ALL else _WIDENS_WITHIN
            )
            general = any(one.segment == ALL and not one.ended for one in rivals)
            if not (alarm.ended or general) and requests.number[row] < until:
                one = series[alarm.signal]
                during = one.judged & (requests.number >= alarm.began.number)
                during[row + 1 :] = False
                for other in rivals:
                    during &= ~other.covers(requests)
                alarm = replace(alarm, segment=alarms.placed(one, alarm, during))
            reviewed.append(
                alarm if alarm.ended else appraised(alarm, still_open, series, figures, row)
            )
        return reviewed

    def _close(self, rows: History, found: list[Alarm]) -> list[Alarm]:
        """Ends an epoch. Returns the alarms, of which some may have given way to a restart."""
        last, found = RequestPlace.of(rows, -1), list(found)
        self._restart(rows, found, last)
        waiting = rows.number >= self.waiting_from
        rows.healthy[waiting] = True
        for alarm in found:
            signal = SIGNALS[alarm.signal]
            if signal.shows != "news" and not (alarm.ended and (alarm.harmless or alarm.accepted)):
                rows.healthy[waiting & alarm.covers(rows), ASPECTS.index(signal.aspect)] = False
        age = last.number + 1
        waiting_from = max(self.waiting_from, age - min(age // 3, _LONGEST_WAIT))
        if rows.healthy[waiting, 0].all():
            self._forget_absent(rows, waiting_from)
        self.waiting_from, self.history = waiting_from, history.thinned(rows, waiting_from)
        self.alarms = [one for one in found if one.closed is None or one.closed >= waiting_from]
        # Short epochs have a change reviewed, and a new cohort learnt, soon.
        news = [one.detected.number for one in found if not (one.ended or one.alert_from)]
        since = age - max([0, *news, *(restart.number for restart in self.restarts)])
        self.planned = min(max(since, _FIRST_REVIEW), _LONGEST_EPOCH)
        return found

    def _restart(self, rows: History, found: list[Alarm], last: RequestPlace) -> None:
        """Learns an accepted or harmless change afresh, unless a fault would be learnt with it."""
        for alarm in [one for one in found if not one.ended and (one.accepted or one.harmless)]:
            aspect = SIGNALS[alarm.signal].aspect
            alike = [
                (place, one)
                for place, one in enumerate(found)
                if not one.ended
                and SIGNALS[one.signal].aspect == aspect
                and alarm.segment in (one.segment, ALL if one.alert_from is None else None)
            ]
            if not alike or any(one.alert_from and not one.accepted for _, one in alike):
                continue
            since = max(alarm.steady, self.waiting_from, *_ends(found, aspect, alarm.segment))
            self.restarts = [*self.restarts, Restart(aspect, alarm.segment, since)][
                -_MOST_RESTARTS:
            ]
            if aspect == "results":
                # These were measured against the lists of the old cohort.
                rows.measured[rows.within(alarm.segment) & (rows.number >= since)] = np.nan
            for place, one in alike:
                found[place] = replace(
                    one,
                    ended=last,
                    closed=last.number,
                    harmless=one.harmless or alarm.harmless,
                    accepted=one.accepted or alarm.accepted,
                )

    def _forget_absent(self, rows: History, waiting_from: int) -> None:
        """A passage that left with no alarm is gone for good, as with routine edits."""
        missed = self.absences.missed.copy()
        if not len(overdue := np.flatnonzero((missed >= OVERDUE).any(axis=0))):
            return
        lately = rows[int(rows.number.searchsorted(waiting_from)) :]
        reference = Reference(lately, len(lately), len(lately), self.restarts)
        keyed = lately.passages + reference.cohorts("results", per_model=True).keys[:, None]
        gone = overdue[~holds(keyed, self.absences.passages[overdue])]
        missed[:, gone] = np.where(missed[:, gone] >= OVERDUE, -np.inf, missed[:, gone])
        self.absences = replace(self.absences, missed=missed)


def _ends(found: list[Alarm], aspect: Aspect, segment: int) -> list[int]:
    """Where the faults ended that are not to be learnt."""
    return [
        one.ended.number
        for one in found
        if one.ended and one.alert_from and not one.accepted
        if (SIGNALS[one.signal].aspect, one.segment) == (aspect, segment)
    ]


def _measure(lists: Lists) -> None:
    """Fills in the new requests' values of the signals that are read from lists."""
    ready = {per_model: lists.ready(per_model=per_model) for per_model in (True, False)}
    for key, column in COLUMNS.items():
        signal = SIGNALS[key]
        if signal.of_lists and ready[signal.per_model].any():
            values, blamed = signal.of_lists(lists)
            lists.requests.measured[:, column] = np.where(ready[signal.per_model], values, np.nan)
            lists.requests.blamed[:, column] = blamed * (values > 0)
            if signal.forecast:
                lists.requests.forecast[:, column] = signal.forecast(lists)


def _watched(reference: Reference) -> dict[int, Array]:
    """The rows being judged, for each segment that is watched."""
    requests = reference.requests[reference.window :]
    watched = {int(one): np.flatnonzero(requests.within(one)) for one in reference.segments}
    names, counts = np.unique(requests.segments, return_counts=True)
    earlier = reference.requests.segments[: reference.start]
    for name in names[(counts > _NEWCOMER) & ~holds(earlier, names)].tolist():
        watched.setdefault(name, np.flatnonzero(requests.within(name))[_NEWCOMER:])
    return {segment: rows + reference.window for segment, rows in watched.items()}
