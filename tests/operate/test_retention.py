from datetime import UTC, datetime, timedelta
from itertools import islice

import pyarrow.parquet as pq
import pytest

from monitor.demo.story import Story
from monitor.demo.traffic import PIPELINE
from monitor.drift.operations import list_incidents
from monitor.errors import InputError
from monitor.operate import retention
from monitor.operate.jobs import jobs
from monitor.operate.retention import Pruned, prune
from monitor.review.report import weekly_report
from monitor.review.sampling import draw_sample
from monitor.scheduling import JobRunner
from monitor.store.state import review_state
from monitor.store.state.jobs import last_runs
from monitor.store.traffic import rollups
from monitor.weeks import Week
from tests.support.daemon import eventually
from tests.support.workspace import configured, record, store, write_records

NOW = datetime(2026, 6, 17, 15, 30, tzinfo=UTC)


def aged(days, name, **fields):
    return record(request_id=name, timestamp=NOW - timedelta(days=days), **fields)


def keeping(ws, days=30, **more):
    return configured(ws, retention={"days": days, **more}, review={"sample_size": 1})


def ids(ws):
    return ws.db.column("SELECT request_id FROM requests ORDER BY seq")


def texts(ws):
    return set(ws.db.column("SELECT text FROM passage_texts"))


def test_nothing_is_deleted_unless_retention_is_set(ws):
    assert "retention" not in [job.name for job in jobs(ws.settings)]
    with pytest.raises(InputError, match=r"Set retention\.days"):
        prune(ws, NOW)


def test_requests_go_at_the_first_midnight_after_their_time(ws):
    store(ws, [aged(31, "old"), aged(30.5, "same day"), aged(1, "new")], NOW)
    assert prune(keeping(ws), NOW) == Pruned(datetime(2026, 5, 18, tzinfo=UTC), requests=1)
    assert ids(ws) == ["same day", "new"]
    assert rollups.pipelines(ws.db)[0].requests == 3


def test_reports_and_incidents_read_the_same_once_their_traffic_is_gone(ws):
    story = Story(NOW)
    list(story.play(ws))
    report, incidents = weekly_report(ws, PIPELINE, story.broken_week), list_incidents(ws)

    pruned = prune(keeping(ws), NOW + timedelta(days=100))

    assert pruned.requests > 20_000
    assert ws.db.column("SELECT seq FROM requests ORDER BY seq") == ws.db.column(
        "SELECT seq FROM review_requests ORDER BY seq"
    )
    after = weekly_report(ws, PIPELINE, story.broken_week)
    # Thumbs are counted from the requests themselves, of which only the sample is left.
    assert (report.requests_kept > 3_000, after.requests_kept) == (True, 50)
    assert (after.documents.examined, after.documents.requests) == (50, report.documents.requests)
    for name in ("irrelevant", "missed", "also_missed"):
        then, now = (getattr(each.documents, name).documents for each in (report, after))
        assert [(d.name, d.failed, d.judged) for d in now] == [
            (d.name, d.failed, d.judged) for d in then
        ]
    counted = {"feedback": None, "requests_kept": None, "documents": None}
    assert vars(after) | counted == vars(report) | counted
    assert list_incidents(ws) == incidents


def test_numbers_are_not_given_out_twice_after_everything_has_expired(ws):
    store(ws, [aged(90, "a"), aged(90, "b")], NOW)
    prune(keeping(ws), NOW)
    store(ws, [aged(0, "c")], NOW)
    assert ws.db.column("SELECT seq FROM requests") == [3]


def test_weeks_that_downtime_left_unsampled_are_held_back(ws):
    store(ws, [aged(90, "sampled in time"), aged(50, "still to be sampled")], NOW)
    review_state.note_scheduled(ws.db, Week.containing(NOW - timedelta(days=60), UTC))
    prune(keeping(ws), NOW)
    assert ids(ws) == ["still to be sampled"]


def test_rejects_and_thumbs_expire_but_their_totals_and_a_sampled_thumb_stay(ws):
    then = NOW - timedelta(days=60)
    store(ws, [aged(60, "sampled"), b"old rubbish"], then)
    draw_sample(keeping(ws), "default", Week.containing(then, UTC), then)
    thumbs = [{"request_id": name, "feedback": "down"} for name in ("sampled", "gone", "last")]
    store(ws, [aged(60, "gone"), *thumbs], then)
    store(ws, [b"new rubbish"], NOW)

    pruned = prune(keeping(ws), NOW)

    assert (pruned.requests, pruned.rejects, pruned.feedback) == (1, 1, 1)
    assert ws.db.rows("SELECT request_id, feedback FROM requests") == [thumbs[0]]
    assert ws.db.column("SELECT payload FROM rejects") == [b"new rubbish"]
    assert ws.db.value("SELECT sum(records) FROM reject_totals") == 2


def test_a_text_goes_only_when_nothing_points_to_it(ws):
    def version(days, text):
        return aged(days, text, retrieved_doc_ids=["a"], retrieved_texts=[text])

    store(ws, [version(80, "sampled")], NOW)
    draw_sample(keeping(ws), "default", Week.containing(NOW - timedelta(days=80), UTC), NOW)
    store(ws, [version(60, "unused"), version(50, "returns"), version(5, "kept")], NOW)
    store(ws, [version(1, "current")], NOW)

    kept = keeping(ws)
    pruned = Pruned(retention.cutoff(kept, NOW))
    steps = retention.steps(kept, NOW, pruned)
    assert len(list(islice(steps, 3))) == 3
    store(ws, [version(2, "returns")], NOW)
    assert list(steps) == []

    assert pruned.texts == 1
    assert texts(ws) == {"sampled", "returns", "kept", "current"}


def test_the_archive_holds_whole_records_and_loads_again(ws, ragmon, tmp_path):
    full = aged(
        40,
        "007",
        answer="Choose Forgot password.",
        retrieval_scores=[0.9, None],
        retrieved_texts=["First passage", None],
        reranked_doc_ids=["b", "a"],
        tags={"tenant": "acme"},
        trace={"depth": 2},
    )
    thumb = {"request_id": "007", "feedback": "up"}
    store(ws, [full, aged(40, "bare"), aged(41, "earlier"), aged(1, "new"), thumb], NOW)
    store(ws, [b"\xff rubbish"], NOW - timedelta(days=40))
    folder = tmp_path / "archive"

    prune(keeping(ws, archive_dir=folder), NOW)

    names = sorted(path.name.rsplit("-", 1)[0] for path in folder.iterdir())
    assert names == ["rejects-2026-05-08", "requests-2026-05-07", "requests-2026-05-08"]
    [rejects] = folder.glob("rejects-*")
    assert pq.read_table(rejects)["payload"].to_pylist() == [b"\xff rubbish"]
    assert ragmon("ingest", *folder.glob("requests-*"), "--json").json["stored"] == 3
    [row] = ragmon("sql", "FROM requests WHERE request_id = '007'", "--json").json
    logged = full | {"timestamp": full["timestamp"].isoformat(), "feedback": "up"}
    assert row["extra"] == {"trace": logged.pop("trace")}
    assert logged.items() <= row.items()


def test_a_step_that_is_repeated_after_a_crash_leaves_one_copy(ws, tmp_path):
    store(ws, [aged(40, "a"), aged(40, "b")], NOW)
    kept = keeping(ws, archive_dir=tmp_path / "archive")
    retention.catch_up(ws, NOW)
    with pytest.raises(InterruptedError), ws.db.transaction():
        list(islice(retention.steps(kept, NOW, Pruned(retention.cutoff(kept, NOW))), 2))
        assert ids(ws) == []
        raise InterruptedError

    assert prune(kept, NOW).requests == 2
    assert pq.read_table(tmp_path / "archive")["request_id"].to_pylist() == ["a", "b"]


def test_nothing_is_deleted_while_the_archive_cannot_be_written(ws, tmp_path):
    store(ws, [aged(40, "old")], NOW)
    (tmp_path / "archive").write_text("a file in the way")
    kept = keeping(ws, archive_dir=tmp_path / "archive")
    [job] = (one for one in jobs(kept.settings) if one.name == "retention")
    runner = JobRunner(kept)

    def error_after_a_round():
        runner.run_if_due(job, NOW)
        return last_runs(ws.db)["retention"].error

    assert "as the archive" in eventually(error_after_a_round)
    assert ids(ws) == ["old"]
    (tmp_path / "archive").unlink()
    eventually(lambda: not error_after_a_round() and not ids(ws))


def test_the_daemon_prunes_by_itself(ragmon, start_daemon, tmp_path):
    old = record(request_id="old", timestamp="2020-01-01T00:00:00Z")
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", [old, record(request_id="new")]))
    start_daemon(retention__days=30)
    query = "SELECT request_id FROM requests"
    eventually(lambda: ragmon("sql", query, "--json").json == [{"request_id": "new"}])


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("DAYS", "7", "at least 21"),
        ("DAYS", "0", "at least 21"),
        ("ARCHIVE_DIR", "a", "needs days"),
    ],
)
def test_settings_that_would_harm_or_do_nothing_are_refused(
    ragmon, monkeypatch, variable, value, cause
):
    monkeypatch.setenv(f"RAGMON_RETENTION__{variable}", value)
    outcome = ragmon("prune")
    assert outcome.status == 2
    assert cause in outcome.err
