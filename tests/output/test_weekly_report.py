from monitor.cli.report_view import say_report
from monitor.review.report import weekly_report
from monitor.web.pages.report_file import report_html
from tests.support.review import DOCS, WEEK, queue, send, week_of_requests


def test_recall_by_document_is_shown_and_explained_beside_a_reranker(ws, capsys):
    sources = ["Smith, J.pdf", "b.pdf"] * 4
    records = week_of_requests(count=50, retrieved_sources=sources, reranked_doc_ids=DOCS[::-1])
    queue(ws, records)
    send(ws, [{"request_id": each["request_id"], "relevant_doc_ids": "d1"} for each in records])

    say_report(weekly_report(ws, "default", WEEK))
    text, page = capsys.readouterr().out, report_html(ws, "default", WEEK)
    rows = [line.split() for line in text.splitlines()]
    assert ["recall@5", "0.000", "(0.00-0.07)"] in rows
    assert ["document_recall@5", "1.000", "(0.93-1.00)"] in rows
    assert ["recall@5", "1.000", "(0.93-1.00)", "0.000", "(0.00-0.07)", "-1.000"] in rows
    for shown in (text, page):
        assert "document_recall@5 counts any passage of the right source document" in shown
