from datetime import timedelta

import pytest

from monitor.alerts.events import history
from monitor.errors import InputError
from monitor.review import marking
from monitor.review.cards import queue_entries, review_card
from monitor.review.history import weekly_history
from monitor.review.posting import post_due_verdicts
from tests.support.review import NOW, WEEK, queue, send, sheet_rows, week_of_requests

ME = "reviewer-a"


def seqs(ws, week=WEEK):
    return [entry.seq for entry in queue_entries(ws, "default", week)]


def test_marks_exclude_each_other_and_undo_steps_back_through_them(ws):
    queue(ws, week_of_requests(count=1))
    [seq] = seqs(ws)
    steps = [
        review_card(ws, seq, ME),
        marking.mark_none_relevant(ws, seq, ME, True, NOW),
        marking.mark_passage(ws, seq, ME, "d1", True, NOW),
        marking.mark_missing(ws, seq, ME, "elsewhere", True, NOW),
        marking.save_notes(ws, seq, ME, "hard", NOW),
    ]
    assert not steps[-1].label.none_relevant
    assert weekly_history(ws, "default")[0].recall.value == 0.5
    label = marking.mark_unanswerable(ws, seq, ME, True, NOW).label
    assert (label.relevant, label.missing, label.notes) == (set(), set(), "hard")

    assert [marking.undo(ws, ME, "default", WEEK, NOW) for _ in steps] == steps[::-1]
    assert marking.undo(ws, ME, "default", WEEK, NOW) is None
    assert weekly_history(ws, "default")[0].reviewed == 0


def test_a_reviewer_neither_sees_nor_undoes_the_marks_of_another(ws):
    queue(ws, week_of_requests(count=1))
    marking.mark_passage(ws, seqs(ws)[0], ME, "d1", True, NOW)
    assert not review_card(ws, seqs(ws)[0], "reviewer-b").label.reviewed
    assert marking.undo(ws, "reviewer-b", "default", WEEK, NOW) is None


def test_a_passage_that_is_not_on_the_card_cannot_be_marked(ws):
    queue(ws, week_of_requests(count=1))
    with pytest.raises(InputError, match="not one of"):
        marking.mark_passage(ws, seqs(ws)[0], ME, "other", True, NOW)


@pytest.mark.parametrize(("marked", "wait"), [(5, timedelta()), (4, timedelta(minutes=30))])
def test_the_verdict_is_posted_when_the_queue_is_done_or_the_reviewer_has_left(ws, marked, wait):
    queue(ws, week_of_requests(count=5))
    for seq in seqs(ws)[:marked]:
        post_due_verdicts(ws, NOW + timedelta(minutes=1))
        marking.mark_none_relevant(ws, seq, ME, True, NOW)
    post_due_verdicts(ws, NOW + wait - timedelta(seconds=1))
    assert history(ws) == []
    post_due_verdicts(ws, NOW + wait)
    assert len(history(ws)) == 1


def test_a_label_is_offered_again_for_the_same_question_and_unchanged_passages(ws):
    later = WEEK.shift(1)
    fields = {"count": 1, "retrieved_doc_ids": ["a", "b", "c"], "retrieval_scores": None}
    queue(ws, week_of_requests(WEEK, query="Reset it?", retrieved_texts=list("ABC"), **fields))
    send(ws, f'request_id,relevant_doc_ids\n{WEEK}-0,"a,b,gone"\n')
    records = week_of_requests(later, query="reset  it", retrieved_texts=list("AXC"), **fields)
    queue(ws, records, later)

    [seq] = seqs(ws, later)
    card = review_card(ws, seq, ME)
    assert {p.doc_id: p.earlier for p in card.passages} == {"a": True, "b": None, "c": False}
    assert not card.label.reviewed
    rows = sheet_rows(ws, later)
    assert {row["relevant"] for row in rows} == {""}
    assert "missing: gone" in rows[0]["earlier_label"]

    label = marking.accept_offered(ws, seq, ME, NOW).label
    assert (label.relevant, label.missing) == ({"a"}, {"gone"})
