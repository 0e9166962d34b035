"""Golden sets and known answers from stored traffic, across changes of the index."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from monitor.drift.operations import list_incidents
from monitor.evaluate import Case
from monitor.evaluate.golden.merging import merge
from monitor.passages.passage import Passage
from monitor.replay.known_answers import known_answer_figures, watch_known_answers
from monitor.replay.reviewed import reviewed_cases, with_stored_texts
from monitor.replay.staleness import stale_in_corpus, stale_in_store
from tests.passages.test_matching import FIRST, LABELLED, SECOND, THIRD, document
from tests.support.spans import reranker, retriever, send, span
from tests.support.workspace import store

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
TEXTS = [document(n, "abcdefgh ")[:400] for n in range(12)]


def ask(ws, day, index, text=lambda text: text):
    """Each question finds its own passage second."""
    records = [
        {
            "request_id": f"{day}-{n}",
            "timestamp": MONDAY + timedelta(days=day, seconds=n),
            "query": f"question {n}",
            "retrieved_doc_ids": [f"{index}-x", f"{index}-{n}"],
            "retrieved_texts": text and [THIRD, text(own)],
        }
        for n, own in enumerate(TEXTS)
    ]
    store(ws, records)
    watch_known_answers(ws)
    return [one.recall for one in known_answer_figures(ws, MONDAY + timedelta(days=day + 0.5))]


def review(ws, label, day, index):
    label(ws, f"2026-W{10 + day // 7}", {f"{day}-{n}": f"{index}-{n}" for n in range(12)})


def test_known_answers_follow_texts_through_new_ids_and_cuts(ws, label):
    ask(ws, 0, "a")
    review(ws, label, 0, "a")
    assert ask(ws, 7, "b") == ask(ws, 8, "c", lambda text: text[200:]) == [1]
    assert list_incidents(ws) == []
    assert ask(ws, 9, "a", lambda text: "403 Forbidden") == [0]
    assert [one.signal for one in list_incidents(ws)] == ["known_answers"]


def test_new_ids_with_no_text_to_follow_are_no_misses(ws, label):
    ask(ws, 0, "a", None)
    review(ws, label, 0, "a")
    assert (ask(ws, 7, "a", None), ask(ws, 8, "b", None), list_incidents(ws)) == ([1], [], [])


def test_a_hidden_result_is_no_miss(ws, label):
    ask(ws, 0, "a")
    review(ws, label, 0, "a")
    later = MONDAY + timedelta(days=7)
    store(ws, [{"timestamp": later, "query": "question 0", "retrieved_doc_ids": ["a-x", None]}])
    watch_known_answers(ws)
    assert known_answer_figures(ws, later) == []


def test_a_request_is_scored_only_once_its_reranker_has_reported(ws, label):
    ask(ws, -2, "a", None)
    label(ws, "2026-W09", {"-2-0": "a-0"})
    now = datetime.now(UTC)
    send(ws, [span(2, 1, (0, 5), retriever("question 0", ["a-x", *"wxyz", "a-0"]))], now=now)
    watch_known_answers(ws)
    send(ws, [span(3, 1, (5, 9), reranker(["a-0"], "question 0")), span(1)], now=now)
    watch_known_answers(ws)
    [figure] = known_answer_figures(ws, MONDAY + timedelta(days=1))
    assert (figure.recall, figure.requests) == (1, 1)


@pytest.mark.parametrize("text", [lambda text: text, lambda text: text[:200]])
def test_a_question_reviewed_again_after_a_re_index_keeps_one_label(ws, label, text):
    ask(ws, 0, "a")
    review(ws, label, 0, "a")
    exported = reviewed_cases(ws, "default").cases
    assert sorted(one for case in exported for one in case.relevant_texts.values()) == sorted(TEXTS)
    ask(ws, 7, "b", text)
    review(ws, label, 7, "b")
    again = reviewed_cases(ws, "default").cases
    assert {len(case.relevant) for case in again} == {1}
    assert merge(exported, again, prefer_incoming=False).cases == exported
    assert stale_in_store(ws, "default", exported, MONDAY + timedelta(days=8)) == []


def test_ids_that_an_expert_typed_gain_their_texts(ws):
    ask(ws, 0, "a")
    [case] = with_stored_texts(ws, "default", [Case("1", "Why?", {"a-3": 2, "typo": 1})])
    assert (case.relevant, case.relevant_texts) == ({"a-3": 2, "typo": 1}, {"a-3": TEXTS[3]})


def test_an_overruled_passage_stays_overruled_under_a_new_id():
    overruled = Case("1", "Why?", {"old": 0}, relevant_texts=[FIRST])
    merged = merge([overruled], [Case("1", "Why?", ["new"], relevant_texts=[FIRST])], False)
    assert (merged.cases, merged.conflicts) == ([overruled], ["1"])


@pytest.mark.parametrize(
    ("corpus", "problems"),
    [
        ({"x": LABELLED}, []),
        ({"a": LABELLED.replace("thirty", "30")}, []),
        ({"a": THIRD, "x": SECOND}, []),
        ({"a": "403 Forbidden"}, ["changed"]),
        ({"x": THIRD}, ["gone"]),
    ],
)
def test_check_looks_for_the_passage_and_not_its_id(corpus, problems):
    passages = [Passage(doc, text=text) for doc, text in corpus.items()]
    stale = stale_in_corpus([Case("1", "Why?", ["a"], relevant_texts=[LABELLED])], passages)
    assert [one.problem for one in stale] == problems


def test_what_the_released_version_stored_and_exported_goes_on_working(released, ragmon, tmp_path):
    def request(name, week, ids, texts):
        asked = {"request_id": name, "timestamp": MONDAY + timedelta(weeks=week), "query": name}
        return json.dumps(asked | {"retrieved_doc_ids": ids, "retrieved_texts": texts}, default=str)

    logs, labels, golden = (
        tmp_path / name for name in ("logs.jsonl", "labels.csv", "golden.jsonl")
    )
    lines = [
        request("plain", 0, ["a", "b"], [LABELLED, THIRD]),
        request("hidden", 0, [None], None),
        request("null", 1, [None, None], [FIRST, SECOND]),
        request("shared", 2, ["terms", "terms"], [FIRST, SECOND]),
    ]
    logs.write_text("\n".join(lines))
    labels.write_text("request_id,relevant_doc_ids\nplain,a\n")
    released("ingest", logs)
    for week in ("2026-W10", "2026-W11"):
        released("sample", "--week", week)
    released("review", "import", labels)
    released("golden", "export", "-o", golden)

    def recall(*texts):
        results = [{"id": f"new-{n}", "text": text} for n, text in enumerate(texts)]
        (tmp_path / "run.json").write_text(json.dumps([{"query": "plain", "results": results}]))
        found = ragmon("eval", "--golden", golden, "--run", tmp_path / "run.json", "--json").json
        return found["metrics"]["recall@5"]

    assert recall(LABELLED) == 1
    assert ragmon("golden", "export", "-o", golden, "--json").json["updated"] == 1
    assert recall(FIRST) == 1
    report = ragmon("report", "--week", "2026-W10", "--json").json
    assert (report["sampled"], report["reviewed"], report["recall"]["value"]) == (1, 1, 1)
    for week in ("2026-W11", "2026-W12"):
        ragmon("sample", "--week", week)
        ragmon("review", "export", "--week", week, "-o", tmp_path / f"{week}.jsonl")
        rows = map(json.loads, (tmp_path / f"{week}.jsonl").read_text().splitlines())
        assert {row["passage"] for row in rows} == {FIRST, SECOND}
