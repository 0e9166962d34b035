from datetime import timedelta

import numpy as np
import pytest

from monitor.drift import operations
from tests.drift.scenes import (
    LATER,
    alerts,
    backfill,
    changed,
    corpus,
    only_alert,
    rescored,
    timed_and_rated,
    traffic,
    when,
)

SCORE_KINDS = {
    "distances": lambda scores: [2 - 2 * score for score in scores],
    "bm25": lambda scores: [40 * score for score in scores],
    "rrf": lambda scores: [1 / (61 + rank) for rank in range(len(scores))],
    "scaled": lambda scores: [score / scores[0] for score in scores],
    "none": lambda scores: None,
}


def first(count):
    fields = ("retrieved_doc_ids", "retrieval_scores")
    return lambda record, _: (
        {name: record[name][:count] for name in fields} | {"reranked_doc_ids": []}
    )


def with_hub(record, _):
    return {"retrieved_doc_ids": ["boilerplate", *record["retrieved_doc_ids"][:-1]]}


def moved(by):
    return lambda record, _: {"retrieval_scores": [s + by for s in record["retrieval_scores"]]}


def flattened(record, _):
    scores = record["retrieval_scores"]
    return {"retrieval_scores": [scores[0] - 0.6 * (scores[0] - score) for score in scores]}


def shuffled(record, random):
    return {"retrieved_doc_ids": random.permutation(record["retrieved_doc_ids"]).tolist()}


def junk(record, random):
    return {"retrieved_doc_ids": [f"p{n % 12}x{n // 12}" for n in random.permutation(1_200)[:10]]}


@pytest.mark.parametrize(
    ("signal", "change", "share"),
    [
        ("empty_results", first(0), 0.1),
        ("short_results", first(3), 1),
        ("crowding", with_hub, 0.4),
        ("top_score", moved(-0.03), 1),
        ("top_score", moved(0.03), 1),
        ("low_scores", moved(-0.25), 0.12),
        ("score_spread", flattened, 1),
        ("ranking", shuffled, 1),
        ("ranking", junk, 0.3),
        ("reranking", lambda record, _: {"reranked_doc_ids": None}, 1),
        ("latency", lambda r, _: {"retrieval_latency_ms": 1.8 * r["retrieval_latency_ms"]}, 1),
        ("thumbs_down", lambda r, _: {"feedback": r["feedback"] and "down"}, 0.25),
    ],
)
def test_a_fault_makes_one_alert_led_by_the_signal_that_describes_it(
    ws, rated, signal, change, share
):
    broken = changed(changed(rated.records(1), timed_and_rated), change, share)

    (incident,) = backfill(ws, broken)

    assert (incident.signal, incident.severity) == (signal, "alert")
    assert when(broken[0]) <= incident.detected_at <= when(broken[600])
    assert when(broken[0]) - timedelta(days=0.2) <= incident.began_at <= incident.detected_at
    assert (incident.ended_at, incident.segment) == (None, None)
    assert len({finding.evidence.title for finding in incident.findings}) == len(incident.findings)
    assert {e.request_id for e in incident.examples} & {r["request_id"] for r in broken}


def test_lost_passages_are_named_and_the_incident_ends_when_they_return(ws, reworded):
    broken, mended = (list(reworded.records(*part)) for part in [(4, "lost10"), (2,)])

    incident = only_alert(backfill(ws, broken, mended))

    indexed = {doc for ranking in corpus().run("lost10").values() for doc in ranking.doc_ids}
    assert incident.signal == "silent_passages"
    assert len(incident.passages) == 10
    assert not indexed & set(incident.passages)
    assert incident.passages[0] in incident.summary
    assert when(broken[-30]) < incident.ended_at < when(mended[200])


@pytest.mark.parametrize("kind", SCORE_KINDS)
@pytest.mark.parametrize("fault", ["lost10", "few_dims"])
def test_faults_are_caught_whatever_the_scores_are(ws, kind, fault):
    stream = traffic(verbatim=0)
    healthy, broken = list(stream.records(5)), list(stream.records(0.5, fault))

    incident = only_alert(backfill(ws, rescored(healthy + broken, SCORE_KINDS[kind])))

    assert incident.detected_at >= when(broken[0])


def test_rising_distances_are_called_worse(ws):
    stream = traffic()
    records = [*stream.records(9), *changed(stream.records(0.5), moved(-0.04))]

    incident = only_alert(backfill(ws, rescored(records, SCORE_KINDS["distances"])))

    assert incident.title == "Top-1 scores have got worse"
    assert incident.findings[0].evidence.observed > incident.findings[0].evidence.usual


@pytest.mark.parametrize("fault", ["lost10", "few_dims", "near_dups"])
def test_faults_are_caught_when_the_questions_are_not_logged(ws, fault):
    stream = traffic()
    healthy, broken = list(stream.records(5)), list(stream.records(1, fault))
    hidden = changed(healthy + broken, lambda *_: {"query": "__REDACTED__"})

    assert only_alert(backfill(ws, hidden)).detected_at >= when(broken[0])


@pytest.mark.parametrize("sign", ["scores", "ids", "texts"])
def test_near_duplicates_show_by_any_one_sign(ws, sign):
    def copied(record, _):
        best, *rest = record["retrieved_doc_ids"]
        copy = f"{best} (2)" if sign == "ids" else f"other-{best}"
        texts = [best, best if sign == "texts" else copy, *rest[:-1]]
        return {"retrieved_doc_ids": [best, copy, *rest[:-1]], "retrieved_texts": texts}

    stream = traffic()
    records = list(stream.records(4))
    if sign == "scores":
        records += stream.records(0.3, "near_dups")
    else:
        records = rescored(records + changed(stream.records(0.3), copied, 0.5), lambda _: None)

    assert only_alert(backfill(ws, records)).signal == "near_duplicates"


def test_repeated_queries_show_a_worse_best_result_when_only_one_is_logged(ws):
    stream = traffic(verbatim=1, depth=1)

    incident = only_alert(backfill(ws, stream.records(5), stream.records(1, "lost20")))

    assert "repeated_queries" in {finding.signal for finding in incident.findings}


def test_one_list_for_every_question_is_a_fault(ws, reworded):
    records = list(reworded.records(0.2))
    same = {name: records[0][name] for name in ("retrieved_doc_ids", "retrieval_scores")}

    incident = only_alert(backfill(ws, changed(records, lambda *_: same)))

    assert incident.title == "Different queries get the same results"


def test_a_fault_in_one_tenant_names_it_among_tags_with_many_values(ws):
    def more_tags(record, random):
        extra = {"user": f"u{random.integers(3_000)}", "trace": record["request_id"], "env": "prod"}
        return {"tags": record["tags"] | extra}

    stream = traffic(tenants=10)
    records = [*stream.records(6), *stream.records(3, "lost20", only_tenant=3)]

    incident = only_alert(backfill(ws, changed(records, more_tags)))

    assert incident.segment == "tenant=tenant-3"
    assert "tenant-3" in incident.summary


def test_a_second_tenant_that_breaks_later_is_a_second_incident_that_is_not_accepted_unawares(ws):
    stream = traffic(tenants=40, per_day=4_000)
    records = [*stream.records(2), *stream.records(2, "lost20", only_tenant=1)]
    empty = changed(
        records[-4_000:], lambda r, _: first(0)(r, _) if r["tags"]["tenant"] == "tenant-2" else {}
    )

    incidents = backfill(ws, records[:-4_000], empty)

    assert [(one.signal, one.segment) for one in incidents] == [
        ("silent_passages", "tenant=tenant-1"),
        ("empty_results", "tenant=tenant-2"),
    ]
    one, other = (incident.id for incident in incidents)
    operations.accept(ws, one, by="on-call", now=LATER)
    assert [one.status(LATER) for one in operations.list_incidents(ws)] == ["accepted", "open"]
    operations.accept(ws, other, by="on-call", now=LATER)
    assert operations.list_incidents(ws, open_only=True) == []


def test_a_bad_rollout_is_named_by_its_new_tag_and_ends_when_it_is_withdrawn(ws):
    def versioned(record, _):
        return {"tags": {"index": "v2" if record["tags"]["tenant"] == "tenant-0" else "v1"}}

    stream = traffic(tenants=8)
    healthy = list(stream.records(5, tags={"index": "v1"}))
    rollout = changed(stream.records(2, "lost20", only_tenant=0), versioned)

    incident = only_alert(backfill(ws, healthy, rollout, stream.records(2, tags={"index": "v1"})))

    assert incident.segment == "index=v2"
    assert abs(incident.ended_at - when(rollout[-1])) < timedelta(hours=1)


def test_passages_lost_in_a_change_of_model_are_still_an_alert(ws):
    stream = traffic()
    healthy = stream.records(5, embedding_model="small")
    broken = rescored(stream.records(1, "lost20", embedding_model="large"), SCORE_KINDS["bm25"])

    incidents = backfill(ws, healthy, broken)

    assert sorted(one.signal for one in incidents) == ["model_change", "silent_passages"]
    assert "embedding_model=large" in only_alert(incidents).summary


def test_a_new_model_is_watched_against_its_own_scores(ws):
    stream = traffic()
    old = stream.records(4, embedding_model="small")
    new = list(stream.records(9, "few_dims", embedding_model="large"))
    broken = changed(stream.records(1, "few_dims", embedding_model="large"), moved(-0.05))

    incident = only_alert(backfill(ws, old, new, broken))

    assert incident.detected_at >= when(broken[0])


def test_a_long_fault_never_becomes_its_own_baseline(ws):
    stream = traffic(per_day=400)

    incident = only_alert(backfill(ws, stream.records(7), stream.records(30, "lost10")))

    assert incident.ended_at is None


def test_a_fault_that_creeps_in_over_a_week_is_caught(ws):
    stream = traffic(tenants=14)
    records = list(stream.records(7))
    lost = corpus().run("lost20")
    for step in range(14):
        records += changed(
            stream.records(0.5),
            lambda r, _: {"retrieved_doc_ids": lost[r["query_id"]].doc_ids[:10]},
            step / 14,
        )

    assert only_alert(backfill(ws, records)).signal == "silent_passages"


def test_scores_are_watched_where_no_question_or_passage_ever_recurs(ws):
    def unique(mean):
        return lambda record, random: {
            "query": random.bytes(12).hex(),
            "retrieved_doc_ids": [random.bytes(6).hex() for _ in range(5)],
            "retrieval_scores": sorted(random.normal(mean, 0.06, 5), reverse=True),
        }

    records = changed(traffic().records(10), unique(0.7))
    broken = changed(records[9_000:], moved(-0.025))

    assert only_alert(backfill(ws, records[:9_000], broken)).detected_at > when(broken[0])


@pytest.mark.parametrize("gone", ["scattered passages", "the interest in some subjects"])
def test_popular_passages_are_missed_where_no_question_recurs(ws, gone):
    def answered(subjects, indexed):
        weights = indexed / np.arange(1, 3_001)

        def answer(_, random):
            subject, drawn = (
                random.integers(subjects),
                random.choice(3_000, 10, p=weights / weights.sum()),
            )
            docs = [f"s{subject}x{doc}" for doc in dict.fromkeys(drawn)]
            return {
                "query": random.bytes(12).hex(),
                "retrieved_doc_ids": docs,
                "retrieval_scores": None,
            }

        return answer

    everything, most = np.ones(3_000), np.arange(3_000) % 5 != 3
    records = list(traffic().records(8))
    later = answered(4, most) if gone == "scattered passages" else answered(2, everything)

    found = alerts(
        backfill(
            ws,
            changed(records[:6_000], answered(4, everything)),
            changed(records[6_000:], later, seed=6),
        )
    )

    assert [one.signal for one in found] == ["silent_passages"] * (gone == "scattered passages")


def test_a_fault_that_is_mended_by_a_new_model_ends(ws):
    stream = traffic()
    old = [
        *stream.records(4, embedding_model="small"),
        *stream.records(1, "few_dims", embedding_model="small"),
    ]

    assert only_alert(backfill(ws, old, stream.records(1.5, embedding_model="large"))).ended_at


def test_a_tenants_lost_passages_are_caught_where_rewording_changes_the_results(ws):
    stream = traffic(tenants=5, verbatim=0, reorder=True, depth=5)

    incident = only_alert(
        backfill(ws, stream.records(8), stream.records(5, "lost10", only_tenant=4))
    )

    assert (incident.signal, incident.segment) == ("silent_passages", "tenant=tenant-4")


def test_the_figures_of_an_ended_incident_are_those_of_the_fault(ws, reworded):
    broken = changed(reworded.records(0.4), first(0), 0.3)

    incident = only_alert(backfill(ws, broken, reworded.records(2)))

    assert incident.ended_at
    assert incident.findings[0].evidence.observed == pytest.approx(0.3, abs=0.05)
