"""A review that is under way, or done, when some of its requests are erased."""

import pytest

from monitor.erasure.forgetting import finish
from monitor.errors import InputError
from monitor.judge import backlog
from monitor.review import marking
from monitor.review.history import weekly_history
from monitor.review.labelling import count_again
from monitor.review.queues import list_queues
from tests.support.leftovers import files_holding, tables_holding
from tests.support.review import NOW, WEEK, filled, queue, send, sheet_rows, week_of_requests
from tests.support.workspace import configured


def test_a_sheet_that_was_out_is_imported_without_the_erased_rows(ws, erase):
    queue(ws, week_of_requests(count=4))
    rows = [row | {"notes": row["query"]} for row in filled(sheet_rows(ws), misses=0)]
    first = rows[0]
    seq = ws.db.value("SELECT seq FROM requests WHERE request_id = ?", [first["request_id"]])
    erase(ws, request=first["request_id"])
    assert list_queues(ws)[0].remaining == len({row["query"] for row in sheet_rows(ws)}) == 3

    imported = send(ws, rows)

    assert "erased since the export: 1 " in imported.warnings[0]
    assert (imported.requests, imported.weeks[0].verdict) == (3, "learning")
    assert tables_holding(ws, first["query"]) == set()
    with pytest.raises(InputError, match="has been erased"):
        marking.save_notes(ws, seq, "ann", "from a page that was still open", NOW)


def test_recall_stays_where_a_label_rested_on_a_text(ws, erase):
    copies = ["The same words.", "The same words.", *(f"Text {n}" for n in range(6))]
    reranked = ["d1", "d3", "d4", "d5", "d6", "d2"]
    queue(ws, week_of_requests(count=3, retrieved_texts=copies, reranked_doc_ids=reranked))
    marked = ("d1", "d2", "d8")
    send(ws, [row | {"relevant": str(int(row["doc_id"] in marked))} for row in sheet_rows(ws)])
    history = weekly_history(ws, "default")
    assert history[0].recall.value == 0.5

    erase(ws, pipeline="default")
    count_again(ws, "default", WEEK, "file", NOW)

    assert weekly_history(ws, "default") == history


def test_a_review_that_was_only_begun_gets_no_verdict_from_an_erasure(ws, erase):
    queue(ws, week_of_requests(count=10))
    send(ws, filled(sheet_rows(ws)[:8], misses=1))
    erase(ws, pipeline="default")
    assert weekly_history(ws, "default")[0].verdict == "incomplete"


@pytest.mark.embedded_only
def test_a_grade_that_was_under_way_is_not_kept(ws, erase, judge):
    ws = configured(ws, judge=judge.settings())
    texts = [f"Text {n}" for n in range(8)]
    queue(ws, week_of_requests(count=1, answer="qx-answer.", retrieved_texts=texts))
    work = backlog.of_week(ws, "default", WEEK, NOW)
    erase(ws, pipeline="default")
    work.run(ws.settings)
    backlog.save(ws, work, NOW)
    assert files_holding("qx-answer", ws)
    finish(ws, NOW)
    assert not files_holding("qx-answer", ws)
    assert not backlog.next_due(ws, WEEK.end(NOW.tzinfo), 10).answers
