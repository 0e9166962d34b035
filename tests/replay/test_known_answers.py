from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.collection import Collection
from benchmarks.eval_known_answers import FAULT_DAY, first_alarm, simulate
from benchmarks.traffic import Traffic
from monitor.alerts.events import history
from monitor.drift import operations as drift
from monitor.quality.questions import question_key
from monitor.replay.known_answers import known_answer_figures, watch_known_answers
from monitor.review.sampling import draw_sample
from monitor.store.state.review_queue import sampled_requests
from monitor.store.traffic import expressions
from monitor.weeks import Week
from tests.support.workspace import store

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
QUESTIONS = range(30)


def at(hours):
    return MONDAY + timedelta(hours=hours)


def ask(ws, hour, lost=(), questions=QUESTIONS, spelling="question {}", **fields):
    """Each question once, a second apart."""
    records = [
        {
            "request_id": f"{hour}-{n}-{place}",
            "timestamp": at(hour) + timedelta(seconds=place),
            "query": spelling.format(n),
            "retrieved_doc_ids": ["x"] if n in lost else ["x", f"d{n}"],
        }
        | fields
        for place, n in enumerate(questions)
    ]
    store(ws, records)


def incidents(ws):
    watch_known_answers(ws)
    return [one for one in drift.list_incidents(ws) if one.signal == "known_answers"]


@pytest.fixture
def review(ws, label):
    ask(ws, 0)
    return lambda: label(ws, "2026-W10", {f"0-{n}-{n}": f"d{n}" for n in QUESTIONS})


@pytest.fixture
def steady(ws, review):
    """Labelled in one week, and repeated with the same results on the days after it."""
    review()
    for hour in range(170, 270, 10):
        ask(ws, hour)
    assert incidents(ws) == []


def test_every_repeat_is_scored_once_whatever_its_case_and_spacing(ws, steady):
    ask(ws, 400, lost=[0], questions=[0, 0, 1], spelling=" Question \t{}?")
    watch_known_answers(ws)
    ask(ws, 400.5, questions=[2, 99])
    ask(ws, 400.6, questions=[2], retrieved_doc_ids=["d2"], reranked_doc_ids=["x"])
    watch_known_answers(ws)
    watch_known_answers(ws)
    [figure] = known_answer_figures(ws, at(401))
    assert (figure.recall, figure.requests, figure.questions) == (0.4, 5, 3)
    assert known_answer_figures(ws, at(500)) == []


def test_lost_answers_make_one_incident_that_ends_when_they_are_back(ws, steady):
    ask(ws, 280, lost=range(8))
    [incident] = incidents(ws)
    assert (incident.severity, incident.began_at, incident.ended_at) == ("alert", at(280), None)
    assert incident.passages == [f"d{n}" for n in range(8)]
    assert "8 of 30 labelled questions" in incident.summary
    assert "question 1" not in incident.summary
    assert incident.examples[0].request_id.startswith("280-")
    ask(ws, 281, lost=range(8))
    assert [one.ended_at for one in incidents(ws)] == [None]
    drift.watch(ws, at(282))
    assert [event.kind for event in history(ws) if event.key.startswith("incident")] == ["firing"]
    ask(ws, 290)
    [incident] = incidents(ws)
    assert at(290) <= incident.ended_at < at(291)


def test_labels_that_arrive_after_the_fault_find_it_in_the_history(ws, review):
    for hour, lost in [(170, ()), (180, ()), (190, range(15)), (200, ())]:
        ask(ws, hour, lost)
    assert incidents(ws) == []
    review()
    [incident] = incidents(ws)
    assert (incident.began_at, incident.ended_at.hour) == (at(190), at(200).hour)


def test_a_total_loss_is_caught_at_the_first_repeats(ws, review):
    review()
    ask(ws, 170, lost=QUESTIONS, questions=range(8))
    assert len(incidents(ws)) == 1


def test_one_popular_question_is_one_piece_of_evidence(ws, steady):
    for hour in range(280, 290):
        ask(ws, hour, lost=[0, 1], questions=[0, 1] * 50)
    assert incidents(ws) == []


def test_a_retriever_that_gains_as_many_answers_as_it_loses_is_no_incident(ws, review):
    review()
    for hour in range(170, 270, 10):
        ask(ws, hour, lost=range(22, 30))
    drift.accept(ws, incidents(ws)[0].id, by="on-call", now=at(270))
    ask(ws, 300, lost=range(8))
    assert len(incidents(ws)) == 1


def test_the_same_words_from_another_tenant_or_pipeline_are_another_question(ws, steady):
    ask(ws, 280, lost=QUESTIONS, tags={"tenant": "other"})
    ask(ws, 281, lost=QUESTIONS, pipeline="other")
    assert incidents(ws) == []


def test_a_request_from_the_future_changes_nothing(ws, steady):
    ask(ws, 24 * 365 * 60, lost=QUESTIONS)
    assert incidents(ws) == []


def test_after_a_loss_is_accepted_only_a_further_one_is_raised(ws, steady):
    ask(ws, 280, lost=range(8))
    drift.accept(ws, incidents(ws)[0].id, by="on-call", now=at(281))
    ask(ws, 290, lost=range(8))
    assert [one.status(at(291)) for one in incidents(ws)] == ["accepted"]
    ask(ws, 400, lost=range(20))
    assert [one.status(at(401)) for one in incidents(ws)] == ["accepted", "open"]


def test_correcting_the_labels_ends_the_incident(ws, steady, label):
    ask(ws, 280, lost=range(8))
    assert len(incidents(ws)) == 1
    label(ws, "2026-W10", {f"0-{n}-{n}": "x" for n in range(8)})
    assert [one.ended_at is not None for one in incidents(ws)] == [True]


def test_on_scifact_healthy_weeks_are_quiet_and_a_lost_fifth_is_reported(ws, label, public_data):
    collection = Collection(public_data / "scifact")
    traffic = Traffic(collection)
    week = {record["request_id"]: record for record in traffic.records(7)}
    store(ws, week.values())
    draw_sample(ws, "default", Week.parse("2026-W02"), traffic.now)
    sampled = [week[request.request_id] for request in sampled_requests(ws.db, "default")]
    answers = {one["request_id"]: list(collection.qrels[one["query_id"]]) for one in sampled}
    label(ws, "2026-W02", answers)
    store(ws, traffic.records(7))
    assert incidents(ws) == []
    store(ws, traffic.records(4, "lost20"))
    assert len(incidents(ws)) == 1


@pytest.mark.parametrize("noise", [0, 0.1])
def test_simulated_churn_and_noise_are_quiet_and_a_fault_is_not(noise):
    for seed in range(4):
        assert first_alarm(simulate(seed, 200, 500, noise, lost=0)) is None
        assert first_alarm(simulate(seed, 200, 500, noise, lost=0.5), FAULT_DAY) < 12


@pytest.mark.parametrize(
    "text",
    [" Why  NOT?! ", "why\tnot.", "Why\N{NO-BREAK SPACE}not", "E\u0301TÉ\u202f?", "a\u3000b\n"],
)
def test_the_store_and_the_golden_set_agree_on_what_is_the_same_question(ws, text):
    query = f"SELECT {expressions.question_key('text')} FROM (SELECT ? AS text)"
    assert ws.db.value(query, [text]) == question_key(text)


def test_a_lost_half_is_caught_with_no_repeats_from_before_it(ws, review):
    review()
    for hour in (170, 180):
        ask(ws, hour, lost=range(15))
    assert len(incidents(ws)) == 1
