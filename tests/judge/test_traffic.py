"""The share of all traffic: its draw, its alert and its page. tests/models runs the models."""

import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from pydantic import ValidationError

from benchmarks.faithfulness_alerts import HEALTHY_DAYS, alerts, simulated
from monitor.alerts.events import firing, history
from monitor.config.judge import USUAL_RERANKER, JudgeSettings
from monitor.errors import RagmonError
from monitor.exporter.judge import collect
from monitor.judge.jobs import TrafficGrader
from monitor.judge.local import traffic
from monitor.judge.local.alerting import post_traffic_alerts
from monitor.judge.series import series_of
from monitor.store.traffic import retention, traffic_grades
from monitor.store.traffic.traffic_grades import Share
from tests.support.workspace import configured, record, store, write_records

NOW = datetime(2026, 3, 20, tzinfo=UTC)
DAY = timedelta(days=1)
LOCAL = {"local_model": "some/model"}
JUDGE = series_of(JudgeSettings(**LOCAL)).name()
ANSWER = "Hello 😀! Refunds are <b>instant</b>. They are free."


@pytest.fixture
def ws(ws):
    return configured(ws, judge=LOCAL)


def requests(count, start, span=DAY, **fields):
    moments = (start + span * n / count for n in range(count))
    return [record(timestamp=at, request_id=f"{at}", **fields) for at in moments]


def drawn(ws, per_day, judge=JUDGE):
    return traffic_grades.draw(ws.db, Share(judge, per_day), NOW - 9 * DAY, NOW, range(1, 10**9))


def mark_graded(ws, seqs, **fields):
    keys = ws.db.rows("SELECT seq, pipeline, timestamp FROM request_log WHERE seq IN ?", [seqs])
    traffic.save(ws, [key | {"judge": JUDGE} | fields for key in keys])


def test_the_draw_is_bounded_for_each_pipeline_and_even_over_the_day(ws):
    store(ws, requests(9000, NOW - 3 * DAY, 3 * DAY) + requests(30, NOW - DAY, pipeline="small"))
    mark_graded(ws, drawn(ws, 300))
    assert drawn(ws, 300) == []
    assert len(traffic_grades.local_scores(ws.db, "small", NOW - DAY, NOW)) == 30
    for half in (NOW - DAY, NOW - DAY / 2):
        assert 110 < len(traffic_grades.local_scores(ws.db, "default", half, half + DAY / 2)) < 190
    assert len(drawn(ws, 300, "another model")) > 900


def test_a_burst_cannot_take_more_than_its_part(ws):
    for second in range(12):
        start = NOW - timedelta(seconds=100 - second)
        store(ws, requests(int(10 * 1.5**second), start, timedelta(seconds=1)))
        mark_graded(ws, drawn(ws, 40) or [0])
    assert ws.db.value("SELECT count(*) FROM traffic_grades") == 15


def test_a_grade_goes_with_its_request_even_one_erased_while_it_was_graded(ws):
    store(ws, requests(2, NOW - DAY))
    work = traffic.next_due(ws, NOW, (NOW - DAY, NOW))
    rows = [each.key | {"judge": JUDGE} for each in work.requests]
    traffic.save(ws, rows)
    retention.delete_requests(ws.db, retention.choose_requests(ws.db, NOW - DAY / 2, 9, False))
    assert ws.db.column("SELECT seq FROM traffic_grades") == [2]
    traffic.save(ws, rows)
    assert ws.db.column("SELECT seq FROM traffic_grades") == [2]


def test_forget_removes_a_persons_grades(ragmon, tmp_path, data_dir):
    from monitor.config.settings import Settings
    from monitor.store.opening import open_store

    records = requests(1, NOW, user_id="ann") + requests(1, NOW + DAY, user_id="bob")
    ragmon("ingest", write_records(tmp_path / "log.jsonl", records))
    with open_store(Settings(data_dir=data_dir)) as db:
        db.execute(
            "INSERT INTO traffic_grades BY NAME SELECT seq, pipeline, timestamp FROM requests"
        )
    assert ragmon("forget", "--user", "ann", "--yes").status == 0
    assert ragmon("sql", "SELECT seq FROM traffic_grades", "--json").json == [{"seq": 2}]


def grade_day(ws, day, faithful, repeated=False):
    """Of 200 answers on the day that ends `day` days after NOW."""
    end = NOW + day * DAY
    rows = [
        {
            "seq": 1000 * (day + 20) + n,
            "pipeline": "default",
            "timestamp": end - DAY * (n + 1) / 201,
        }
        | {"judge": JUDGE, "outcome": "graded", "faithfulness": float(n % 10 < faithful * 10)}
        for n in range(200)
    ]
    same = [repeated and not row["faithfulness"] for row in rows]
    keyed = [r | {"repeat_key": 0 if s else r["seq"]} for r, s in zip(rows, same, strict=True)]
    ws.db.insert("traffic_grades", keyed)
    post_traffic_alerts(ws, end)
    return [event.kind for event in reversed(history(ws))]


@pytest.fixture
def healthy(ws):
    store(ws, requests(1, NOW - DAY))
    for day in range(-4, 1):
        assert grade_day(ws, day, 0.9) == []
    return ws


def test_a_fall_alerts_within_a_day_once_and_resolves_on_recovery(healthy):
    assert grade_day(healthy, 1, 0.6) == ["firing"]
    [alert] = firing(healthy)
    assert (alert.severity, alert.pipeline) == ("alert", "default")
    assert "0.60 over 200 different answers" in alert.message.lines[0]
    assert "against 0.90" in alert.message.lines[0]
    seq = int(alert.message.links[0][1].removeprefix("/requests/"))
    assert traffic_grades.of_request(healthy.db, seq)["faithfulness"] == 0
    for day in range(2, 9):
        assert grade_day(healthy, day, 0.6) == ["firing"]
    assert grade_day(healthy, 9, 0.9) == ["firing", "resolved"]


def test_an_earlier_fault_does_not_hide_the_next(healthy):
    for day, faithful in enumerate([0.3, 0.9, 0.9], 1):
        grade_day(healthy, day, faithful)
    assert grade_day(healthy, 4, 0.7) == ["firing", "resolved", "firing"]


def test_one_answer_given_many_times_is_no_fall(healthy):
    assert grade_day(healthy, 1, 0.5, repeated=True) == []


def test_an_alert_stays_while_nothing_is_graded_and_ends_with_its_judge(healthy):
    grade_day(healthy, 1, 0.5)
    post_traffic_alerts(healthy, NOW + 5 * DAY)
    assert firing(healthy)
    post_traffic_alerts(configured(healthy, judge={"local_model": "other/model"}), NOW + 5 * DAY)
    assert "judge was changed" in history(healthy)[0].message.lines[0]
    assert not firing(healthy)


def test_simulated_healthy_traffic_is_quiet_and_a_fall_shows_in_a_day():
    rng = np.random.default_rng(1)
    assert not list(alerts(simulated(rng, 500, 60), 0, 60, every_hours=6))
    for _ in range(5):
        fallen = simulated(rng, 500, HEALTHY_DAYS + 1, fall=0.2)
        assert list(alerts(fallen, HEALTHY_DAYS, HEALTHY_DAYS + 1, every_hours=4))


def test_what_was_drawn_is_counted_by_outcome(healthy):
    [sample] = [s for s in collect(healthy, NOW) if s.metric.name == "ragmon_graded_requests"]
    assert sample.value == 200


def test_the_page_shows_unsupported_sentences_of_the_answer_that_was_graded(ws, serve):
    store(ws, requests(2, NOW, answer=ANSWER))
    claims = [
        {"start": 9, "stop": 36, "supported": False},
        {"start": 37, "stop": 51, "supported": True},
    ]
    key = traffic.repeat_key(record()["query"], ANSWER)
    mark_graded(ws, [1], claims=claims, outcome="graded", repeat_key=key, passage_relevance=0.25)
    mark_graded(ws, [2], claims=claims, outcome="graded", repeat_key=key + 1)
    site = serve()
    card = site.open("/requests/1").text.partition('id="grade"')[2].partition("</section>")[0]
    assert "1 of 2 claims" in card and "0.25" in card and "free" not in card
    assert ">Refunds are &lt;b&gt;instant&lt;/b&gt;.<" in card
    assert 'id="grade"' not in site.open("/requests/2").text


def test_without_the_extra_it_is_named_and_nothing_is_stored(ws, ragmon, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    store(ws, requests(1, NOW - DAY, answer=ANSWER))
    grader = TrafficGrader()
    for at in (NOW, NOW + timedelta(hours=1)):
        with pytest.raises(RagmonError, match=r"judge.local_model needs .*'\.\[models\]'"):
            grader.step(ws, at)
    assert [alert.severity for alert in firing(ws)] == ["notice"]
    assert drawn(ws, 100) == [1]
    monkeypatch.setenv("RAGMON_JUDGE__LOCAL_MODEL", "some/model")
    assert "[models]" in ragmon("check").out


def test_settings_choose_the_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    in_folder = JudgeSettings(local_model="./nli")
    assert (in_folder.local_model, in_folder.reranker) == (str(tmp_path / "nli"), None)
    assert JudgeSettings(**LOCAL).reranker == USUAL_RERANKER
    assert JudgeSettings(**LOCAL, relevance_model="off").reranker is None
    assert not JudgeSettings(local_model="").enabled
    with pytest.raises(ValidationError, match="not both"):
        JudgeSettings(**LOCAL, base_url="http://127.0.0.1:1/v1", model="m")


def test_a_level_that_lasts_two_weeks_becomes_the_baseline(healthy):
    for day in range(1, 19):
        said = grade_day(healthy, day, 0.6)
    assert said == ["firing", "resolved"]
    assert "now the baseline" in history(healthy)[0].message.lines[0]
