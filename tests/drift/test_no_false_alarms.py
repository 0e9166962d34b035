import math

import numpy as np
import pytest

from tests.drift.scenes import assert_no_alert, backfill, broken, changed, rescored, traffic, when


@pytest.mark.parametrize(
    "options",
    [
        {"per_day": 200},
        {"rhythm": True, "tenants": 5},
        {"reorder": True, "verbatim": 0},
        {"depth": 3},
    ],
    ids=str,
)
def test_healthy_weeks_raise_nothing(ws, options):
    assert backfill(ws, traffic(**options).records(17)) == []


def test_a_growing_corpus_is_a_notice_that_ends_by_itself(ws):
    stream = traffic()

    incidents = backfill(ws, stream.records(9, "lost20"), stream.records(9))

    assert [(one.signal, one.severity) for one in incidents] == [("new_passages", "notice")]
    assert incidents[0].ended_at


@pytest.mark.parametrize(
    "shift", ["one topic surges", "topics are swapped", "one question is viral"]
)
def test_a_shift_in_what_people_ask_is_no_alert(ws, shift):
    stream = traffic(verbatim=0)
    usual, old_topics = stream.popularity, stream.topic < 6
    stream.popularity = usual * old_topics
    before = list(stream.records(9))
    stream.popularity = {
        "one topic surges": usual * old_topics * np.where(stream.topic == 1, 20, 1),
        "topics are swapped": usual * ~old_topics,
        "one question is viral": np.append(usual[:-1] * old_topics[:-1], usual.sum()),
    }[shift]

    assert_no_alert(backfill(ws, before, stream.records(4)))


def test_new_questions_from_one_template_are_no_alert(ws):
    stream = traffic(verbatim=0)
    usual = stream.popularity
    stream.popularity = usual * (stream.topic < 8)
    records = list(stream.records(6))
    stream.popularity = usual
    records += stream.records(3)
    template = "Where can I find the installation manual for product number {query_id}?"

    assert_no_alert(backfill(ws, changed(records, lambda r, _: {"query": template.format(**r)})))


def test_a_change_of_model_is_one_notice(ws):
    stream = traffic()
    old = stream.records(8, embedding_model="small")
    new = rescored(
        stream.records(8, "few_dims", embedding_model="large"), lambda s: [-x for x in s]
    )

    (notice,) = backfill(ws, old, new)

    assert (notice.signal, notice.severity) == ("model_change", "notice")
    assert "large" in notice.summary
    assert notice.began_at == when(new[0])
    assert notice.ended_at


def test_passages_given_new_ids_are_no_alert(ws):
    stream = traffic()
    healthy = list(stream.records(5))
    renamed = changed(
        stream.records(4),
        lambda r, _: {"retrieved_doc_ids": [f"v2-{doc}" for doc in r["retrieved_doc_ids"]]},
    )

    assert_no_alert(backfill(ws, healthy, renamed))


def test_a_probe_that_finds_nothing_is_no_alert(ws):
    stream = traffic()
    probe = {"query": "ping", "retrieved_doc_ids": [], "retrieval_scores": []}
    healthy = list(stream.records(5))

    assert_no_alert(backfill(ws, healthy, changed(stream.records(2), lambda *_: probe, 0.3)))


def test_a_new_tenant_may_be_slower_than_the_others(ws):
    def timed(record, random):
        slow = record["tags"].get("tenant") == "tenant-0"
        return {"total_latency_ms": random.lognormal(6, 0.3) * (3 if slow else 1)}

    stream = traffic(tenants=25)
    records = [*stream.records(8, tags={"tenant": "first"}), *stream.records(5)]

    assert_no_alert(backfill(ws, changed(records, timed)))


def by_the_clock(record, random):
    """Slow afternoons, a nightly batch job, and lower scores at night and at weekends."""
    time = when(record)
    busy = math.cos((time.hour - 14) / 12 * math.pi)
    lower = 0.03 * (time.weekday() >= 5) + 0.015 * (1 - busy)
    return {
        "retrieval_latency_ms": random.lognormal(4 + 0.4 * busy + 1.2 * (time.hour == 2), 0.25),
        "retrieval_scores": [score - lower for score in record["retrieval_scores"]],
    }


def test_a_daily_and_weekly_rhythm_is_learnt_without_an_alert(ws):
    assert_no_alert(backfill(ws, changed(traffic(per_day=1_500).records(22), by_the_clock)))


def test_latency_that_is_usual_by_day_is_an_alert_by_night(ws):
    stream = traffic(per_day=1_500)
    healthy = changed(stream.records(9 + 3 / 24), by_the_clock)
    night = changed(
        stream.records(2 / 24),
        lambda _, random: {"retrieval_latency_ms": random.lognormal(4.6, 0.25)},
    )

    assert [one.signal for one in backfill(ws, healthy, night)] == ["latency"]


def test_a_stage_that_nobody_waits_for_is_not_slow_until_somebody_does(ws):
    stream = traffic()

    def taking(ms, days):
        return changed(
            stream.records(days), lambda _, r: {"total_latency_ms": ms * r.lognormal(0, 0.1)}
        )

    assert backfill(ws, taking(0.4, 2), taking(4, 0.2)) == []
    assert [one.signal for one in backfill(ws, taking(40, 0.1))] == ["latency"]


def test_missing_and_extreme_values_are_taken_in_stride(ws):
    oddities = [
        {"retrieval_scores": [None] * 10},
        {"retrieval_scores": [1e300] * 10},
        {"retrieval_scores": None, "query": ""},
        {"retrieved_doc_ids": [None, "a"], "retrieval_scores": [0.5, None]},
        {"total_latency_ms": 1e200, "tags": {f"k{n}": "v" for n in range(100)}},
        {"query": "問" * 5_000},
    ]
    records = changed(traffic().records(4), lambda _, random: random.choice(oddities), 0.1)

    assert backfill(ws, records) == []


@pytest.mark.parametrize("arm", [None, 0])
@pytest.mark.parametrize("scale", ["rank fusion", "halved and raised"])
def test_another_scale_of_scores_is_a_notice(ws, tenants, scale, arm):
    def converted(record, _):
        scores = record["retrieval_scores"]
        fused = [1 / (61 + rank) for rank in range(len(scores))]
        return {
            "retrieval_scores": fused if scale == "rank fusion" else [0.5 + s / 2 for s in scores]
        }

    incidents = backfill(ws, broken(tenants.records(3), converted, arm))

    assert_no_alert(incidents)
    assert incidents[0].segment == (None if arm is None else "tenant=tenant-0")
    assert incidents[0].ended_at


@pytest.mark.parametrize(("down", "severity"), [(0.05, "notice"), (0.4, "alert")])
def test_another_ranking_is_an_alert_only_if_the_thumbs_are_worse(ws, down, severity):
    def rated(share):
        return lambda _, random: {"feedback": "down" if random.random() < share else "up"}

    stream = traffic()
    before, after = stream.records(3), stream.records(1, "few_dims")

    incidents = backfill(ws, changed(before, rated(0.2)), changed(after, rated(down)))

    assert [one.severity for one in incidents] == [severity]


def test_hidden_results_are_not_empty_short_or_missing(ws, tenants):
    hidden = {"retrieved_doc_ids": [None], "retrieval_scores": None}

    assert backfill(ws, changed(tenants.records(1), lambda *_: hidden, 0.7)) == []
