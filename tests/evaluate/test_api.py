import sqlite3
import threading

import numpy as np
import pytest
from langchain_core.documents import Document

from monitor.errors import InputError
from monitor.evaluate import Case, Endpoint, Gate, Passage, Retrieval, evaluate

GOLDEN = [Case(str(n), f"question {n}", {f"d{n}": 1}) for n in range(4)]


def search(question):
    return ["x", question.replace("question ", "d")]


def test_a_function_is_scored_and_gated_in_a_test(tmp_path):
    result = evaluate(GOLDEN, search)
    result.save(tmp_path / "baseline.json")
    gate = Gate(floors={"recall@5": 0.85}, baseline=tmp_path / "baseline.json")
    gate.require(result)
    assert (result["recall@5"], result["mrr"], result["precision@2"]) == (1, 0.5, 0.5)
    worse = evaluate(GOLDEN, lambda question: [] if "2" in question else search(question))
    assert not gate.check(worse)
    assert [(one.case.id, one.missed) for one in worse.failing] == [("2", ["d2"])]
    with pytest.raises(AssertionError, match=r"(?s)recall@5 fell 25.0%.*d2 \(was rank 2, now abs"):
        gate.require(worse)


@pytest.mark.parametrize(
    "reply",
    [
        (name for name in ("x", "7")),
        np.array([3, 7, -1]),
        [("x", np.float32(0.9)), ("7", 0.1)],
        {"7": 0.1, "x": 0.9},
        (["x", "7"], [0.9, 0.1]),
        ("So.", ["x", "7"]),
        [Document("text", id="x"), Document("text", metadata={"chunk_id": 7})],
        [(Document("text", id="x"), 0.9), (Document("text", id="7"), 0.1)],
        {"took": 3, "hits": {"total": 2, "hits": [{"_id": "x", "_score": 2}, {"_id": "7"}]}},
        {"ids": [["x", "7"]], "distances": [[0.1, 0.9]], "documents": [["a", "b"]]},
        {"answer": "So.", "sources": [{"id": "x"}, {"id": 7, "doc_id": "manual"}]},
        Retrieval([Passage(7)], reranked_doc_ids=["x", 7]),
    ],
)
def test_each_usual_shape_of_reply_is_understood(reply):
    result = evaluate([Case("1", "Why?", {"7": 1})], lambda question: reply)
    assert (result["mrr"], result.errors) == (0.5, {})


def test_a_query_that_fails_is_a_reported_miss():
    replies = {"question 1": None, "question 2": {"status": 500}, "question 3": ["d3"]}
    result = evaluate(GOLDEN, lambda question: replies[question])
    assert result["recall@5"] == 0.25
    assert result.errors == {
        "0": "KeyError: 'question 0'",
        "1": "expected a list of results, not NoneType",
        "2": "no list of results among the fields status. Call it doc_ids",
    }


def test_a_function_gets_the_arguments_that_it_names():
    seen = []

    async def scoped(question, top_k=3, tenant=None):
        seen.append((question, top_k, tenant))
        return ["a"]

    assert evaluate([Case("1", "Why?", {"a": 1}, tags={"tenant": "acme"})], scoped)["mrr"] == 1
    assert seen == [("Why?", 20, "acme")]


@pytest.mark.parametrize("timeout", [None, 60])
def test_asked_one_at_a_time_a_function_runs_on_the_callers_thread(timeout):
    index = sqlite3.connect(":memory:")
    result = evaluate(
        GOLDEN[:1], lambda _: index.execute("SELECT 'd0'").fetchone(), timeout=timeout
    )
    assert result["mrr"] == 1


def test_questions_are_asked_at_once_and_progress_is_told():
    all_in_flight = threading.Barrier(4, timeout=30)
    told = []

    def meet(question):
        all_in_flight.wait()
        return search(question)

    result = evaluate(GOLDEN, meet, concurrency=4, progress=lambda *counts: told.append(counts))
    assert result["recall@5"] == 1
    assert told == [(1, 4), (2, 4), (3, 4), (4, 4)]


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_retriever_that_hangs_is_timed_out_and_then_given_up_on(concurrency):
    released = threading.Event()
    golden = [Case(str(n), "Why?", {"a": 1}) for n in range(1000)]
    result = evaluate(golden, lambda _: released.wait(60), concurrency=concurrency, timeout=0.01)
    released.set()
    assert (result["recall@5"], len(result.errors)) == (0, 1000)
    assert result.errors["0"] == "no reply within 0.01 s"
    assert result.errors["999"] == "given up after 25 timeouts in a row"


def test_an_endpoint_is_posted_to_and_retried_when_busy(retriever):
    statuses = [429, 503]
    retriever.answer = lambda body: statuses.pop() if statuses else search(body["query"])
    result = evaluate(GOLDEN, Endpoint(retriever.url, headers={"X-Key": "k"}))
    assert (result["recall@5"], result.errors) == (1, {})
    body, headers = retriever.seen[-1]
    assert (body, headers["X-Key"]) == ({"query": "question 3", "k": 20}, "k")


def test_an_endpoints_request_can_be_shaped(retriever):
    golden = [Case("1", "a&b $k", {"a": 1}, tags={"tenant": "acme"})]
    evaluate(golden, Endpoint(retriever.url, body={"q": "$query", "by": ["$tenant"], "n": "$k"}))
    evaluate(golden, Endpoint(f"{retriever.url}?q=$query&n=$k"))
    assert [body for body, _ in retriever.seen] == [
        {"q": "a&b $k", "by": ["acme"], "n": 20},
        "/search?q=a%26b%20%24k&n=20",
    ]


def test_an_endpoints_failures_are_named_without_its_url(retriever):
    replies = {"0": 500, "1": b"<html>", "2": {"error": "index is loading"}, "3": 302}
    retriever.answer = lambda body: replies[body["query"][-1]]
    assert evaluate(GOLDEN, Endpoint(f"{retriever.url}?key=secret")).errors == {
        "0": "the endpoint answered HTTP 500",
        "1": "the endpoint's reply is not JSON",
        "2": "index is loading",
        "3": "the endpoint answered HTTP 302",
    }


def test_a_live_retriever_needs_questions():
    with pytest.raises(InputError, match="needs questions"):
        evaluate([Case("1", relevant={"a": 1})], search)


def test_a_baseline_in_which_every_query_failed_is_refused(tmp_path):
    golden = [Case("1", "Why?", ["a"])]
    evaluate(golden, {}).save(tmp_path / "baseline.json")
    with pytest.raises(InputError, match="anything would pass"):
        Gate(baseline=tmp_path / "baseline.json").check(evaluate(golden, {"1": ["x"]}))


def test_a_lone_id_is_one_passage():
    assert Case("1", "Why?", "abc").relevant == {"abc": 1}


@pytest.mark.parametrize(
    ("golden", "run"), [([], {}), ([{"question": "Why?"}], {}), ([Case("1", "Why?")], [["a"]])]
)
def test_arguments_of_the_wrong_shape_say_what_is_expected(golden, run):
    with pytest.raises(InputError, match=" is a "):
        evaluate(golden, run)
