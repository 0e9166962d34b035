"""Requests queued outside the weekly figure."""

import re
import shutil

import pytest

from monitor.config.settings import Settings
from monitor.erasure.forgetting import forget
from monitor.errors import InputError
from monitor.insights.extra_review import MOST_QUEUED, Queued
from monitor.replay.reviewed import reviewed_cases
from monitor.review.history import history_of
from monitor.review.queues import choose_queue, list_queues
from monitor.review.report import weekly_report
from monitor.review.sampling import draw_sample
from monitor.review.uploads import undo_upload
from monitor.store.state.review_queue import sampled_requests
from monitor.workspace import open_workspace
from tests.support.review import (
    NOW,
    WEEK,
    filled,
    queue_for_review,
    review_week,
    send,
    sheet_rows,
    week_of_requests,
)
from tests.support.workspace import record, store

NEXT = WEEK.shift(1)


def seqs_of(ws, ids):
    rows = ws.db.rows("SELECT request_id, seq FROM request_log")
    known = {row["request_id"]: row["seq"] for row in rows}
    return [known[each] for each in ids]


def ids_in(rows):
    return list(dict.fromkeys(row["request_id"] for row in rows))


def fails(request_id):
    return int(request_id.rpartition("-")[2]) % 5 == 0


def marked(rows, only=None):
    return [
        row | {"relevant": str(int(row["doc_id"] == "d1" and not fails(row["request_id"])))}
        for row in rows
        if only is None or row["request_id"] in only
    ]


@pytest.mark.parametrize("stop_after", [0, 42, 50])
def test_extras_chosen_for_failing_change_no_sample_figure_baseline_or_verdict(
    ws, tmp_path, empty_store, stop_after
):
    """Two stores get the same traffic and reviews. In one, every failure is labelled as well."""
    folder = shutil.copytree(empty_store, tmp_path / "twin")
    with open_workspace(Settings(data_dir=folder)) as twin:
        for each in (ws, twin):
            review_week(each, WEEK, misses=10)
            store(each, week_of_requests(NEXT))
        failing = [f"{week}-{n}" for week in (WEEK, NEXT) for n in range(0, 200, 5)]
        before = history_of(ws, "default")
        assert queue_for_review(ws, "default", seqs_of(ws, failing), NOW).added > 60
        send(ws, marked(sheet_rows(ws, remaining=True)))
        assert history_of(ws, "default") == before

        for each in (ws, twin):
            draw_sample(each, "default", NEXT, NOW)
        order = [r.request_id for r in sampled_requests(twin.db, "default", NEXT)]
        assert [r.request_id for r in sampled_requests(ws.db, "default", NEXT)] == order
        # The reviewer stops at the first request after this many that has no label in either.
        done = next((n for n in range(stop_after, 50) if not fails(order[n])), 50)
        assert done == 50 or any(map(fails, order[done:]))
        for each in (ws, twin) if done else ():
            send(each, marked(sheet_rows(each, NEXT, remaining=True), order[:done]))

        assert history_of(ws, "default") == history_of(twin, "default")
        assert history_of(ws, "default").weeks[1].judged == bool(stop_after)
        for week in (WEEK, NEXT):
            ours, theirs = (weekly_report(each, "default", week) for each in (ws, twin))
            assert ours == theirs


def test_extras_follow_the_sample_in_its_sheet_and_their_labels_reach_the_golden_set(ws):
    review_week(ws, WEEK, misses=10)
    store(ws, week_of_requests(NEXT, count=5))
    wanted = [f"{NEXT}-{n}" for n in (3, 1, 2)]
    sampled = sampled_requests(ws.db, "default")[0].seq
    seqs = [*seqs_of(ws, wanted), sampled]
    assert queue_for_review(ws, "default", seqs, NOW) == Queued("default", WEEK, 3, 1)
    assert queue_for_review(ws, "default", seqs, NOW) == Queued("default", WEEK, 0, 4)
    rows = sheet_rows(ws, remaining=True)
    assert ids_in(rows) == wanted
    assert not any("replaced" in warning for warning in send(ws, filled(rows, 0)).warnings)
    assert f"question 3 of {NEXT}" in {
        case.question for case in reviewed_cases(ws, "default").cases
    }
    assert sorted(ws.db.column("SELECT request_id FROM labels WHERE is_extra")) == sorted(wanted)


def test_a_sheet_that_is_out_still_imports_after_a_sample_has_taken_its_extras_over(ws):
    review_week(ws, WEEK, misses=10)
    store(ws, week_of_requests(NEXT, count=5))
    queue_for_review(ws, "default", seqs_of(ws, [f"{NEXT}-1"]), NOW)
    rows = sheet_rows(ws, remaining=True)
    draw_sample(ws, "default", NEXT, NOW)
    assert send(ws, filled(rows, 0), week=WEEK).changed == 1


def test_what_cannot_be_reviewed_is_left_out(ws):
    unknown = record(request_id="unknown", retrieved_doc_ids=[None, None])
    store(ws, [record(request_id="other", pipeline="b"), unknown])
    seqs = [*ws.db.column("SELECT seq FROM request_log"), 999]
    assert queue_for_review(ws, "default", seqs, NOW) == Queued("default", None, 0, 0)
    with pytest.raises(InputError, match="1,000"):
        queue_for_review(ws, "default", range(MOST_QUEUED + 1), NOW)


def test_a_queue_needs_no_sample_and_its_page_hides_the_tags(serve, ws):
    store(ws, week_of_requests(count=3, tags={"variant": "candidate"}))
    seqs = seqs_of(ws, [f"{WEEK}-{n}" for n in range(3)])
    assert queue_for_review(ws, "default", seqs, NOW).week == WEEK
    assert choose_queue(ws, None, None, NOW) == ("default", WEEK)
    assert history_of(ws, "default").weeks == []
    site, rows = serve(), sheet_rows(ws)
    page = site.open("/review").text
    assert "Extra request 1 of 3" in page
    assert "candidate" not in page + str(rows)
    assert re.search(r"0 of 3 extra requests.*\n.*Waiting", site.open("/review/queues").text)

    assert "Review 3 extra requests" in site.open("/").text

    undo_upload(ws, send(ws, filled(rows, 1)).upload, NOW)
    assert list_queues(ws)[0].is_waiting
    send(ws, filled(rows, 0))
    assert not list_queues(ws)[0].is_waiting
    assert "All reviewed" in site.open("/review", week=str(WEEK)).text


def test_forget_reaches_an_extra_request(ws):
    store(ws, week_of_requests(count=2))
    queue_for_review(ws, "default", seqs_of(ws, [f"{WEEK}-0", f"{WEEK}-1"]), NOW)
    forget(ws, {"request": [f"{WEEK}-0"]}, "admin", NOW, confirmed=True)
    assert ids_in(sheet_rows(ws)) == [f"{WEEK}-1"]
    assert list_queues(ws)[0].extras == 1
