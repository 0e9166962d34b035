"""One person's data in every place that can hold it, and what is left of it afterwards."""

import io
import json
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.alerts.message import Message
from monitor.alerts.transitions import fire
from monitor.archive import archive
from monitor.config.settings import Settings
from monitor.drift import marks, reported
from monitor.drift.model import Evidence, Example
from monitor.drift.operations import list_incidents
from monitor.erasure.forgetting import finish, history
from monitor.errors import InputError
from monitor.judge import backlog
from monitor.operate.retention import prune
from monitor.replay.golden_replay import replay
from monitor.replay.known_answers import watch_known_answers
from monitor.review.history import weekly_history
from monitor.review.jobs import draw_due_weeks
from monitor.review.report import weekly_report
from monitor.store.traffic import rollups
from monitor.store.traffic.batch import RECORD
from monitor.workspace import open_workspace
from tests.support import spans
from tests.support.leftovers import files_holding, tables_holding
from tests.support.review import NOW, WEEK, filled, send, sheet_rows, week_of_requests
from tests.support.workspace import configured, record, store

USER = "zq-4417"
# Each is told apart, so that a failure says what was left.
SECRETS = [
    *(USER, "qx-question", "qx-answer", "qx-passage", "qx-doc", "qx-file", "qx-request", "qx-tag"),
    *("qx-extra", "qx-note", "qx-reject", "qx-span", "qx-archived", "qx-old-text"),
]
AFTER_WEEK = WEEK.end(NOW.tzinfo) + timedelta(hours=9)


def theirs(request, number):
    return request | {
        "request_id": f"qx-request-{number}",
        "user_id": USER,
        "query": f"qx-question {number}",
        "answer": "qx-answer. Shared text.",
        "retrieved_doc_ids": ["d1", "qx-doc"],
        "retrieval_scores": [0.9, 0.5],
        "retrieved_texts": ["Shared text.", "qx-passage"],
        "retrieved_sources": ["help.md", "qx-file.pdf"],
        "tags": {"email": "qx-tag", "user_id": USER},
        "device": "qx-extra",
    }


@pytest.fixture
def full(ws, tmp_path, judge, retriever):
    ws = configured(
        ws,
        review={"sample_size": 12},
        retention={"days": 60, "archive_dir": tmp_path / "archive"},
        judge=judge.settings(),
        golden={"endpoint": retriever.url},
    )
    long_ago = WEEK.start(NOW.tzinfo) - timedelta(days=100)
    old = record(timestamp=long_ago, retrieved_doc_ids=["old"], retrieved_texts=["kept text"])
    archived = {"query": "qx-archived", "user_id": USER, "retrieved_texts": ["qx-old-text"]}
    store(ws, [old, old | archived, f"{USER} qx-archived".encode(), b"other rubbish"], long_ago)
    prune(ws, WEEK.start(NOW.tzinfo))

    texts = {"retrieved_texts": ["Shared text.", *(f"Text {n}" for n in range(7))]}
    texts["retrieved_sources"] = ["help.md"] * 8
    requests = week_of_requests(count=12, user_id="someone", answer="Shared text.", **texts)
    requests[3:5] = map(theirs, requests[3:5], (1, 2))
    rejects = [
        {"user_id": USER, "query": "qx-reject"},
        f'{{"user_id": "{USER}", "query": "qx-reject, cut sh'.encode(),
        {"request_id": "qx-request-1", "feedback": "meh", "comment": "qx-reject"},
        {"user_id": "zq-4418", "query": "another's reject"},
    ]
    thumbs = [{"request_id": name, "feedback": "up"} for name in (f"{WEEK}-0", "qx-request-1")]
    store(ws, requests + rejects + thumbs, AFTER_WEEK)
    draw_due_weeks(ws, AFTER_WEEK)
    rows = filled(sheet_rows(ws), misses=2)
    for row in rows:
        row["relevant"] = "1" if row["doc_id"] == "qx-doc" else row["relevant"]
        row["notes"] = "qx-note" if "qx" in row["query"] else f"As {USER} asked"
    send(ws, rows)
    work = backlog.of_week(ws, "default", WEEK, NOW)
    work.run(ws.settings)
    backlog.save(ws, work, NOW)
    retriever.answer = lambda body: ["d1"]
    replay(ws, None, NOW)
    watch_known_answers(ws)

    examples = [Example(seq=6, request_id="qx-request-1"), Example(seq=3, request_id=f"{WEEK}-0")]
    words = {"title": "Scores fell", "sentence": f"In user_id={USER}: 9%.", "inspect": ""}
    named = {"sources": ["qx-file.pdf", "help.md"], "passages": ["qx-doc", "d1"]}
    named |= {"segment": f"user_id={USER}", "coincides_with": "email=qx-tag"}
    evidence = Evidence(**words, **named, examples=examples, pair=examples)
    reported.begin(ws, "default", "scores", evidence, began_at=NOW, detected_at=NOW)
    marks.add(ws, f"Moved {USER} to the new index", NOW)
    message = Message(f"Scores fell in user_id={USER}")
    fire(ws, "incident/1", message, pipeline="default", severity="alert", now=NOW)
    trace = [
        spans.span(1, attributes={"user.id": USER}, ms=(0, 30), trace=7),
        spans.span(2, 1, attributes=spans.retriever("qx-span"), trace=7),
        spans.span(3, 1, ms=(10, 20), attributes=spans.llm("qx-span"), trace=7),
    ]
    spans.send(ws, trace)
    return ws


def test_nothing_of_a_user_is_left_and_all_else_is_as_it_was(full, erase, tmp_path):
    ws, folders = full, (full, tmp_path / "archive")
    assert all(files_holding(secret, *folders) for secret in SECRETS)
    assert set().union(*(tables_holding(ws, secret) for secret in SECRETS)) >= {
        *("late_feedback", "passages", "review_labels", "answer_grades", "golden_baselines"),
        *("known_answer_watches", "drift_findings", "incidents", "marks", "alert_events"),
    }
    counts, verdicts = rollups.pipelines(ws.db), weekly_history(ws, "default")
    report = weekly_report(ws, "default", WEEK)
    commits = ws.db.commits

    preview = erase(ws, user=USER, confirmed=False)
    assert ws.db.commits == commits
    # As a command that is given none of the daemon's settings.
    done = erase(configured(ws), user=USER)

    assert (done.requests, done.sampled, done.traces, done.archived) == (3, 2, 1, 2)
    assert done.rejects == 3
    assert replace(preview, erased=True) == done
    assert {secret: tables_holding(ws, secret) for secret in SECRETS} == {s: set() for s in SECRETS}
    assert {s: files_holding(s, *folders) for s in SECRETS} == {s: set() for s in SECRETS}

    assert rollups.pipelines(ws.db) == counts
    assert weekly_history(ws, "default") == verdicts
    after = weekly_report(ws, "default", WEEK)
    assert (after.metrics, after.answers) == (report.metrics, report.answers)
    assert {note.text for note in after.notes} == {"As [erased] asked"}
    assert ws.db.value("SELECT count(*) FROM requests WHERE extra->>'user_id' = 'someone'") == 10
    assert ws.db.column("SELECT request_id FROM requests WHERE feedback = 'up'") == [f"{WEEK}-0"]
    assert ws.db.value("SELECT count(*) FROM rejects") == 1
    assert tables_holding(ws, "Shared text.")
    [kept] = (tmp_path / "archive").glob("requests-*")
    assert pq.read_table(kept)["retrieved_texts"].to_pylist() == [["kept text"]]
    [incident] = [one for one in list_incidents(ws) if one.signal == "scores"]
    assert incident.title == "Scores fell in user_id=[erased]"
    assert ([one.request_id for one in incident.examples], incident.pair) == ([f"{WEEK}-0"], [])
    assert (incident.sources, incident.passages) == (["[erased]", "help.md"], ["[erased]", "d1"])
    assert replay(ws, None, NOW).passed


def test_an_erasure_that_is_cut_short_again_and_again_leaves_nothing(full, erase, tmp_path):
    ws, write_lock, writes = full, full.db._engine.write_lock, iter(())

    def failing(arriving=None):
        if next(writes, None) is None:
            raise KeyboardInterrupt
        return write_lock(arriving)

    counts, ws.db._engine.write_lock = rollups.pipelines(ws.db), failing
    for allowed in range(2, 100, 7):
        writes = iter(range(allowed))
        with suppress(KeyboardInterrupt):
            finish(ws, NOW) if history(ws) else erase(ws, user=USER)
            break
    assert history(ws)[0]["finished_at"]
    assert not any(files_holding(s, ws, tmp_path / "archive") for s in SECRETS)
    assert not any(tables_holding(ws, secret) for secret in SECRETS)
    assert rollups.pipelines(ws.db) == counts


def test_a_wide_archive_is_searched_in_the_least_memory(tmp_path, erase):
    wide = json.dumps({"user_id": USER, "trace": "x" * 70_000})
    rows = pa.Table.from_pylist([{"timestamp": NOW}] * 1_000, RECORD)
    archive(tmp_path, "requests", NOW, rows.append_column("extra", pa.repeat(wide, len(rows))))
    retention = {"days": 30, "archive_dir": tmp_path}
    settings = Settings(
        data_dir=tmp_path / "data", store={"memory_limit_mb": 128}, retention=retention
    )
    with open_workspace(settings) as ws:
        assert erase(ws, user=USER).archived == 1_000


@pytest.mark.embedded_only
def test_a_workbook_keeps_the_marks_on_its_other_rows(ws, erase):
    requests = week_of_requests(count=3, retrieved_doc_ids=["d1"], retrieval_scores=None)
    store(ws, [*requests[:2], theirs(requests[2], 1)], AFTER_WEEK)
    draw_due_weeks(ws, AFTER_WEEK)
    [path] = (ws.settings.data_dir / "exports").iterdir()
    book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()))
    header, *rows = book["Review"].rows
    for row in rows:
        row[[cell.value for cell in header].index("relevant")].value = "yes"
    book.save(path)

    assert erase(ws, user=USER).sheets == [path]

    imported = send(ws, path.read_bytes())
    assert (imported.requests, imported.weeks[0].verdict) == (2, "learning")


def test_a_file_that_cannot_be_searched_is_named_and_the_rest_is_erased(ws, erase, tmp_path):
    ws = configured(ws, retention={"days": 30, "archive_dir": tmp_path})
    (damaged := tmp_path / "requests-2026-01-01-0.parquet").write_bytes(b"cut short")
    store(ws, [record(user_id=USER)], NOW)
    with pytest.raises(InputError, match=f"not finished(.|\n)*{damaged.name}"):
        erase(ws, user=USER)
    assert not files_holding(USER, ws)
    assert history(ws)[0]["finished_at"] is None
    damaged.unlink()
    finish(ws, NOW)
    assert history(ws)[0]["finished_at"]
