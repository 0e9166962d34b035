from datetime import UTC, datetime, timedelta

from monitor.passages.passage import Passage
from monitor.store.traffic import passages
from tests.support.workspace import record, store

START = datetime(2026, 12, 7, tzinfo=UTC)
DAY = timedelta(days=1)


def test_a_passage_shows_its_newest_text_whatever_the_order_of_arrival(ws):
    def log(text, day):
        at = START + day * DAY
        store(ws, [record(retrieved_doc_ids=["a"], retrieved_texts=[text], timestamp=at)])
        return passages.current(ws.db, ["a", "unknown"], "default")["a"].text

    assert [log("second", 5), log("first", 1), log("third", 9), log("", 12)] == [
        "second",
        "second",
        "third",
        "third",
    ]


def test_passage_search_puts_an_exact_id_and_then_the_fullest_match_first(ws):
    texts = {"refund": "Money back", "b": "Refund of an annual plan", "c": "Annual leave, 100%"}
    passages.put(ws.db, [Passage(doc, text=text) for doc, text in texts.items()], START)
    assert [p.id for p in passages.search(ws.db, "refund", "a")] == ["refund", "b"]
    assert [p.id for p in passages.search(ws.db, "ANNUAL plan", "a")] == ["b", "c"]
    assert [p.id for p in passages.search(ws.db, "%", "a")] == ["c"]


def test_passage_search_prefers_a_match_in_the_title(ws):
    found = [
        Passage("b", text="Give the money back", title="Refunds"),
        Passage("a", text="No refunds"),
    ]
    passages.put(ws.db, found, START)
    assert [p.id for p in passages.search(ws.db, "refund", "a")] == ["b", "a"]


def test_pipelines_that_use_the_same_ids_keep_their_own_texts(ws):
    logged = [("hr", "Annual leave"), ("shop", "Annual plan"), ("wiki", None)]
    store(
        ws,
        [
            record(
                pipeline=p,
                retrieved_doc_ids=[0],
                retrieval_scores=None,
                retrieved_texts=text and [text],
            )
            for p, text in logged
        ],
    )
    passages.put(ws.db, [Passage("0", text="Annual plan", title="Plans")], START + 999 * DAY)

    def shown(pipeline):
        found = passages.search(ws.db, "annual", pipeline)
        assert found == list(passages.current(ws.db, ["0"], pipeline).values())
        assert passages.every(ws.db, pipeline) == found
        return found[0].text, found[0].title

    assert shown("hr") == ("Annual leave", None)
    assert shown("shop") == shown("wiki") == ("Annual plan", "Plans")
