"""Comparisons on a real store."""

from dataclasses import replace
from datetime import UTC, date

import pytest

from monitor.comparison import measures
from monitor.comparison.operations import compare, queue_labels
from monitor.comparison.results import Figure, Question
from monitor.erasure.forgetting import forget
from monitor.errors import InputError
from monitor.judge import backlog
from monitor.review.history import history_of
from monitor.review.sampling import draw_sample
from tests.support.review import NOW, WEEK, queue_for_review, send, sheet_rows
from tests.support.workspace import configured, record, store, write_records

VARIANT = Question("variant")


def contrast(ws, question=VARIANT):
    [found] = compare(ws, question, NOW).contrasts
    return found


def rows(ws, question=VARIANT):
    return {(row.source, row.measure): row for row in contrast(ws, question).differences}


def recall(ws, question=VARIANT):
    return contrast(ws, question).differences[0]


def is_hit(request_id):
    """Recall is 0.5 for a, and 0.9 for b."""
    *_, value, n = request_id.split("-")
    return int(n) // 2 % 10 < {"a": 5, "b": 9}[value]


def review(ws, chosen=lambda ids: ids, week=WEEK):
    sheet = sheet_rows(ws, week, remaining=True)
    ids = chosen(list(dict.fromkeys(row["request_id"] for row in sheet)))
    marks = [
        row | {"relevant": str(int(row["doc_id"] == "d1" and is_hit(row["request_id"])))}
        for row in sheet
        if row["request_id"] in ids
    ]
    send(ws, marks)
    return ids


def test_too_little_data_is_not_called_no_difference(ws, traffic):
    store(ws, traffic(2))
    assert contrast(ws).summary == "There is too little data to compare a and b."


def test_each_measure_equals_sql_and_gets_its_verdict(ws, traffic):
    def fields(value, _, luck):
        is_b = value == "b"
        return {
            "retrieved_doc_ids": [] if luck < 0.05 else [None] if luck > 0.9 else ["d1"],
            "retrieval_latency_ms": 100 * luck + 50 * is_b,
            "answer_scores": {"toxicity": luck + is_b, "only_b": 1 if is_b else None},
        }

    records = traffic(fields=fields)
    thumbs = [
        {"request_id": one["request_id"], "feedback": "up" if is_hit(one["request_id"]) else "down"}
        for one in records[:400]
    ]
    store(ws, [*records, *thumbs, record(timestamp=records[0]["timestamp"])])
    grades = """
        SELECT seq, pipeline, timestamp, 'm' AS relevance_model,
            if(tags['variant'] = 'a', 0.2, 0.8) AS passage_relevance FROM request_log LIMIT 100
    """
    ws.db.insert("traffic_grades", ws.db.arrow(grades))
    found, by_measure = compare(ws, VARIANT, NOW), rows(ws)
    assert {measure: row.verdict for (_, measure), row in by_measure.items()} == {
        "recall@5": "unknown",
        "empty_results": "unclear",
        "thumbs_down": "better",
        "retrieval_latency_median": "worse",
        "retrieval_latency_p95": "worse",
        "passage_relevance": "better",
        "only_b": "unknown",
        "toxicity": "higher",
    }
    assert found.contrasts[0].summary == (
        "Against a, b is better in thumbs-down and passage relevance (local model); "
        "worse in retrieval latency; higher in toxicity. Recall is not settled."
    )
    assert found.contrasts[0].outcome == "mixed"
    assert "Left out: 1 request without the tag" in found.notes[0]
    down = by_measure["traffic", "thumbs_down"]
    assert (down.baseline.count, down.difference) == (200, pytest.approx(-0.4))
    assert by_measure["logged", "only_b"].baseline == Figure(None, 0)
    assert by_measure["labels", "recall@5"].difference is None
    empty = ws.db.value(
        """
        SELECT avg((len(retrieved_doc_ids) = 0)::INT) FROM requests
        WHERE tags['variant'] = 'b' AND retrieved_doc_ids IS DISTINCT FROM [NULL]
        """
    )
    assert by_measure["traffic", "empty_results"].candidate.value == pytest.approx(empty)


def test_a_large_period_is_sampled_but_its_few_thumbs_and_scores_are_all_read(
    ws, traffic, monkeypatch
):
    monkeypatch.setattr(measures, "MOST_READ", 200)
    records = traffic()
    late = {"feedback": "up", "answer_scores": {"tone": 1}}
    store(ws, [*records, *({"request_id": one["request_id"]} | late for one in records[:80])])
    counts = {measure: row.candidate.count for (_, measure), row in rows(ws).items()}
    assert (counts["thumbs_down"], counts["tone"]) == (40, 40)
    assert 70 < counts["empty_results"] < 130


def test_speed_alone_makes_no_variant_the_better_one(ws, traffic):
    store(ws, traffic(count=60, fields=lambda value, *_: {"total_latency_ms": 9 - (value == "b")}))
    assert rows(ws)["traffic", "total_latency_median"].verdict == "better"
    assert contrast(ws).outcome == "differs"


def test_a_variant_that_missed_a_fault_is_not_better_for_it(ws, traffic):
    def fields(_, day, luck):
        return {"retrieved_doc_ids": []} if day < 3 or luck < 0.05 else {}

    store(ws, traffic(variant=lambda n, day: "ab"[n % 2 * (day > 4)], fields=fields))
    found = contrast(ws)
    assert (found.outcome, found.side_by_side) == ("unclear", True)
    assert found.baseline_requests == pytest.approx(found.requests, abs=3)
    assert "Only the time in which both ran" in found.notes[0]
    queue_labels(ws, VARIANT, NOW, 40)
    assert min(int(row["request_id"].split("-")[-1]) for row in sheet_rows(ws)) > 680


def test_one_after_the_other_differs_and_is_not_called_better(ws, traffic):
    def fields(value, _, luck):
        return {"retrieved_doc_ids": []} if value == "v9" and luck < 0.5 else {}

    store(ws, traffic(variant=lambda _, day: "v9" if day < 3 else "v10", fields=fields))
    found = contrast(ws)
    assert (found.value, found.outcome, found.side_by_side) == ("v10", "differs", False)
    assert found.summary == "Against v9, v10 is lower in empty results. Recall is not settled."


def test_queued_labels_settle_recall_and_leave_the_weekly_figure_alone(ws, traffic):
    ws = configured(ws, review={"sample_size": 20})
    store(ws, traffic())
    draw_sample(ws, "default", WEEK, NOW)
    review(ws, lambda ids: ids[:5])
    assert recall(ws).baseline.count == 0
    assert "Finishing the weekly reviews would add 20." in contrast(ws).about_labels
    review(ws)
    weekly, few = history_of(ws, "default"), recall(ws)
    pooled = sum(side.value * side.count for side in (few.baseline, few.candidate)) / 20
    assert pooled == pytest.approx(weekly.latest.recall.value)
    assert "The labels cannot tell" in contrast(ws).about_labels

    wanted = compare(ws, VARIANT, NOW).to_queue
    assert queue_labels(ws, VARIANT, NOW, 100).added == 100
    assert queue_labels(ws, VARIANT, NOW).added == wanted - 100
    assert queue_labels(ws, VARIANT, NOW).added == 0
    assert contrast(ws).labels_needed.queued == wanted
    order = [each.split("-")[2] for each in review(ws, lambda ids: ids[:100])]
    assert order.count("a") == 50
    assert 15 < order[:50].count("a") < 35
    many = recall(ws)
    assert (many.verdict, many.baseline.count + many.candidate.count) == ("better", 120)
    assert many.low < 0.4 < many.high
    assert (contrast(ws).labels_needed, compare(ws, VARIANT, NOW).to_queue) == (None, 0)
    assert history_of(ws, "default") == weekly


def test_labels_that_are_no_random_sample_do_not_count(ws, traffic):
    def fields(_, __, luck):
        return {"llm_model": "xy"[luck < 0.5]}

    store(ws, traffic(count=200, fields=fields))
    stored = ws.db.rows("SELECT seq, request_id FROM request_log")
    failing = [row["seq"] for row in stored if not is_hit(row["request_id"])]
    queue_for_review(ws, "default", failing, NOW)
    review(ws)
    assert recall(ws).baseline.count == 0

    # A draw may take those that were chosen for failing, which then count in their turn.
    queued = queue_labels(ws, VARIANT, NOW, 60)
    assert (queued.added + queued.already, queued.already > 5) == (60, True)
    assert recall(ws).baseline.count < 4
    review(ws, lambda ids: ids[5:])
    assert "count once the requests before them do" in contrast(ws).about_labels
    review(ws)
    assert (recall(ws).baseline.count, recall(ws).candidate.count) == (30, 30)
    assert recall(ws, Question("llm_model")).baseline.count == 0

    # A weekly sample that takes some of them over does not make them count twice.
    draw_sample(ws, "default", WEEK, NOW)
    review(ws)
    random = {*ws.db.column("SELECT seq FROM review_requests WHERE batch = 1")}
    random.update(ws.db.value("SELECT seqs FROM comparison_draws"))
    assert recall(ws).baseline.count + recall(ws).candidate.count == len(random) < 110

    forget(ws, {"tag:variant": ["b"]}, "admin", NOW.replace(year=2099), confirmed=True)
    with pytest.raises(InputError, match="only the value 'a'"):
        compare(ws, VARIANT, NOW)


def test_the_weekly_judges_grades_are_compared(ws, traffic, judge):
    ws = configured(ws, judge=judge.settings(), review={"sample_size": 10})
    texts = {"answer": "We open at nine.", "retrieved_texts": ["We open at nine.", "No."]}
    store(ws, traffic(count=10, fields=lambda *_: texts))
    draw_sample(ws, "default", WEEK, NOW)
    work = backlog.of_week(ws, "default", WEEK, NOW)
    work.run(ws.settings)
    backlog.save(ws, work, NOW)
    row = rows(ws)["judge", "faithfulness"]
    assert (row.baseline.count, row.candidate.count, row.verdict) == (5, 5, "unclear")


def test_values_baseline_and_period_are_chosen_and_bad_questions_are_explained(ws, traffic):
    def fields(value, day, luck):
        return {"tags": {"variant": value, "id": str(luck), "env": "prod", "blank": ""}}

    names = ["control", *"abcdefghi"]
    store(ws, traffic(variant=lambda n, _: names[n % 19 % 10], fields=fields))
    found = compare(ws, VARIANT, NOW)
    assert (found.baseline, len(found.contrasts)) == ("control", 7)
    assert (found.until, (found.until - found.since).days) == (date(2026, 3, 8), 27)
    assert found.notes[0] == "These are 8 of the tag's 10 values."
    assert compare(ws, replace(VARIANT, baseline="i"), NOW).values[0].value == "i"
    two_days = replace(VARIANT, values=("b", "c"), baseline="c", since=date(2026, 3, 7))
    assert all(
        each.first_at >= WEEK.start(UTC).replace(day=7)
        for each in compare(ws, two_days, NOW).values
    )
    ids = ws.db.column("SELECT tags['id'] FROM requests LIMIT 2")
    assert contrast(ws, Question("id", values=tuple(ids))).outcome == "unclear"
    for question, message in [
        (Question("varient"), "has the tag 'varient'. The tags in use are 'env', 'id', 'variant'"),
        (Question("blank"), "has the tag 'blank'"),
        (Question("\udc80'; --"), "has the tag"),
        (Question("env"), "has only the value 'prod'"),
        (Question("id"), "over 1,000 values, like an id. Name those to compare"),
        (replace(VARIANT, baseline="z"), "has the value 'z' .* commonest are"),
        (replace(VARIANT, values=("a", "z")), "has the value 'z'"),
        (replace(VARIANT, values=("a", "a")), "Name 2 to 8 different values"),
        (replace(VARIANT, week=WEEK.shift(1)), "no requests from 2026-03-09 to 2026-03-15"),
        (replace(VARIANT, week=WEEK, since=date.today()), "not both"),  # noqa: DTZ011
        (replace(VARIANT, until=date.max), "years 2000 to 2099"),
        (replace(VARIANT, pipeline="other"), "no pipeline 'other'"),
    ]:
        with pytest.raises(InputError, match=message):
            compare(ws, question, NOW)


def test_the_command_is_the_same_with_a_daemon(ragmon, start_daemon, traffic, tmp_path):
    assert ragmon("compare", "--tag", "variant").status == 2
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", traffic()))
    assert "Add --queue to send 670 requests" in ragmon("compare", "--tag", "variant").out
    queue = "compare", "--tag", "variant", "--queue", "--at-most", 10
    assert "ragmon review export --week 2026-W10 --remaining" in ragmon(*queue).out
    alone = ragmon("compare", "--tag", "variant", "--json").json
    assert (alone["to_queue"], alone["review_week"]) == (660, "2026-W10")
    start_daemon()
    assert ragmon("compare", "--tag", "variant", "--json").json == alone
    assert ragmon(*queue, "--json").json["to_queue"] == 650
