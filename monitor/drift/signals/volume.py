"""Traffic that stops, judged against what the same time of day and of the week usually brings."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from monitor.drift.detect import cusum
from monitor.drift.model import Evidence, Finding, Point
from monitor.drift.reading import QUARTERS_A_DAY, Quarters
from monitor.drift.sample import DAY, Array, to_datetime, to_time
from monitor.store.traffic.rollups import QUARTER
from monitor.text import duration

HISTORY = 15 * DAY
_WEEK = 7 * QUARTERS_A_DAY
# A quiet day still brings this share of the usual traffic, and a stopped pipeline no more than
# that one. The test is Page's, on Poisson counts.
_QUIET, _STOPPED, _THRESHOLD = 0.25, 0.001, 14.0
_RESUMED = 0.1
# Allows for a working day that starts late, and for the change to summer time.
_LEEWAY = 6
_LONGEST_SPAN = 2 * 365 * QUARTERS_A_DAY


def stops(
    traffic: Quarters, until: int, zone: ZoneInfo, down: Sequence[tuple[datetime, datetime]]
) -> dict[str, Finding]:
    """By whole quarters of an hour up to `until`. Nothing is expected while ragmon was `down`."""
    last = max(until // QUARTER, int(traffic.quarter[-1]))
    first = max(int(traffic.quarter[0]), last - _LONGEST_SPAN)
    observed = np.zeros(last + 1 - first)
    recent = traffic.quarter >= first
    observed[traffic.quarter[recent] - first] = traffic.requests[recent]
    expected = _expected(observed, first, zone)
    for times in down:
        left, back = (max(to_time(one) // QUARTER - first, 0) for one in times)
        expected[left : back + 1] = 0
    evidence = (expected * (_QUIET - _STOPPED) - observed * np.log(_QUIET / _STOPPED))[:-1]
    # One stray request is not traffic.
    within_hours = np.convolve(observed, np.ones(2 * _LEEWAY))[2 * _LEEWAY - 1 :]
    flowing = (observed > _RESUMED * expected) & (within_hours > 1)
    found, at = {}, 0
    while at < len(evidence):
        climb = cusum.heights(evidence[at:], 0)
        crossing = cusum.first(climb >= _THRESHOLD)
        if crossing is None:
            break
        began, detected = at + (cusum.run_start(climb[: crossing + 1]) or 0), at + crossing + 1
        resumed = cusum.first(flowing[detected:])
        at = len(observed) if resumed is None else detected + resumed
        before = max(int(traffic.quarter.searchsorted(first + began)) - 1, 0)
        finding = Finding(
            signal="traffic_stopped",
            family="traffic",
            severity="alert",
            began_at=to_datetime(max(traffic.last_at[before], (first + began - 1) * QUARTER)),
            detected_at=to_datetime((first + detected) * QUARTER),
            evidence=_evidence(observed, expected, first, began, detected),
        )
        if resumed is not None:
            finding.ended_at = to_datetime(traffic.first_at[traffic.quarter == first + at][0])
        found[str(first + detected)] = finding
    return found


def _expected(observed: Array, first: int, zone: ZoneInfo) -> Array:
    """The lesser of what recent days and what recent weeks brought at each time."""
    hourly = np.convolve(observed, np.full(4, 0.25))[2 : len(observed) + 2]
    steady = np.minimum(hourly, np.fmin(_ago(hourly, _LEEWAY), _ago(hourly[::-1], _LEEWAY)[::-1]))
    days = np.stack([_ago(steady, day * QUARTERS_A_DAY) for day in range(1, 8)])
    # The higher of two weeks, so that one outage does not excuse the next.
    weekly = np.fmax(days[-1], _ago(steady, 2 * _WEEK))
    expected = np.minimum(np.sort(days, axis=0)[3], weekly)
    # Until a week has passed, weekends may simply be empty.
    start = to_datetime(first * QUARTER).astimezone(zone)
    into_week = (start.weekday() * 24 + start.hour) * 4 + start.minute // 15
    on_weekday = (into_week + np.arange(len(observed[:_WEEK]))) % _WEEK < 5 * QUARTERS_A_DAY
    expected[:_WEEK] = np.fmin.reduce(days[:, :_WEEK], axis=0) * on_weekday
    return np.where(np.isnan(expected), 0, expected)


def _ago(values: Array, lag: int) -> Array:
    return np.append(np.full(lag, np.nan), values)[: len(values)]


def _evidence(observed: Array, expected: Array, first: int, began: int, detected: int) -> Evidence:
    came, due = int(observed[began:detected].sum()), expected[began:detected].sum()
    span = duration(to_datetime(detected * QUARTER) - to_datetime(began * QUARTER))
    return Evidence(
        title="Traffic has stopped",
        sentence=f"{came or 'No'} {'request' if came == 1 else 'requests'} came in {span}, "
        f"when at least {due:,.0f} are usual at that time.",
        inspect="Check that the application is up and still logging, and that its logs reach "
        "ragmon: `ragmon status` shows the sources and their lag.",
        measure="requests in 15 minutes",
        is_share=False,
        usual=due / (detected - began),
        observed=came / (detected - began),
        series=[
            Point(at=to_datetime((first + place) * QUARTER), value=observed[place])
            for place in range(max(detected - QUARTERS_A_DAY, 0), detected)
        ],
    )
