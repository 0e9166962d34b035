import csv
import json
import random
import re
from datetime import UTC, timedelta
from html import unescape

import pytest
import pytrec_eval
from markupsafe import escape

from monitor.cli.report_view import say_report
from monitor.json_values import to_json
from monitor.judge import backlog
from monitor.operate.replies import report_reply
from monitor.operate.retention import prune
from monitor.review.baseline import Author, set_baseline
from monitor.review.report import weekly_report
from monitor.web.pages.report_file import report_html
from tests.support.review import (
    DOCS,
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
from tests.support.workspace import configured, store, write_records


def test_the_metrics_equal_trec_evals_before_and_after_reranking(ws):
    chance, docs = random.Random(0), [f"d{n}" for n in range(14)]
    records = week_of_requests(count=50, retrieval_scores=None)
    for each in records:
        each["retrieved_doc_ids"] = chance.sample(docs, 10)
        each["reranked_doc_ids"] = chance.sample(each["retrieved_doc_ids"], 7)
    qrels = {r["request_id"]: dict.fromkeys(chance.sample(docs, 3), 1) for r in records}
    queue(ws, records)
    send(ws, [{"request_id": r, "relevant_doc_ids": ",".join(qrels[r])} for r in qrels])

    report = weekly_report(ws, "default", WEEK)
    names = ["recall_5", "P_5", "success_5", "recip_rank", "ndcg_cut_10"]
    lists = {"reranked_doc_ids": report.metrics, "retrieved_doc_ids": report.reranker.before}
    for field, metrics in lists.items():
        run = {r["request_id"]: {d: -rank for rank, d in enumerate(r[field])} for r in records}
        scored = pytrec_eval.RelevanceEvaluator(qrels, names).evaluate(run).values()
        expected = [sum(each[name] for each in scored) / 50 for name in names]
        assert [estimate.value for estimate in metrics.values()] == pytest.approx(expected)
    assert report.result.recall.value == pytest.approx(report.metrics["recall@5"].value)


def test_the_report_shows_segments_failures_gaps_and_agreement(ws):
    records = week_of_requests(count=4, embedding_model="m")
    queue(
        ws, [r | {"request_id": f"r{n}", "tags": {"t": f"{n % 2}"}} for n, r in enumerate(records)]
    )
    header = "request_id,relevant_doc_ids,unanswerable,notes\n"
    send(ws, header + "r0,d2\n", reviewer="reviewer-a")
    send(ws, header + 'r0,d1\nr1,"d1,d7"\nr2,,yes,no such page\nr3,none\n', reviewer="reviewer-b")

    report = weekly_report(ws, "default", WEEK)
    assert {(s.dimension, s.value): s.recall.value for s in report.segments} == {
        ("tag:t", "0"): 1,
        ("tag:t", "1"): 0.25,
        ("embedding_model", "m"): 0.5,
        ("query_length", "short"): 0.5,
    }
    assert [(f.request_id, f.missed_doc_ids) for f in report.failures] == [
        ("r3", []),
        ("r1", ["d7"]),
    ]
    assert len({failure.stage for failure in report.failures}) == 2
    assert [(gap.request_id, gap.notes) for gap in report.gaps] == [("r2", "no such page")]
    assert report.reviewers == {"reviewer-a": 1, "reviewer-b": 4}
    assert (report.agreement.share, report.agreement.conflicts) == (0.75, 1)


def test_an_incomplete_week_has_no_figure_anywhere(ws):
    queue(ws, week_of_requests(reranked_doc_ids=["d1"]))
    send(ws, filled(sheet_rows(ws), misses=10, no=""))
    report = weekly_report(ws, "default", WEEK)
    assert (report.metrics, report.segments, report.reranker) == ({}, [], None)


def test_thumbs_down_is_shown_by_score_with_late_feedback_too(ws):
    store(ws, week_of_requests(count=100, feedback="up"))
    store(ws, [{"request_id": f"{WEEK}-{n}", "feedback": "down"} for n in range(30)])
    bands = weekly_report(ws, "default", WEEK).feedback
    assert [(band.rated, band.thumbs_down.value) for band in bands] == [
        (20, share) for share in (1, 0.5, 0, 0, 0)
    ]
    assert (bands[0].low_score, bands[0].high_score) == (0.01, 0.2)


def test_with_a_judge_the_page_and_the_terminal_show_the_answers(ws, judge, capsys):
    ws = configured(ws, judge=judge.settings())
    texts = [f"Text of {doc}." for doc in DOCS]
    for week, invented in [(WEEK.shift(-1), 0), (WEEK, 15)]:
        records = week_of_requests(week, 20, query="q", retrieved_texts=texts, answer=texts[0])
        for each in records[:invented]:
            each["answer"] = "It is <b>instant</b>."
        queue(ws, records, week)
        work = backlog.of_week(ws, "default", week, NOW)
        work.run(ws.settings)
        backlog.save(ws, work, NOW)
    send(ws, filled(sheet_rows(ws), misses=0))

    html = report_html(ws, "default", WEEK)
    row = re.search(r"Faithfulness</th>(.*?)</tr>", html.split("<h2>Answers</h2>")[1])[1]
    assert re.sub("<.*?>", " ", row).split() == ["0.25", "0.09", "to", "0.49", "1.00", "Worse"]
    assert "<b>instant" not in html
    report = weekly_report(ws, "default", WEEK)
    (advice,) = {failure.advice for failure in report.failures}
    assert (len(report.failures), html.count(escape(advice))) == (15, 1)
    assert escape(report.failures[0].evidence) in html
    say_report(report)
    line = "Faithfulness 0.25 (95% interval 0.09 to 0.49), baseline 1.00: worse, beyond"
    assert line in capsys.readouterr().out


@pytest.mark.parametrize(
    ("weeks_with_traffic", "drawn", "sampled"),
    [([0], 0, 50), ([-1, 0], -1, 50), ([-3, 0], -1, 0), ([-3], -1, 0)],
)
def test_sample_draws_last_week_or_a_new_pipelines_first(
    ragmon, tmp_path, monkeypatch, weeks_with_traffic, drawn, sampled
):
    monkeypatch.setattr("monitor.cli.review.now", lambda: WEEK.end(UTC) - timedelta(minutes=1))
    records = [one for n in weeks_with_traffic for one in week_of_requests(WEEK.shift(n), 60)]
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", records))
    found = ragmon("sample", "--json").json
    assert (found["week"], found["sampled"]) == (str(WEEK.shift(drawn)), sampled)


def test_the_commands_take_a_week_from_logs_to_its_report(ragmon, tmp_path):
    records = week_of_requests(query="[red]\x1b[2Jx", reranked_doc_ids=["d2", "d1"], feedback="up")
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", records))
    empty = ragmon("report", "--week", WEEK, "--json").json
    assert (empty["verdict"], empty["recall"], empty["baseline"]) == ("no_data", None, None)
    assert ragmon("review", "export", "--week", WEEK, "-o", tmp_path / "x.csv").status == 2
    advised = ragmon("sample", "--week", "2026-W01", "--pipeline", "default").out
    assert "ragmon sample --week 2026-W10 --pipeline default" in advised
    assert ragmon("sample", "--week", WEEK, "--json").json["sampled"] == 50

    sheet, docs = tmp_path / "sheet.csv", tmp_path / "docs.csv"
    docs.write_text("ID;Text\nd1;The first\n")
    assert ragmon("docs", "import", docs, "--json").json["imported"] == 1
    assert "350 passages have no text" in ragmon("review", "export", "-o", sheet).err
    with sheet.open(encoding="utf-8-sig", newline="") as lines:
        sheet.write_text(as_csv(filled(list(csv.DictReader(lines)), misses=14)))
    assert "learning" in ragmon("review", "import", sheet).out
    ragmon("baseline", "set", "0.81", "--target", "0.85", "--by", "on-call", "--reason", "agreed")
    assert "on-call" in ragmon("baseline", "show").out
    assert ragmon("baseline", "show", "--json").json["value"] == 0.81

    report = ragmon("report", "--week", WEEK, "--json").json
    expected = {"week": "2026-W10", "requests": 200, "sampled": 50, "reviewed": 50}
    assert report.items() >= (expected | {"verdict": "possible_drop", "target": 0.85}).items()
    assert report["recall"]["low"] < report["recall"]["value"] == 0.72 < report["recall"]["high"]
    assert (report["recall"]["k"], report["baseline"]["value"]) == (5, 0.81)
    counted = ragmon("sql", "SELECT week, count(*) AS n FROM labels GROUP BY week", "--json").json
    assert counted == [{"week": "2026-W10", "n": 50}]
    printed = ragmon("report").out
    assert "[red]" in printed
    assert "\x1b" not in printed


def shown_everywhere(ws, capsys):
    """The report as JSON, and the words of the terminal and of the page."""
    report = weekly_report(ws, "default", WEEK)
    say_report(report)
    page = re.sub("<.*?>", " ", report_html(ws, "default", WEEK).partition("<body>")[2])
    texts = [" ".join(text.split()) for text in (capsys.readouterr().out, unescape(page))]
    return json.loads(to_json(report_reply(report))), texts


def test_a_top_up_that_does_not_count_yet_is_left_out_but_for_its_notes(ws, capsys):
    set_baseline(ws, "default", Author("ann"), NOW, 0.8)
    review_week(ws, WEEK, misses=15)
    miss, gap, *_ = dict.fromkeys(row["request_id"] for row in sheet_rows(ws, remaining=True))
    send(ws, f"request_id,relevant_doc_ids,unanswerable,notes\n{miss},none,,odd\n{gap},,yes,\n")

    data, texts = shown_everywhere(ws, capsys)
    assert (len(data["failures"]), data["gaps"], data["reviewers"]) == (15, [], {"reviewer": 50})
    assert [note["request_id"] for note in data["notes"]] == [miss]
    assert all("2 of its 50 requests are reviewed" in text for text in texts)


def test_each_dimension_accounts_for_every_request_and_failures_name_their_tenant(ws, capsys):
    tenants = ["big"] * 10 + ["gone"] * 2 + [f"small{n}" for n in range(25)] + [None] * 3
    records = week_of_requests(count=40)
    queue(ws, [r | {"tags": t and {"tenant": t}} for r, t in zip(records, tenants, strict=True)])
    marks = ["d1,"] * 10 + [",yes"] * 2 + ["none,"] * 5 + ["d1,"] * 20 + ["none,"] * 3
    rows = (f"{r['request_id']},{mark}\n" for r, mark in zip(records, marks, strict=True))
    send(ws, "request_id,relevant_doc_ids,unanswerable\n" + "".join(rows))

    data, texts = shown_everywhere(ws, capsys)
    own = [s for s in data["segments"] if s["dimension"] == "tag:tenant"]
    assert [(s["kind"], s["recall"]["count"], s["recall"]["value"]) for s in own] == [
        ("value", 10, 1),
        ("others", 25, 0.8),
        ("unset", 3, 0),
    ]
    assert [(s["value"], s["unanswerable"]) for s in data["unanswerable_segments"]] == [("gone", 2)]
    assert {"tenant": "small3"} in [failure["tags"] for failure in data["failures"]]
    for words in ("25 values sampled once", "(not set)", "tenant=small3", "tenant=gone"):
        assert all(words in text for text in texts)


def test_every_note_is_shown_whole_whatever_became_of_its_request(ws, capsys):
    queue(ws, week_of_requests(count=4))
    notes = [f"note {n} " + "long " * 30 + "end" for n in range(4)]
    marks = ["d1,", "none,", ",yes", ","]
    rows = (f"{WEEK}-{n},{mark},{notes[n]}\n" for n, mark in enumerate(marks))
    send(ws, "request_id,relevant_doc_ids,unanswerable,notes\n" + "".join(rows))

    data, texts = shown_everywhere(ws, capsys)
    assert sorted(note["text"] for note in data["notes"]) == notes
    assert [text.count(note) for text in texts for note in notes] == [1] * 8


def test_ratings_that_retention_left_are_not_passed_off_as_the_weeks(ws, capsys):
    queue(ws, week_of_requests(feedback="down"))
    assert all("all of the week's" in text for text in shown_everywhere(ws, capsys)[1])
    prune(configured(ws, retention={"days": 30}), NOW)

    data, texts = shown_everywhere(ws, capsys)
    assert (data["requests"], data["requests_kept"]) == (200, 50)
    for text in texts:
        assert "150 of the week's 200 requests are no longer stored" in text
        assert "all of the week's" not in text
