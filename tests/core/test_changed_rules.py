"""A verdict stands when the settings that it was given under change."""

from datetime import UTC, timedelta

import pytest

from monitor.judge.weekly import AnswerHistory
from monitor.review.baseline import Author, set_baseline
from monitor.review.history import history_of
from monitor.review.sampling import draw_sample
from tests.judge.test_weekly import grade_week
from tests.support.review import (
    NOW,
    WEEK,
    filled,
    queue,
    review_week,
    send,
    sheet_rows,
    week_of_requests,
)
from tests.support.workspace import changed, store


def verdicts(ws):
    return [result.verdict for result in history_of(ws, "default").weeks]


@pytest.fixture
def ws(ws):
    set_baseline(ws, "default", Author("ann"), NOW, 0.8)
    return ws


def test_each_week_keeps_the_rule_of_its_first_verdict(ws):
    review_week(ws, WEEK, misses=13)
    ws = changed(ws, review={"rule": "threshold"})
    review_week(ws, WEEK.shift(1), misses=13)
    queue(ws, week=WEEK.shift(2))
    ws = changed(ws, review={"drop_threshold": 0.5})
    send(ws, filled(sheet_rows(ws, WEEK.shift(2)), 25))
    assert verdicts(ws) == ["possible_drop", "drop", "ok"]
    ws = changed(ws, review={"rule": "evidence", "drop_threshold": 0.01})
    assert verdicts(ws) == ["possible_drop", "drop", "ok"]


def test_a_correction_is_judged_under_the_weeks_own_rule(ws):
    review_week(ws, WEEK, misses=5)
    ws = changed(ws, review={"drop_threshold": 0.9})
    send(ws, filled(sheet_rows(ws), 30))
    assert verdicts(ws) == ["drop"]


def test_other_baseline_weeks_move_only_the_next_baseline(ws):
    set_baseline(ws, "default", Author("ann"), NOW, relearn=True)
    for number, misses in enumerate([10, 0, 5]):
        review_week(ws, WEEK.shift(number), misses)
    before = history_of(ws, "default")
    after = history_of(changed(ws, review={"baseline_weeks": 1}), "default")
    assert after.weeks == before.weeks
    assert (before.baseline.value, after.baseline.value) == (0.9, 0.8)


def test_a_new_zone_neither_draws_a_week_again_nor_calls_it_early(ws):
    store(ws, week_of_requests() + week_of_requests(WEEK.shift(1), count=2000))
    draw_sample(ws, "default", WEEK, WEEK.end(UTC) + timedelta(hours=1))
    send(ws, filled(sheet_rows(ws), 30))
    before = history_of(ws, "default").weeks
    ws = changed(ws, schedule={"timezone": "America/Los_Angeles"})
    assert not draw_sample(ws, "default", WEEK, NOW).new
    assert history_of(ws, "default").weeks == before


def test_the_judges_verdicts_stand_too(ws, judge):
    ws = changed(ws, judge=judge.settings())
    for number, bad in enumerate([2, 2, 22]):
        grade_week(ws, WEEK.shift(number), bad)
    ws = changed(ws, judge=judge.settings(), review={"drop_threshold": 0.6, "baseline_weeks": 1})
    grade_week(ws, WEEK.shift(3), 22)
    said = [week.verdicts["faithfulness"].verdict for week in AnswerHistory(ws, "default").weeks]
    assert said == ["learning", "ok", "drop", "ok"]
