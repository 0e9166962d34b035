"""What a week's verdict rests on besides its recall: unanswerable questions, and incidents."""

from datetime import UTC, timedelta
from random import Random

import pytest

from monitor.alerts.events import firing
from monitor.drift.incidents import ledger
from monitor.drift.model import Evidence, Finding
from monitor.drift.operations import list_incidents
from monitor.json_values import plain
from monitor.operate.replies import week_summary
from monitor.replay import known_answers
from monitor.review.baseline import Author, set_baseline
from monitor.review.history import history_of
from monitor.review.posting import post_verdict
from tests.support.review import (
    NOW,
    WEEK,
    as_csv,
    filled,
    queue,
    review_week,
    send,
    sheet_rows,
    week_of_requests,
)
from tests.support.workspace import write_records

ANN = Author("ann")


def verdicts(ws):
    return [result.verdict for result in history_of(ws, "default").weeks]


def marked(ids, misses=0, unanswerable=0):
    marks = ["gap"] * unanswerable + ["none"] * misses + ["d1"] * len(ids)
    return [
        {"request_id": each, "relevant_doc_ids": "", "unanswerable": "yes"}
        if mark == "gap"
        else {"request_id": each, "relevant_doc_ids": mark, "unanswerable": ""}
        for each, mark in zip(ids, marks, strict=False)
    ]


def review(ws, number, **counts):
    records = week_of_requests(WEEK.shift(number), count=50)
    queue(ws, records, WEEK.shift(number))
    return send(ws, marked([each["request_id"] for each in records], **counts)).weeks[0]


@pytest.mark.parametrize("unanswerable", [29, 50])
def test_a_surge_of_unanswerable_questions_is_a_drop_that_says_why(ws, unanswerable):
    for number in range(2):
        review(ws, number, misses=2, unanswerable=1)
    surge = review(ws, 2, unanswerable=unanswerable)
    told = plain(week_summary(surge))
    assert (told["verdict"], told["reason"]) == ("drop", "unanswerable")
    assert told["unanswerable_share"]["baseline"] == pytest.approx(0.02)
    assert surge.explanation.startswith(f"{unanswerable} of 50 questions are unanswerable")
    assert firing(ws)[0].message.title.endswith("surge of unanswerable questions")

    recovered = review(ws, 3, misses=2, unanswerable=2)
    assert (recovered.verdict, recovered.reason, firing(ws)) == ("ok", None, [])
    assert recovered.baseline.weeks == (WEEK, WEEK.shift(1))


def test_a_typed_recall_neither_forgets_the_usual_share_nor_clears_a_week_without_one(ws):
    set_baseline(ws, "default", ANN, NOW, 0.8)
    first = review(ws, 0, unanswerable=29)
    assert (first.verdict, first.reason) == ("possible_drop", "unanswerable")
    review(ws, 1, misses=5)
    review(ws, 2, unanswerable=20)
    after = set_baseline(ws, "default", ANN, NOW, 0.7)
    assert (after.latest.verdict, after.unanswerable_baseline) == ("drop", 0)
    accepted = set_baseline(ws, "default", ANN, NOW, weeks=[WEEK.shift(2)])
    assert (accepted.latest.verdict, accepted.unanswerable_baseline) == ("ok", 0.4)


def incident(ws, first_day, last_day=None, **fields):
    began_at = WEEK.start(UTC) + timedelta(days=first_day)
    found = {"signal": "silent_passages", "family": "retrieval", "severity": "alert"} | fields
    finding = Finding(
        **found,
        began_at=began_at,
        detected_at=began_at,
        ended_at=last_day and WEEK.start(UTC) + timedelta(days=last_day),
        evidence=Evidence(title="Passages have gone", sentence="", inspect=""),
    )
    ledger.record(ws, "default", "test", {"one": finding})


def test_an_incident_confirms_a_low_week_and_the_verdict_outlives_it(ws):
    set_baseline(ws, "default", ANN, NOW, 0.8)
    incident(ws, 1)
    given = review_week(ws, WEEK, misses=15)
    assert (given.verdict, given.top_up) == ("drop", None)
    assert "Incident 1, found without labels" in given.explanation
    assert ("Open incident 1", "/incidents/1") in map(tuple, firing(ws)[0].message.links)

    ledger.record(ws, "default", "test", {})
    assert history_of(ws, "default").weeks == [given]


@pytest.mark.parametrize(
    ("days", "fields"),
    [
        ((1,), {"signal": known_answers.SIGNAL}),
        ((1,), {"family": "latency"}),
        ((1,), {"severity": "notice"}),
        ((-7, 0.5), {}),
        ((-7, 4), {}),
        ((6,), {}),
        ((7,), {}),
    ],
)
def test_other_incidents_are_no_evidence(ws, days, fields):
    set_baseline(ws, "default", ANN, NOW, 0.8)
    incident(ws, *days, **fields)
    result = review_week(ws, WEEK, misses=15)
    assert (result.verdict, result.incident) == ("possible_drop", None)


def test_an_incident_from_the_week_before_counts_once_it_has_outlasted_its_closing(ws):
    set_baseline(ws, "default", ANN, NOW, 0.8)
    incident(ws, -3)
    queue(ws, week_of_requests(count=1400))
    assert send(ws, filled(sheet_rows(ws), misses=15)).weeks[0].verdict == "drop"


def test_an_incident_found_later_leaves_the_verdict_as_it_was_given(ws):
    set_baseline(ws, "default", ANN, NOW, 0.8)
    given = review_week(ws, WEEK, misses=15)
    incident(ws, 1)
    post_verdict(ws, "default", NOW)
    assert history_of(ws, "default").weeks == [given]


@pytest.mark.parametrize(
    ("day", "misses", "is_cleared"),
    [
        (10, 5, True),
        pytest.param(10, 11, False, id="ok, but a loss of a tenth is not ruled out"),
        pytest.param(15, 5, False, id="the week is partly from before the change"),
        pytest.param(3, 5, False, id="the baseline is partly from after the change"),
    ],
)
def test_labels_clear_a_change_of_ranking_only_by_comparing_after_with_before(
    ws, day, misses, is_cleared
):
    review(ws, 0, misses=10)
    set_baseline(ws, "default", ANN, NOW, weeks=[WEEK])
    incident(ws, day, signal="strangers", test="strangers")
    assert review(ws, 2, misses=misses).verdict == "ok"
    assert [one.severity for one in list_incidents(ws)] == ["notice" if is_cleared else "alert"]


def test_without_a_daemon_the_import_finds_the_weeks_incident(ws):
    set_baseline(ws, "default", ANN, NOW, 0.8)
    healthy, faulty = week_of_requests(WEEK.shift(-1), count=3000), week_of_requests(count=600)
    random = Random(0)
    for each in healthy + faulty:
        docs = [f"p{n}" for n in random.sample(range(300), 4)]
        each.update(query=" ".join(docs), retrieved_doc_ids=docs, retrieval_scores=None)
    for each in faulty[::3]:
        each["retrieved_doc_ids"] = []
    queue(ws, healthy + faulty)
    ids = list(dict.fromkeys(row["request_id"] for row in sheet_rows(ws)))
    [result] = send(ws, marked(ids, misses=50)).weeks
    assert result.cited_incident.title in result.explanation


def test_relearning_during_a_drop_keeps_the_drop_and_waits_for_a_good_week(ws):
    for number, misses in enumerate([5, 5, 25]):
        review(ws, number, misses=misses)
    assert set_baseline(ws, "default", ANN, NOW, relearn=True).awaiting_recovery
    review(ws, 3, misses=25)
    assert (verdicts(ws), len(firing(ws))) == (["learning", "ok", "drop", "drop"], 1)

    assert review(ws, 4, misses=2).verdict == "learning"
    after = history_of(ws, "default")
    assert (after.baseline.value, after.awaiting_recovery, firing(ws)) == (0.96, False, [])


def test_verdicts_from_the_released_rule_stand_and_new_weeks_get_todays(released, ragmon, tmp_path):
    counts = [{"misses": 5}, {"misses": 18}, {"misses": 15}, {"unanswerable": 29}]
    weeks = [week_of_requests(WEEK.shift(number), count=50) for number in range(5)]
    sheets = [
        marked([each["request_id"] for each in records], **own)
        for records, own in zip(weeks, [*counts, counts[-1]], strict=True)
    ]
    released("ingest", write_records(tmp_path / "logs.jsonl", [r for own in weeks for r in own]))
    for number in range(4):
        released("sample", "--week", WEEK.shift(number))
    # In one file, so that only the last verdict is posted and the store has no record of the rest.
    sheet = tmp_path / "sheet.csv"
    sheet.write_text(as_csv([row for own in sheets[:4] for row in own]))
    given = [
        each["verdict"] for each in released("review", "import", sheet, "--json").json["weeks"]
    ]
    assert given == ["learning", "drop", "drop", "ok"]

    ragmon("sample", "--week", WEEK.shift(4))
    sheet.write_text(as_csv(sheets[4]))
    ragmon("review", "import", sheet)
    history = ragmon("report", "--json").json["history"]
    assert [each["verdict"] for each in history] == [*given, "drop"]
