from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.config.cron import next_run
from monitor.errors import InputError
from monitor.scheduling import Job, JobRunner
from monitor.store.state.jobs import last_runs
from monitor.weeks import Week

BERLIN = ZoneInfo("Europe/Berlin")
SATURDAY = datetime(2026, 12, 5, 12, tzinfo=UTC)
MONDAY = datetime(2026, 12, 7, 9, tzinfo=UTC)
MINUTE, WEEK = timedelta(minutes=1), timedelta(weeks=1)


def runs(expression, count, zone=UTC, after=SATURDAY):
    return [after := next_run(expression, zone, after) for _ in range(count)]


@pytest.mark.parametrize(
    ("expression", "days"),
    [
        ("0 9 * * 1", [7, 14, 21]),
        ("0 9 * * MON", [7, 14, 21]),
        ("0 9 * * 0", [6, 13, 20]),
        ("0 9 * * 7", [6, 13, 20]),
        ("0 9 * * 5-7", [6, 11, 12]),
        ("0 9 * * fri-sun", [6, 11, 12]),
        ("0 9 * * */2", [6, 8, 10]),
        ("0 9 9 * 1", [7, 9, 14]),
        ("0 9 */10 dec *", [11, 21, 31]),
        ("@weekly", [6, 13, 20]),
    ],
)
def test_cron_has_its_standard_meaning(expression, days):
    assert [run.day for run in runs(expression, 3)] == days


@pytest.mark.parametrize("expression", ["0 9 * *", "61 9 * * 1", "0 9 * * 8", "0 9 * * 5-1"])
def test_a_bad_expression_is_refused(expression):
    with pytest.raises(ValueError):
        next_run(expression, UTC, SATURDAY)


@pytest.mark.parametrize("eve", [datetime(2026, 3, 28, 12), datetime(2026, 10, 24, 12)])  # noqa: DTZ001
def test_a_night_job_runs_once_on_the_day_that_clocks_change(eve):
    days = [run.day for run in runs("30 2 * * *", 2, BERLIN, eve.replace(tzinfo=UTC))]
    assert days == [eve.day + 1, eve.day + 2]


@given(
    st.datetimes(datetime(2001, 1, 1), datetime(2099, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    st.sampled_from(["UTC", "Europe/Berlin", "Asia/Kathmandu", "America/Los_Angeles"]).map(
        ZoneInfo
    ),
)
def test_a_week_holds_its_instants_and_is_read_back_from_its_name(instant, zone):
    week = Week.containing(instant, zone)
    assert week.start(zone) <= instant < week.end(zone)
    assert Week.parse(str(week).lower()) == week


@pytest.mark.parametrize("text", ["2026-50", "2025-W53", "last"])
def test_what_is_no_week_is_refused(text):
    with pytest.raises(InputError):
        Week.parse(text)


def weekly(ran, **options):
    return Job("weekly", lambda ws, now: ran.append(now), cron="0 9 * * 1", **options)


def test_a_cron_job_runs_when_due_and_restarts_do_not_repeat_it(ws):
    ran = []
    for now in (SATURDAY, MONDAY - MINUTE, MONDAY, MONDAY + MINUTE, MONDAY + WEEK):
        JobRunner(ws).run_if_due(weekly(ran), now)
    assert ran == [SATURDAY, MONDAY, MONDAY + WEEK]


def test_a_cron_job_missed_in_downtime_runs_at_once_but_only_on_complete_traffic(ws):
    ran, behind = [], True
    JobRunner(ws).run_if_due(weekly(ran), SATURDAY)
    restart = MONDAY + WEEK + timedelta(days=2)
    runner = JobRunner(ws, caught_up=lambda since: not behind and since == restart)
    runner.run_if_due(weekly(ran, needs_all_traffic=True), restart)
    behind = False
    runner.run_if_due(weekly(ran, needs_all_traffic=True), restart + MINUTE)
    assert ran == [SATURDAY, restart + MINUTE]


def test_a_failed_job_is_recorded_and_tried_again_a_minute_later(ws):
    attempts = []

    def fail_once(ws, now):
        attempts.append(now)
        if len(attempts) == 1:
            raise InputError("the export folder is missing")

    runner, job = JobRunner(ws), Job("weekly", fail_once, cron="0 9 * * 1")
    runner.run_if_due(job, MONDAY)
    assert last_runs(ws.db)["weekly"].error == "the export folder is missing"
    assert last_runs(ws.db)["weekly"].last_success is None
    for seconds in (10, 60, 120):
        runner.run_if_due(job, MONDAY + timedelta(seconds=seconds))
    assert attempts == [MONDAY, MONDAY + MINUTE]
    assert last_runs(ws.db)["weekly"].error is None


def test_frequent_jobs_that_work_are_recorded_together_twice_a_minute(ws):
    runner, jobs = JobRunner(ws), [Job(name, lambda ws, now: None) for name in "abcde"]
    for second, job in enumerate(jobs):
        runner.run_if_due(job, MONDAY + timedelta(seconds=second))
    recorded = [last_runs(ws.db)]
    for second in range(5, 65):
        for job in jobs:
            runner.run_if_due(job, MONDAY + timedelta(seconds=second))
            if last_runs(ws.db) != recorded[-1]:
                recorded.append(last_runs(ws.db))
    assert len(recorded[1:]) == 2
    assert all(run.last_success > MONDAY + MINUTE / 2 for run in last_runs(ws.db).values())


def test_a_clock_that_was_far_ahead_does_not_silence_a_job(ws):
    ran = []
    runner = JobRunner(ws)
    for now in (MONDAY + 500 * WEEK, SATURDAY, MONDAY):
        runner.run_if_due(weekly(ran), now)
    assert ran[-1] == MONDAY
