"""What ragmon says that it can and cannot see."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from monitor.store.traffic import browsing
from monitor.visibility import jobs, visibilities
from tests.support.workspace import store, write_records

NOW = datetime.now(UTC)
ABSENT = ["no_scores", "no_texts", "no_sources"]


def traffic(ids=lambda n, day, docs: docs, texts=False, **fields):
    """Three days, of 400 requests each, over 300 passages."""
    chance, records = random.Random(0), []
    for n in range(1200):
        docs = [f"d{doc}" for doc in chance.sample(range(300), 3)]
        records.append(
            {"timestamp": NOW - timedelta(days=3 - n / 400), "query": f"question {n}"}
            | {"retrieved_doc_ids": ids(n, n // 400, docs), "retrieved_texts": docs * texts}
            | fields
        )
    return records


def nightly(n, day, docs):
    return [f"{day}-{doc}" for doc in docs]


def hidden(n, day, docs):
    return [None]


@pytest.mark.parametrize(
    ("records", "spots", "blind"),
    [
        (traffic(), ABSENT, False),
        (traffic(nightly), ["changing_ids", *ABSENT], True),
        (traffic(lambda n, day, docs: nightly(n, n, docs)), ["changing_ids", *ABSENT], True),
        (traffic(nightly, retrieval_scores=[3, 2, 1]), ["changing_ids", *ABSENT[1:]], False),
        (traffic(nightly, texts=True), ["no_scores", "no_sources"], False),
        (
            traffic(hidden, query=""),
            ["unknown_results", *ABSENT[:2], "no_questions", ABSENT[2]],
            True,
        ),
        (
            traffic(lambda n, day, docs: docs if n % 10 else [None]),
            ["unknown_results", *ABSENT],
            False,
        ),
        (traffic(texts=True, retrieval_scores=[3, 2, 1], retrieved_sources=[*"abc"]), [], False),
    ],
    ids=range(8),
)
def test_each_blind_spot_is_named(ws, records, spots, blind):
    store(ws, records)
    seen = visibilities(ws, browsing.activity(ws.db, NOW), NOW)["default"]
    assert ([spot.name for spot in seen.cannot_see], seen.blind) == (spots, blind)


def test_a_page_of_many_pipelines_takes_the_daemons_count(ws):
    store(ws, [traffic(hidden)[0] | {"pipeline": name} for name in "abc"])
    pipelines = browsing.activity(ws.db, NOW)
    assert list(visibilities(ws, pipelines, NOW, most_counted=1)) == ["a"]
    jobs(ws.settings)[0].run(ws, NOW)
    assert [one.blind for one in visibilities(ws, pipelines, NOW, 0).values()] == [True] * 3


def test_a_blind_pipeline_is_not_called_healthy_anywhere(ragmon, start_daemon, tmp_path):
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", traffic(nightly)))
    ragmon("drift")
    remedy = "Log retrieved_texts, or give chunks ids that survive re-indexing."
    assert remedy in ragmon("status").out
    assert remedy in ragmon("check").out
    assert ragmon("status", "--json").json["pipelines"][0]["visibility"]["blind"]
    overview = start_daemon().http.get("/").text
    assert (remedy in overview, "looks healthy" in overview) == (True, False)
