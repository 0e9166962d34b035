from datetime import timedelta

import pytest

from monitor.alerts.events import firing, history
from monitor.errors import InputError
from monitor.exporter.registry import render
from monitor.exporter.review import collect
from monitor.review.baseline import Author, set_baseline, set_target
from monitor.review.history import weekly_history
from monitor.review.posting import post_due_verdicts
from monitor.review.queues import list_queues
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
from tests.support.workspace import configured

ON_CALL = Author("on-call", "agreed")


def said(ws):
    return [(event.kind, event.message.title.split(": ")[1]) for event in reversed(history(ws))]


def verdicts(ws):
    return [result.verdict for result in weekly_history(ws, "default")]


@pytest.fixture
def with_baseline(ws):
    set_baseline(ws, "default", ON_CALL, NOW, 0.8)
    return ws


def test_a_baseline_of_zero_is_not_said_to_equal_a_better_week(ws):
    review_week(ws, WEEK, misses=50)
    better = review_week(ws, WEEK.shift(1), misses=5)
    assert better.explanation == "Recall is no lower than the baseline of 0.00."


def test_a_drop_alerts_once_and_resolves(ws):
    for n, misses in enumerate([10, 10, 30, 30, 10]):
        review_week(ws, WEEK.shift(n), misses)
        post_due_verdicts(ws, NOW + timedelta(days=1))
    assert verdicts(ws) == ["learning", "ok", "drop", "drop", "ok"]
    assert said(ws) == [
        ("announcement", "learning the baseline"),
        ("announcement", "recall is ok"),
        ("firing", "drop in recall"),
        ("announcement", "recall is still low"),
        ("resolved", "recall is ok"),
    ]
    assert not any("question" in str(event.message) for event in history(ws))


def test_the_order_in_which_weeks_are_labelled_does_not_matter(ws):
    for n, misses in [(2, 30), (0, 10), (1, 10)]:
        review_week(ws, WEEK.shift(n), misses)
    assert verdicts(ws) == ["learning", "ok", "drop"]
    assert [alert.severity for alert in firing(ws)] == ["alert"]


def test_importing_again_says_nothing_new_and_a_correction_resolves(with_baseline):
    ws = with_baseline
    review_week(ws, WEEK, misses=30)
    assert send(ws, filled(sheet_rows(ws), misses=30)).changed == 0
    assert send(ws, filled(sheet_rows(ws), misses=10)).changed == 20
    assert said(ws) == [("firing", "drop in recall"), ("resolved", "recall is ok")]


@pytest.mark.parametrize(
    ("misses", "recall", "verdict", "news"),
    [
        (18, 0.67, "drop", ("firing", "drop in recall")),
        (12, 0.73, "possible_drop", ("announcement", "recall is still low")),
        (5, 0.8, "ok", ("resolved", "recall is ok")),
    ],
)
def test_a_possible_drop_queues_one_top_up_that_decides_again(
    with_baseline, misses, recall, verdict, news
):
    ws = with_baseline
    first = review_week(ws, WEEK, misses=15)
    assert (first.verdict, first.sampled, first.top_up.sampled) == ("possible_drop", 50, 50)
    assert "50 labels cannot settle" in first.explanation
    assert list_queues(ws)[0].needs_review

    [second] = send(ws, filled(sheet_rows(ws, remaining=True), misses)).weeks
    assert (second.verdict, second.sampled, second.reviewed) == (verdict, 100, 100)
    assert second.recall.value == pytest.approx(recall)
    assert said(ws) == [("firing", "possible drop in recall"), news]
    assert len({row["request_id"] for row in sheet_rows(ws)}) == 100
    assert not list_queues(ws)[0].needs_review


def test_a_top_up_with_only_its_hits_marked_cannot_clear_the_week(with_baseline):
    review_week(with_baseline, WEEK, misses=15)
    rows = filled(sheet_rows(with_baseline, remaining=True), misses=8, no="")
    [result] = send(with_baseline, rows).weeks
    assert (result.verdict, result.recall.value) == ("possible_drop", 0.7)
    assert "only hits" in result.explanation


def test_a_week_with_nothing_left_to_draw_has_no_top_up(with_baseline):
    queue(with_baseline, week_of_requests(count=50))
    [result] = send(with_baseline, filled(sheet_rows(with_baseline), misses=15)).weeks
    assert (result.verdict, result.top_up) == ("possible_drop", None)


def test_the_threshold_rule_needs_no_top_up(with_baseline):
    result = review_week(configured(with_baseline, review={"rule": "threshold"}), WEEK, misses=13)
    assert (result.verdict, result.top_up) == ("drop", None)


@pytest.mark.parametrize("misses", [1, 10])
def test_marking_only_the_hits_gives_no_recall_and_says_why(with_baseline, misses):
    queue(with_baseline)
    [result] = send(with_baseline, filled(sheet_rows(with_baseline), misses, no="")).weeks
    assert (result.verdict, result.recall, result.reviewed) == ("incomplete", None, 50 - misses)
    assert "only hits are marked" in result.explanation


def test_accepting_a_week_as_the_baseline_resolves_and_leaves_earlier_verdicts(with_baseline):
    for n in range(2):
        review_week(with_baseline, WEEK.shift(n), misses=25)
    after = set_baseline(with_baseline, "default", ON_CALL, NOW, weeks=[WEEK.shift(1)])
    assert (after.baseline.value, after.changes[-1].set_by) == (0.5, "on-call")
    assert (verdicts(with_baseline), firing(with_baseline)) == (["drop", "ok"], [])

    set_baseline(with_baseline, "default", ON_CALL, NOW, relearn=True, from_week=WEEK)
    assert verdicts(with_baseline) == ["learning", "ok"]


@pytest.mark.parametrize("change", [{}, {"value": 80}, {"value": float("nan")}, {"weeks": [WEEK]}])
def test_an_unusable_baseline_is_refused(ws, change):
    with pytest.raises(InputError):
        set_baseline(ws, "default", ON_CALL, NOW, **change)


def test_a_new_value_judges_only_the_newest_week_again(ws):
    for n in range(3):
        review_week(ws, WEEK.shift(n), misses=20)
    set_baseline(ws, "default", ON_CALL, NOW, 0.9)
    assert verdicts(ws) == ["learning", "ok", "drop"]


def test_pipelines_have_their_own_baselines(with_baseline):
    assert review_week(with_baseline, WEEK, 30, pipeline="other").verdict == "learning"


def test_metrics_follow_the_newest_reviewed_week_and_are_absent_before(ws):
    queue(ws)
    assert "ragmon_weekly_recall" not in render(collect(ws, NOW)).decode()
    set_baseline(ws, "default", ON_CALL, NOW, 0.8)
    set_target(ws, "default", ON_CALL, NOW, 0.85)
    send(ws, filled(sheet_rows(ws), misses=25))
    queue(ws, week=WEEK.shift(1))
    assert {
        'ragmon_weekly_recall{pipeline="default"} 0.5',
        'ragmon_weekly_recall_baseline{pipeline="default"} 0.8',
        'ragmon_weekly_recall_target{pipeline="default"} 0.85',
        'ragmon_weekly_verdict{pipeline="default",verdict="drop"} 1.0',
        'ragmon_review_queue_requests{pipeline="default"} 50.0',
        'ragmon_review_queue_reviewed{pipeline="default"} 0.0',
        'ragmon_review_queue_overdue{pipeline="default"} 1.0',
    } <= set(render(collect(ws, NOW + timedelta(days=4))).decode().splitlines())
