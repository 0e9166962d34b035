"""The field `answer_scores`, from each way in to each way out."""

import json
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.erasure.forgetting import forget
from monitor.exporter.answer_scores import collect
from monitor.insights.answer_scores import MOST_NAMES, score_series
from monitor.store.traffic import answer_scores, browsing
from monitor.store.traffic.append import Counts
from tests.support.workspace import configured, record, store, write_records

NOW = datetime(2026, 3, 4, 12, tzinfo=UTC)
DAY = timedelta(days=1)
MIXED = {"a": 1, "b": True, "c": "0.5", "word": "good", "none": None, "list": [1], "nan": "NaN"}
MIXED |= {"": 1, "x" * 129: 1, "huge": 1e300}
USABLE = {"a": 1, "b": 1, "c": 0.5}
SCORES = "SELECT request_id, answer_scores FROM requests"


def scores_of(ws, request_id="r"):
    seq = ws.db.value("SELECT seq FROM request_log WHERE request_id = ?", [request_id])
    return browsing.request(ws.db, seq)["answer_scores"]


def late(scores, request_id="r", **more):
    return {"request_id": request_id, "answer_scores": scores} | more


def stored(ragmon):
    return {row["request_id"]: row["answer_scores"] for row in ragmon("sql", SCORES, "--json").json}


def test_logged_and_late_scores_are_read_alike(ws):
    store(ws, [record(request_id="logged", answer_scores=MIXED), record(request_id="r")])
    assert store(ws, [late(MIXED)]) == Counts(stored=1)
    assert scores_of(ws, "logged") == scores_of(ws) == USABLE


@pytest.mark.parametrize("bad", [3, "good", [1, 2], {}, {"a": {"b": 1}}])
def test_a_bad_score_costs_neither_a_request_nor_a_thumb(ws, bad):
    records = [record(request_id="r", answer_scores=bad), late(bad, feedback="down"), late(bad)]
    assert store(ws, records) == Counts(stored=2, rejected=1)
    row = ws.db.row("SELECT feedback, extra FROM requests")
    assert (row["feedback"], json.loads(row["extra"])) == ("down", {"answer_scores": bad})
    assert scores_of(ws) is None
    assert "answer_scores: must be an object" in ws.db.value("SELECT reason FROM rejects")


def test_the_latest_of_each_name_counts_in_whatever_order_request_and_scores_come(ws):
    store(ws, [late({"early": 1, "b": 1}), {"request_id": "r", "feedback": "down"}])
    store(ws, [record(request_id="r", answer_scores={"a": 0, "b": 0, "c": 0})])
    store(ws, [late({"c": 3}, pipeline="default"), late({"a": 9}, pipeline="other")])
    assert store(ws, [late({"b": 2, "c": 2}), late({"b": 2})]) == Counts(stored=1, duplicates=1)
    assert scores_of(ws) == {"early": 1, "a": 0, "b": 2, "c": 3}
    assert ws.db.value("SELECT feedback FROM requests") == "down"


@pytest.mark.parametrize("unmapped", [{"Question": "Why?"}, {"rag": {"asked": "Why?"}}])
def test_a_request_that_lacks_its_mapping_is_not_taken_for_late_scores(ws, unmapped):
    assert store(ws, [late({"a": 1}, **unmapped)]) == Counts(rejected=1)


def test_the_mapping_and_privacy_apply(ws):
    mapping = {"answer_scores": {"tone": "evals.tone", "secret": "evals.s"}}
    ws = configured(ws, mapping=mapping, privacy={"drop": ["answer_scores.secret"]})
    store(ws, [record(request_id="r", evals={"tone": "4,5", "s": 1}, answer_scores={"a": 1})])
    assert scores_of(ws) == {"a": 1, "tone": 4.5}
    store(ws, [{"request_id": "r", "evals": {"tone": 2, "s": 1}}])
    assert scores_of(ws) == {"a": 1, "tone": 2}
    ws = configured(ws, mapping={"answer_scores": "evals"}, privacy={"redact": ["email"]})
    store(ws, [{"request_id": "r", "evals": {"ann@example.org": 1}}])
    assert scores_of(ws) == {"a": 1, "tone": 2, "[email]": 1}


def test_files_of_requests_and_of_late_scores(ragmon, tmp_path):
    (tmp_path / "a.csv").write_text(
        "request_id,query,retrieved_doc_ids,Answer Scores,answer_scores.Tone\n"
        '1,q,d,"{""a"": 0.5}","3,5"\n2,q,d,a=1; b=TRUE,\n3,q,d,,\n4,q,d,n/a?,\n'
    )
    (tmp_path / "late.csv").write_text("request_id,answer_scores.a\n1,0.25\n")
    columns = {"request_id": ["5"], "query": ["q"], "retrieved_doc_ids": [["d"]]}
    pq.write_table(pa.table(columns | {"answer_scores": [{"a": 2, "b": None}]}), tmp_path / "b.pq")
    for name in ("a.csv", "late.csv", "late.csv", "b.pq"):
        assert ragmon("ingest", tmp_path / name, "--json").json["rejected"] == 0
    expected = {"1": {"a": 0.25, "Tone": 3.5}, "2": {"a": 1, "b": 1}, "5": {"a": 2}}
    assert stored(ragmon) == expected | {"3": None, "4": None}
    for column in ("r.answer_scores", "r", "COLUMNS('_scores')"):
        assert "0.25" in ragmon("sql", f"SELECT {column} FROM requests r", "--json").out


def test_what_the_release_stored_is_read_and_its_queries_still_work(released, ragmon, tmp_path):
    logged = record(request_id="r", timestamp=NOW, answer_scores={"a": 0.5, "why": "fine"})
    thumb = {"request_id": "r", "feedback": "up"}
    released("ingest", write_records(tmp_path / "old.jsonl", [logged, thumb]))
    ragmon("ingest", write_records(tmp_path / "late.jsonl", [late({"b": 1})]))
    assert stored(ragmon) == {"r": {"a": 0.5, "b": 1}}
    old = """
        SELECT extra->'answer_scores'->>'why' AS answer_scores, min(feedback) AS thumb
        FROM requests GROUP BY answer_scores
    """
    assert ragmon("sql", old, "--json").json == [{"answer_scores": "fine", "thumb": "up"}]


def test_scores_outlive_a_backup_and_return_from_the_archive(ragmon, tmp_path, monkeypatch):
    old = {"timestamp": "2020-01-01T00:00:00Z"}
    records = [record(request_id="r", answer_scores={"a": 1, "why": "fine"}, user_id="u", **old)]
    records += [record(request_id="none", **old), late({"a": 2, "b": 3})]
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", records))
    expected = {"r": {"a": 2, "b": 3}, "none": None}
    assert ragmon("backup", tmp_path / "backup").status == 0
    monkeypatch.setenv("RAGMON_DATA_DIR", str(tmp_path / "restored"))
    assert ragmon("restore", tmp_path / "backup").status == 0
    assert stored(ragmon) == expected

    monkeypatch.setenv("RAGMON_RETENTION__DAYS", "30")
    monkeypatch.setenv("RAGMON_RETENTION__ARCHIVE_DIR", str(tmp_path / "archive"))
    assert ragmon("prune", "--json").json["requests"] == 2
    monkeypatch.setenv("RAGMON_DATA_DIR", str(tmp_path / "again"))
    ragmon("ingest", *(tmp_path / "archive").iterdir())
    assert stored(ragmon) == expected
    extras = ragmon("sql", "SELECT extra FROM requests ORDER BY request_id", "--json").json
    whole = {"user_id": "u", "answer_scores": {"a": 2, "why": "fine", "b": 3}}
    assert [row["extra"] for row in extras] == [None, whole]


def test_forget_takes_late_scores_and_keeps_them_out(ws):
    store(ws, [record(request_id="r", user_id="ann"), late({"a": 1}), late({"b": 1})], NOW)
    forget(ws, {"user": ["ann"]}, "admin", NOW + DAY, confirmed=True)
    store(ws, [late({"c": 1})])
    assert ws.db.value("SELECT count(answer_scores) FROM late_feedback") == 0


def test_means_are_by_the_time_of_the_request_and_missing_is_not_zero(ws, serve):
    at = datetime.now(UTC)
    records = [record(request_id=n, timestamp=at, answer_scores={"<b>": n}) for n in (1, 2)]
    store(ws, [*records, record(request_id="r", timestamp=at), record(timestamp=at)])
    store(ws, [record(request_id="old", timestamp=at - 3 * DAY), late({"<b>": 90}, "old")])
    store(ws, [late({"<b>": 6})])
    grade = {"seq": 1, "pipeline": "default", "timestamp": at, "judge": "m", "faithfulness": 0.5}
    ws.db.insert("traffic_grades", [grade])
    assert {(one.metric.name, *one.labels[1:]): one.value for one in collect(ws, at)} == {
        ("ragmon_recent_answer_score", "logged", "<b>"): 3,
        ("ragmon_recent_scored_answers", "logged", "<b>"): 3,
        ("ragmon_recent_answer_score", "local", "faithfulness"): 0.5,
        ("ragmon_recent_scored_answers", "local", "faithfulness"): 1,
    }
    site = serve()
    overview = site.open("/").text
    assert "&lt;b&gt; over time, between 3 and 90" in overview
    assert "Local model 0.5" in overview
    assert "<bdi>&lt;b&gt;</bdi></dt><dd>6" in site.open("/requests/3").text


def test_names_are_bounded_and_a_large_period_is_sampled(ws, monkeypatch):
    monkeypatch.setattr(answer_scores, "MOST_READ", 500)
    scores = [{"common": n % 2, f"rare-{n}": 1} for n in range(2_000)]
    store(ws, [record(request_id=n, timestamp=NOW, answer_scores=s) for n, s in enumerate(scores)])
    series = score_series(ws, "default", NOW, NOW + DAY, DAY)
    assert (len(series), series[0].name) == (MOST_NAMES, "common")
    assert series[0].steps[0].mean == pytest.approx(0.5, abs=0.08)
    assert series[0].steps[0].count == pytest.approx(2_000, rel=0.15)
