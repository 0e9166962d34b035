"""Reviews where ids are absent, shared or renewed."""

import csv
import io
import json
from datetime import UTC, datetime

import pytest

from monitor.passages.passage import Passage
from monitor.review.export import export_queue
from monitor.review.importing import import_labels
from monitor.review.report import weekly_report
from monitor.review.sampling import draw_sample
from monitor.store.traffic import passages
from monitor.weeks import Week
from tests.passages.test_matching import FIRST, LABELLED, SECOND, THIRD
from tests.support.workspace import store

NOW = datetime(2026, 4, 1, tzinfo=UTC)
WEEK = Week.parse("2026-W10")


def sheet_of(ws, *records, week=WEEK):
    same = {"timestamp": week.start(UTC), "query": "Refunds?"}
    store(ws, [same | {"request_id": f"{week}-{n}"} | one for n, one in enumerate(records)])
    draw_sample(ws, "default", week, NOW)
    text = export_queue(ws, "default", week, "csv").data.decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def mark(ws, rows, *relevant, missing=""):
    marked = [
        row | {"relevant": str(row["passage"] in relevant or row["doc_id"] in relevant)}
        for row in rows
    ]
    marked[0]["missing_doc_ids"] = missing
    import_labels(ws, json.dumps(marked).encode(), "sheet.json", NOW)
    return {name: one.value for name, one in weekly_report(ws, "default", WEEK).metrics.items()}


@pytest.mark.parametrize("ids", [[None, None], ["handbook", "handbook"]])
def test_each_text_has_a_row_and_can_be_the_relevant_one(ws, ids):
    rows = sheet_of(ws, {"retrieved_doc_ids": ids, "retrieved_texts": [FIRST, SECOND]})
    assert sorted(row["passage"] for row in rows) == [SECOND, FIRST]
    assert mark(ws, rows, SECOND)["mrr"] == 0.5


def test_a_reranked_id_that_could_be_the_relevant_passage_is_no_miss(ws):
    shared = {"retrieved_doc_ids": ["handbook"] * 2, "reranked_doc_ids": ["handbook"]}
    rows = sheet_of(ws, shared | {"retrieved_texts": [FIRST, SECOND]})
    assert mark(ws, rows, SECOND)["recall@5"] == 1


def test_requests_whose_results_cannot_be_told_are_not_drawn(ws):
    hidden = [{"retrieved_doc_ids": ids} for ids in ([None], ["a", None]) for _ in range(600)]
    known = [{"retrieved_doc_ids": [*"abcde", None]}, {"retrieved_doc_ids": []}]
    rows = sheet_of(ws, *hidden, *known)
    assert {row["request_id"] for row in rows} == {"2026-W10-1200", "2026-W10-1201"}


def test_a_copy_earns_credit_once_at_its_first_rank(ws):
    texts = [FIRST, *"vwxyz", FIRST]
    rows = sheet_of(ws, {"retrieved_doc_ids": [*"abcdefg"], "retrieved_texts": texts})
    assert mark(ws, rows, "g")["mrr"] == mark(ws, rows, "a", "g")["recall@5"] == 1


@pytest.mark.parametrize(
    ("old_text", "marked", "recall"),
    [(FIRST, (), 1), (LABELLED, (FIRST,), 1), (LABELLED, (), 0), (THIRD, (FIRST,), 0.5)],
)
def test_a_passage_named_by_last_nights_id_is_not_missing(ws, old_text, marked, recall):
    passages.put(ws.db, [Passage("old", text=old_text)], NOW)
    rows = sheet_of(ws, {"retrieved_doc_ids": ["new"], "retrieved_texts": [FIRST]})
    assert mark(ws, rows, *marked, missing="old")["recall@5"] == recall


def test_the_search_lists_a_text_once_under_its_newest_id(ws):
    for day in (1, 3, 2):
        passages.put(ws.db, [Passage(f"night-{day}", text=FIRST)], NOW.replace(day=day))
    assert [one.id for one in passages.search(ws.db, "refunds", "default")] == ["night-3"]


def test_document_recall_stands_beside_recall(ws):
    passages.put(ws.db, [Passage("b", text=SECOND, source="terms.pdf")], NOW)
    logged = {"retrieved_texts": [FIRST], "retrieved_sources": ["terms.pdf"]}
    rows = sheet_of(ws, logged)
    figures = mark(ws, rows, missing="b")
    assert (rows[0]["source"], figures["recall@5"], figures["document_recall@5"]) == (
        "terms.pdf",
        0,
        1,
    )


@pytest.mark.parametrize(
    ("later", "earlier_labels"),
    [
        ({"x": LABELLED, "y": THIRD}, {"x": "yes", "y": "no"}),
        ({"a": LABELLED.replace("thirty", "30"), "b": THIRD}, {"a": "yes", "b": "no"}),
        ({"x": FIRST, "y": SECOND, "z": THIRD + THIRD}, {"x": "yes", "y": "yes", "z": ""}),
        ({"a": "403 Forbidden", "b": THIRD}, {"a": "", "b": "no"}),
    ],
)
def test_an_earlier_label_follows_its_passage(ws, later, earlier_labels):
    rows = sheet_of(ws, {"retrieved_doc_ids": ["a", "b"], "retrieved_texts": [LABELLED, THIRD]})
    mark(ws, rows, "a")
    logged = {"retrieved_doc_ids": list(later), "retrieved_texts": list(later.values())}
    rows = sheet_of(ws, logged, week=WEEK.shift(1))
    assert {row["doc_id"]: row["earlier_label"] for row in rows} == earlier_labels
