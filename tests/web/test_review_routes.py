import re

from monitor.review import marking
from monitor.review.cards import queue_entries
from monitor.store.state.review_queue import sampled_requests
from monitor.web.access.roles import Role
from monitor.web.access.tokens import create_token
from tests.support.review import (
    NOW,
    WEEK,
    as_csv,
    filled,
    queue,
    review_week,
    sheet_rows,
    week_of_requests,
)

QUEUE = {"pipeline": "default", "week": str(WEEK)}


def shown(reply):
    found = re.search(r'data-request="(\w+)"', reply.text)[1]
    return int(found) if found.isdigit() else found


def queued(ws, count=3):
    queue(ws, week_of_requests(count=count))
    return [request.seq for request in sampled_requests(ws.db, "default")]


def test_a_reviewer_is_shown_no_score(serve, ws):
    scores = [0.87654] * 8
    queue(ws, week_of_requests(count=1, retrieval_scores=scores))
    text = serve().open("/review").text
    assert "d8" in text
    assert "0.87" not in text and "0.88" not in text


def test_who_has_a_request_open_is_known_to_another_daemon(serve, ws):
    seqs, one, other = queued(ws, count=1), serve(), serve()
    assert shown(one.open("/review")) == seqs[0]
    page = other.open("/review")
    assert shown(page) == "summary"
    assert "Other reviewers have 1 of these open" in page.text


def test_a_new_name_keeps_the_request_and_leaves_an_older_tab_its_own(serve, ws):
    seqs, site = queued(ws), serve()
    site.open("/review")
    site.http.post("/review/name", params=QUEUE, data={"name": "reviewer-ü"})
    page = site.open("/review")
    assert shown(page) == seqs[0]
    assert 'value="reviewer-ü"' in page.text
    change = {"kind": "none", "seq": seqs[0]}
    site.http.post("/review/change", params=QUEUE | {"as": "earlier"}, json=change)
    assert queue_entries(ws, "default", WEEK)[0].reviewers == ("earlier",)


def test_next_passes_over_reviewed_requests_unless_a_second_opinion_is_given(serve, ws):
    seqs, site = queued(ws), serve()
    marking.mark_none_relevant(ws, seqs[1], "reviewer-a", True, NOW)

    def moved(seq, move, **more):
        return shown(site.open("/review/card", **QUEUE, request=seq, move=move, **more))

    assert moved(seqs[0], "next") == moved(seqs[0], "forward") == seqs[2]
    assert moved(seqs[0], "next", again=1) == moved(seqs[2], "back", again=1) == seqs[1]
    assert moved(seqs[0], "back") == moved(seqs[2], "back") == seqs[0]
    assert moved(seqs[2], "next") == "summary"
    assert moved("summary", "back") == seqs[2]
    assert "2 requests still without a mark" in site.open("/review", request="summary").text


def test_the_top_up_is_offered_and_not_forced(serve, ws):
    review_week(ws, WEEK.shift(-1), misses=10)
    assert review_week(ws, WEEK, misses=14).verdict == "possible_drop"
    page = serve().open("/review")
    assert shown(page) == "summary"
    assert "Review the top-up" in page.text


def test_several_waiting_queues_are_listed(serve, ws):
    for pipeline in ("a", "b"):
        queue(ws, week_of_requests(count=2, pipeline=pipeline), pipeline=pipeline)
    site = serve()
    assert len(re.findall("Overdue|Waiting", site.open("/review").text)) == 2
    assert isinstance(shown(site.open("/review", pipeline="b")), int)
    assert site.open("/review", pipeline="b", week="2020-W01").status_code == 404


def test_a_change_sent_twice_is_one_change(serve, ws):
    seqs, site = queued(ws), serve()
    change = {"kind": "passage", "seq": seqs[0], "value": "d1"}
    for _ in range(2):
        assert shown(site.http.post("/review/change", params=QUEUE, json=change)) == seqs[0]
    undone = [site.http.post("/review/undo", params=QUEUE).status_code for _ in range(2)]
    assert undone == [200, 204]


def test_a_first_try_that_arrives_late_does_not_overwrite_what_followed(serve, ws):
    seqs, site = queued(ws), serve()
    on = {"id": "1", "kind": "none", "seq": seqs[0]}
    for change in (on, on | {"id": "2", "on": False}, on):
        assert site.http.post("/review/change", params=QUEUE, json=change).is_success
    assert not queue_entries(ws, "default", WEEK)[0].reviewed


def test_a_bad_change_is_refused_with_its_cause(serve, ws):
    seqs, site = queued(ws), serve()
    for change, cause in [
        ({"kind": "passage", "seq": seqs[0], "value": "other"}, "not one of this request's"),
        ({"kind": "none", "seq": 999}, "not in a review queue"),
        ({"kind": "none", "seq": 10**30}, "seq"),
        ([], "object"),
    ]:
        reply = site.http.post("/review/change", params=QUEUE, json=change)
        assert reply.status_code == 400
        assert cause in reply.json()["error"]


def test_a_reviewers_upload_is_stored_under_the_tokens_name(serve, ws):
    queued(ws)
    site = serve(http={"require_tokens": True})
    site.http.post("/sign-in", data={"token": create_token(ws, "a", Role.REVIEWER, NOW).token})
    assert site.open("/", pipeline="default").headers["location"] == "/review?pipeline=default"
    assert "reaches only the review pages" in site.open("/requests").text
    assert site.open("/review/workbook", **QUEUE).content.startswith(b"PK")
    sheet = as_csv([row | {"reviewer": "b"} for row in filled(sheet_rows(ws), 1)])
    site.http.post("/review/workbook", params=QUEUE | {"name": "s.csv"}, content=sheet)
    assert {entry.reviewers for entry in queue_entries(ws, "default", WEEK)} == {("a",)}
