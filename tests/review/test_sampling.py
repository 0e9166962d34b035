from datetime import UTC, datetime, timedelta

import pytest

from monitor.alerts.events import firing, history
from monitor.config.settings import Settings
from monitor.review.jobs import draw_due_weeks, remind_overdue
from monitor.review.queues import list_queues
from monitor.review.sampling import draw_sample
from monitor.store.state import review_queue
from monitor.store.state.review_queue import sampled_requests
from monitor.weeks import Week
from monitor.workspace import open_workspace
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
from tests.support.workspace import configured, record, store


def drawn_ids(ws, week=WEEK):
    return [request.request_id for request in sampled_requests(ws.db, "default", week)]


def monday_after(week):
    return week.end(UTC) + timedelta(hours=9)


def test_the_same_traffic_gives_the_same_sample_in_whatever_order_it_came(ws, tmp_path):
    records = week_of_requests(count=3000)
    queue(ws, records)
    with open_workspace(Settings(data_dir=tmp_path / "other")) as other:
        queue(other, records[::-1])
        assert drawn_ids(other) == drawn_ids(ws)
    assert len(set(drawn_ids(ws))) == 50


def test_a_second_draw_changes_nothing_even_after_more_traffic(ws):
    queue(ws, week_of_requests(count=7))
    before = drawn_ids(ws)
    store(ws, week_of_requests(count=300, request_id=None))
    again = draw_sample(ws, "default", WEEK, NOW)
    assert (again.sampled, again.new, drawn_ids(ws)) == (7, False, before)


def test_a_sample_drawn_early_gives_way_to_the_whole_weeks_and_no_label_is_lost(ws):
    review_week(ws, WEEK.shift(-1), misses=2)
    records, tuesday = week_of_requests(), WEEK.start(UTC) + timedelta(days=2)
    store(ws, records[:50])
    draw_sample(ws, "default", WEEK, tuesday)
    sheet = filled(sheet_rows(ws), misses=40)
    early = send(ws, sheet).weeks[0]
    assert early.verdict == "drop"
    assert "drawn before the week was over" in early.explanation
    store(ws, records[50:])
    assert not draw_sample(ws, "default", WEEK, tuesday + timedelta(days=4)).new

    draw_due_weeks(ws, monday_after(WEEK))
    with open_workspace(Settings(data_dir=ws.settings.data_dir / "other")) as other:
        queue(other, records)
        assert set(drawn_ids(ws)) == set(drawn_ids(other))
    assert "50 requests are ready" in history(ws)[0].message.title
    assert not draw_sample(ws, "default", WEEK, NOW).new

    again = send(ws, sheet)
    kept = len(set(drawn_ids(ws)) & {row["request_id"] for row in sheet})
    assert (again.weeks[0].verdict, again.weeks[0].reviewed) == ("incomplete", kept)
    assert again.weeks[0].batches[0].skipped == again.changed == 0
    assert f"{50 - kept} requests are from a sample drawn before" in again.warnings[0]
    assert len(firing(ws)) == 1
    assert send(ws, filled(sheet_rows(ws), misses=2)).weeks[0].verdict == "ok"
    assert not firing(ws)


def test_a_sample_drawn_early_stands_if_no_request_came_after_it(ws):
    store(ws, week_of_requests()[:60])
    draw_sample(ws, "default", WEEK, WEEK.end(UTC) - timedelta(days=1))
    assert not draw_sample(ws, "default", WEEK, NOW).new


def test_a_week_without_traffic_can_be_drawn_once_it_has_some(ws):
    assert draw_sample(ws, "default", WEEK, NOW).sampled == 0
    queue(ws)
    assert len(drawn_ids(ws)) == 50


def test_requests_without_results_or_scores_are_drawn_too(ws):
    empty = week_of_requests(
        count=100, retrieved_doc_ids=[], retrieval_scores=None, request_id=None
    )
    queue(ws, week_of_requests(count=400) + empty)
    assert sum(not r.retrieved_doc_ids for r in sampled_requests(ws.db, "default")) == 10


def test_a_week_is_in_the_configured_zone_and_of_one_pipeline(ws):
    ws = configured(ws, schedule={"timezone": "Asia/Tokyo"})
    times = {
        "before": "2026-03-01T14:59:59",
        "first": "2026-03-01T15:00",
        "after": "2026-03-08T15:00",
    }
    store(ws, [record(request_id=name, timestamp=at) for name, at in times.items()])
    queue(ws, [record(request_id="other", timestamp=times["first"], pipeline="other")])
    assert drawn_ids(ws) == ["first"]


@pytest.mark.embedded_only
def test_downtime_neither_skips_nor_repeats_a_week(ws):
    weeks = [WEEK.shift(n) for n in range(-1, 3)]
    store(ws, [each for week in weeks for each in week_of_requests(week, 60)])
    for now in [monday_after(WEEK), monday_after(WEEK), monday_after(weeks[-1])] * 2:
        draw_due_weeks(ws, now)
    assert [event.message.title for event in reversed(history(ws))] == [
        f"default, {week}: 50 requests are ready for review" for week in weeks[1:]
    ]
    exports = sorted(path.name for path in (ws.settings.data_dir / "exports").iterdir())
    assert exports == [f"review-default-{week}.xlsx" for week in weeks[1:]]


@pytest.mark.embedded_only
def test_a_pipeline_name_cannot_put_its_workbook_elsewhere(ws):
    store(ws, [r for name in ("../a", "A", "a") for r in week_of_requests(count=2, pipeline=name)])
    draw_due_weeks(ws, monday_after(WEEK))
    assert len(list((ws.settings.data_dir / "exports").glob("review-*.xlsx"))) == 3


def test_the_week_before_new_year_is_drawn_under_its_iso_name(ws):
    store(ws, week_of_requests(Week.parse("2026-W53"), 3))
    draw_due_weeks(ws, datetime(2027, 1, 4, 9, tzinfo=UTC))
    assert [str(each.week) for each in list_queues(ws)] == ["2026-W53"]


def test_an_overdue_queue_is_mentioned_once_with_the_reason(ws):
    queue(ws)
    send(ws, filled(sheet_rows(ws), misses=5, no=""))
    remind_overdue(ws, NOW + timedelta(days=2))
    assert history(ws) == []
    for days in (3, 4):
        remind_overdue(ws, NOW + timedelta(days=days))
    [reminder] = history(ws)
    assert "overdue" in reminder.message.title
    assert "only hits are marked" in reminder.message.lines[0]


@pytest.mark.parametrize("rows_a_scan", [0, 2_048], ids=["far apart", "close together"])
def test_requests_are_copied_in_the_order_asked(ws, monkeypatch, rows_a_scan):
    monkeypatch.setattr(review_queue, "_ROWS_A_SCAN", rows_a_scan)
    store(ws, [record(query=str(seq)) for seq in range(1, 10)])
    assert review_queue.copy_requests(ws.db, [7, 99, 2, 4])["query"].to_pylist() == ["7", "2", "4"]
    assert len(review_queue.copy_requests(ws.db, [])) == 0
