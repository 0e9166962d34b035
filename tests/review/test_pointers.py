"""The weekly messages' counts of gaps and documents."""

from datetime import UTC, datetime, timedelta

import pytest

from monitor.alerts import events, slack_layout
from monitor.errors import StoreUnavailable
from monitor.review import pointers
from monitor.review.jobs import draw_due_weeks
from monitor.review.posting import post_due_verdicts, post_verdict
from tests.insights.test_documents import rated, requests
from tests.support.review import (
    NOW,
    WEEK,
    as_csv,
    filled,
    queue,
    send,
    sheet_rows,
    week_of_requests,
)
from tests.support.workspace import store

pytestmark = pytest.mark.usefixtures("with_counts")

MONDAY = WEEK.end(UTC) + timedelta(hours=9)
SUBJECTS = ["reset my password", "cancel my order", "update my address", "ship a zeppelin"]


def a_week(ws):
    """Sampled and reviewed. Returns the two messages, as Slack is sent them."""

    def logged(n):
        subject = SUBJECTS[n // 10 % 4]
        nothing = {"retrieved_doc_ids": [], "retrieved_sources": None, "feedback": None}
        return rated(n) | {"query": f"how to {subject} {n}"} | (nothing if "zep" in subject else {})

    store(ws, requests(400, logged))
    draw_due_weeks(ws, MONDAY)
    send(ws, [row | {"relevant": int(row["doc_id"].endswith("-a"))} for row in sheet_rows(ws)])
    said = events.history(ws, None, 10)
    assert len(said) == 2
    return [str(slack_layout.layout(event, "http://ragmon", NOW)) for event in said]


def test_both_messages_count_and_link_without_anyones_words(ws, monkeypatch):
    for message in a_week(ws):
        assert "1 confirmed gap" in message
        assert "Documents: 1 often thumbed down." in message
        for page in ("gaps", "documents"):
            assert f"<http://ragmon/{page}?pipeline=default&amp;week={WEEK}|" in message
        assert not any(word in message for word in ("zeppelin", "password", "kb/"))
    # What has been said is not counted again.
    counted = []
    monkeypatch.setattr(pointers, "COUNTS", {"gaps": lambda *week: counted.append(week)})
    draw_due_weeks(ws, MONDAY)
    post_verdict(ws, "default", NOW)
    assert counted == []


def test_they_are_sent_when_a_count_fails(ws, monkeypatch, caplog):
    def fail(*_, **__):
        raise MemoryError("with a user's zeppelin")

    monkeypatch.setattr(pointers, "weekly_gaps", fail)
    for message in a_week(ws):
        assert "The gaps could not be counted." in message
        assert "Documents: 1 often thumbed down." in message
        assert "/gaps?" in message
        assert "zeppelin" not in message
    assert "MemoryError" in caplog.text


def test_an_upload_does_not_wait_for_them(ws, serve, monkeypatch):
    monkeypatch.setattr(pointers, "COUNTS", {"gaps": lambda *week: "Counted."})
    queue(ws)
    at = {"pipeline": "default", "week": str(WEEK), "name": "sheet.csv", "replace_through": 0}
    sheet = as_csv(filled(sheet_rows(ws), misses=5))
    assert serve().http.post("/review/workbook", params=at, content=sheet).status_code == 200
    assert not events.history(ws, None, 10)
    post_due_verdicts(ws, datetime.now(UTC))
    [said] = events.history(ws, None, 10)
    assert "Counted." in str(slack_layout.layout(said, "http://ragmon", NOW))


def test_a_stop_does_not_wait_for_every_pipelines_counts(ws, monkeypatch):
    monkeypatch.setattr(pointers, "COUNTS", {"gaps": lambda *week: ws.stopping.set() or ""})
    store(ws, [one for name in "ab" for one in week_of_requests(count=2, pipeline=name)])
    with pytest.raises(StoreUnavailable, match="stopping"):
        draw_due_weeks(ws, MONDAY)
    assert len(events.history(ws, None, 10)) == 1
    ws.stopping.clear()
    draw_due_weeks(ws, MONDAY)
    assert len(events.history(ws, None, 10)) == 2
