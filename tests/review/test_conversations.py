"""A rewritten follow-up reaches its reviewer with what the user typed, and what came before."""

from datetime import UTC, timedelta

import pytest

from monitor.review.cards import queue_entries, review_card
from tests.support.review import WEEK, filled, queue, send, sheet_rows
from tests.support.workspace import configured, record, store


def asked(minute, query, **fields):
    at = WEEK.start(UTC) + timedelta(days=1, minutes=minute)
    return record(request_id=f"r{minute}", timestamp=at.isoformat(), query=query, **fields)


CHAT = [
    asked(-200, "long ago", session_id="s1"),
    asked(0, "what does a card cost", session_id="s1"),
    asked(1, "someone else's", session_id="s2"),
    asked(2, "another pipeline's", session_id="s1", pipeline="other"),
    asked(3, "cost of delivery of a card", session_id="s1", original_query="and delivery?"),
    asked(4, "metal card fee", session_id="s1", original_query="=and in metal?"),
    asked(5, "metal card price", session_id="s1", original_query="=and in metal?"),
    asked(6, "later", session_id="s1", original_query=" later "),
    asked(7, "no text", original_query={"match": "x"}),
]


def test_the_card_shows_the_earlier_questions_as_they_were_typed(ws):
    queue(ws, CHAT)
    cards = {e.query: review_card(ws, e.seq, "a") for e in queue_entries(ws, "default", WEEK)}
    assert cards["metal card price"].turn.original_query == "=and in metal?"
    assert cards["metal card price"].earlier_questions == ["what does a card cost", "and delivery?"]
    assert cards["later"].turn.original_query is None
    assert cards["someone else's"].earlier_questions == []
    assert cards["no text"].turn is None


def test_the_sheet_has_both_and_still_imports(ws):
    queue(ws, CHAT)
    rows = sheet_rows(ws)
    assert {
        r["query"]: (r["original_query"], r["session_id"]) for r in rows if r["session_id"]
    } == {
        "cost of delivery of a card": ("and delivery?", "s1"),
        "metal card fee": ("'=and in metal?", "s1"),
        "metal card price": ("'=and in metal?", "s1"),
    }
    send(ws, filled(rows, misses=0))
    assert all(entry.reviewed for entry in queue_entries(ws, "default", WEEK))


def test_a_sheet_without_rewrites_has_neither_column(ws):
    queue(ws, CHAT[:3])
    assert not {"original_query", "session_id"} & sheet_rows(ws)[0].keys()


@pytest.mark.parametrize(
    ("privacy", "extra"),
    [
        ({}, '{"original_query":"a@example.com?","original_original_query":"raw"}'),
        ({"redact": ["email"]}, '{"original_query":"[email]?","original_original_query":"raw"}'),
        ({"drop": ["query"]}, None),
    ],
)
def test_privacy_treats_it_as_the_question_and_a_mapping_does_not_overwrite_it(ws, privacy, extra):
    ws = configured(ws, mapping={"query": "search"}, privacy=privacy)
    store(ws, [record(query="raw", search="rewritten", original_query="a@example.com?")])
    assert ws.db.value("SELECT extra FROM request_log") == extra


def test_dropping_the_question_drops_its_mapped_original_from_rejects(ws):
    ws = configured(ws, mapping={"original_query": "typed"}, privacy={"drop": ["query"]})
    store(ws, [{"query": "secret", "typed": "secret"}])
    assert ws.db.value("SELECT payload FROM rejects") == b'{"query":""}'
