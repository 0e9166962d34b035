"""However the records arrive, the incidents are the same."""

from datetime import timedelta
from functools import cache

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from monitor.alerts.events import history
from monitor.config.settings import Settings
from monitor.drift import analysis, operations, scan_workers
from monitor.errors import RagmonError
from monitor.replay.known_answers import watch_known_answers
from monitor.store.state import drift_state
from monitor.store.traffic import rollups
from monitor.workspace import open_workspace
from tests.drift.scenes import LATER, backfill, changed, only_alert, traffic, when
from tests.support.workspace import record, store


@cache
def story():
    stream = traffic(tenants=4, per_day=700)
    return [
        *stream.records(4, embedding_model="small"),
        *stream.records(1, "lost20", embedding_model="small"),
        *stream.records(2, embedding_model="small"),
        *list(stream.records(1, embedding_model="small"))[400:],
        *stream.records(3, embedding_model="large"),
        *stream.records(1, "near_dups", only_tenant=1, embedding_model="large"),
    ]


def told(incidents):
    """All but the numbers that depend on the order of arrival."""
    return [
        (
            one.model_dump(exclude={"id", "examples", "pair", "findings"}),
            [example.request_id for example in one.examples + one.pair],
            [
                finding.model_dump(exclude={"evidence": {"examples", "pair"}})
                for finding in one.findings
            ],
        )
        for one in incidents
    ]


@pytest.fixture(scope="module")
def at_once(tmp_path_factory):
    with open_workspace(Settings(data_dir=tmp_path_factory.mktemp("at_once"))) as ws:
        incidents = backfill(ws, story())
    assert [one.signal for one in incidents] == [
        "silent_passages",
        "traffic_stopped",
        "model_change",
        "near_duplicates",
    ]
    return told(incidents)


def test_a_live_run_finds_what_a_backfill_does_and_keeps_its_incident_ids(ws, at_once):
    ids = {}
    for start in range(0, len(story()), 310):
        batch = story()[start : start + 310]
        store(ws, batch, when(batch[-1]))
        operations.watch(ws, when(batch[-1]))
        for incident in operations.list_incidents(ws):
            assert ids.setdefault(incident.detected_at, incident.id) == incident.id

    assert told(operations.list_incidents(ws)) == at_once
    assert len(ids) == len(at_once)


@settings(max_examples=2, phases=[Phase.generate])
@given(order=st.permutations(range(4)), held_back=st.integers(7, 400))
def test_files_in_any_order_with_late_records_and_restarts_give_the_same(
    tmp_path_factory, at_once, order, held_back
):
    late = story()[::held_back]
    rest = [record for place, record in enumerate(story()) if place % held_back]
    size = len(rest) // 4 + 1
    folder = tmp_path_factory.mktemp("pieces")
    for part in [*(rest[n * size : (n + 1) * size] for n in order), late[:-2], late[-2:]]:
        with open_workspace(Settings(data_dir=folder)) as ws:
            incidents = backfill(ws, part)

    assert told(incidents) == at_once


def test_the_daemon_works_off_a_backlog_in_rounds_and_sends_none_of_what_ended(
    ws, at_once, monkeypatch
):
    monkeypatch.setattr(analysis, "_MOST_A_ROUND", 1_000)
    now = when(story()[-1])
    store(ws, story(), now)

    rounds = next(number for number in range(1, 50) if operations.watch(ws, now))

    assert rounds > 5
    assert told(operations.list_incidents(ws)) == at_once
    assert [event.kind for event in history(ws)] == ["firing"]


def test_pipelines_do_not_affect_one_another(ws, at_once):
    other = traffic(seed=3, per_day=300).records(12, pipeline="other")

    assert told(backfill(ws, story(), other)) == at_once


def test_workers_find_what_one_process_does_and_the_death_of_one_loses_nothing(
    ws, at_once, monkeypatch
):
    other = list(traffic(seed=3, per_day=300).records(4, pipeline="other"))
    for number, one in enumerate(other):
        # Only the store can tell a worker that these texts are no longer the same.
        text = "the text of {}" if number < 1_000 else "403 Forbidden"
        one["retrieved_texts"] = list(map(text.format, one["retrieved_doc_ids"]))
    store(ws, story() + other, LATER)
    start, started = scan_workers.start_worker, []

    def start_and_kill_the_second(module):
        started.append(start(module))
        if len(started) == 2:
            started[1].kill()
        return started[-1]

    monkeypatch.setattr(scan_workers, "_LEAST_A_WORKER", 1_000)
    monkeypatch.setattr(scan_workers, "cores", lambda: 3)
    monkeypatch.setattr(scan_workers, "start_worker", start_and_kill_the_second)
    with pytest.raises(RagmonError, match="ended with status -9"):
        operations.catch_up(ws, LATER)
    operations.catch_up(ws, LATER)

    assert [worker.returncode is not None for worker in started] == [True] * 4
    assert told(operations.list_incidents(ws, "default")) == at_once
    assert only_alert(operations.list_incidents(ws, "other")).detected_at >= when(other[1_000])


def test_small_pipelines_take_no_statements_of_their_own(ws, monkeypatch):
    statement, made = ws.db._statement, []
    monkeypatch.setattr(ws.db, "_statement", lambda tables: made.append(1) or statement(tables))
    for _ in range(2):
        store(ws, [record(pipeline=f"p{number}") for number in range(300)], LATER)
        made.clear()
        operations.catch_up(ws, LATER)
        watch_known_answers(ws)

        assert len(made) < 60
        assert sum(not one.stale_from for one in drift_state.progress(ws.db).values()) == 300


def test_a_round_with_nothing_new_writes_nothing(ws):
    backfill(ws, story())
    operations.watch(ws, LATER)
    commits = ws.db.commits

    operations.watch(ws, LATER + timedelta(hours=1))

    assert ws.db.commits == commits


def test_a_fault_in_the_last_few_requests_of_a_file_is_judged(ws):
    nothing = {"retrieved_doc_ids": [], "retrieval_scores": []}
    records = list(traffic().records(3))

    incidents = backfill(ws, records[:-15], changed(records[-15:], lambda *_: nothing))

    assert only_alert(incidents).signal == "empty_results"


def test_stray_dates_neither_hide_a_fault_nor_look_like_stopped_traffic(ws):
    stream = traffic()
    healthy = list(stream.records(4))
    strays = [healthy[0] | {"timestamp": f"{year}-06-01T00:00:00Z"} for year in (2001, 2098)]
    backfill(ws, healthy, strays)

    assert [one.signal for one in backfill(ws, stream.records(0.3, "lost20"))] == [
        "silent_passages"
    ]


def test_requests_with_one_timestamp_are_taken_in_their_order_of_arrival(ws):
    stream = traffic()
    at = {"timestamp": "2026-03-02T10:00:00Z"}
    assert backfill(ws, stream.records(3, **at)) == []

    assert only_alert(backfill(ws, stream.records(0.3, "lost20", **at))).signal == "silent_passages"


def test_incidents_and_baselines_outlive_the_requests(ws):
    stream = traffic()
    records = [*stream.records(4), *stream.records(1, "lost20"), *stream.records(5)]
    (old,) = backfill(ws, records)
    with ws.db.transaction():
        rollups.roll_up(ws.db)
        ws.db.execute("DELETE FROM request_log_padded WHERE timestamp < ?", [when(records[-2_500])])
    very_late = records[100] | {"request_id": "very-late"}

    incidents = backfill(ws, [very_late], stream.records(0.3, "near_dups"))

    assert incidents[0] == old
    assert [one.signal for one in incidents[1:]] == ["near_duplicates"]


def test_what_is_kept_stays_bounded(ws):
    stream = traffic(per_day=300)
    for _ in range(12):
        backfill(ws, stream.records(2))

    assert 2 <= ws.db.value("SELECT count(*) FROM drift_checkpoints") <= 5


def test_thumbs_that_arrive_later_count(ws):
    records = list(traffic().records(9))
    assert backfill(ws, records) == []
    thumbs = [
        {
            "request_id": r["request_id"],
            "feedback": "down" if n % (3 if n > 1_600 else 20) == 0 else "up",
        }
        for n, r in enumerate(records[::5])
    ]

    assert only_alert(backfill(ws, thumbs)).signal == "thumbs_down"


def test_heavy_traffic_is_sampled_the_same_way_live_and_in_a_backfill(ws, tmp_path):
    stream = traffic(per_day=600_000)
    records = [*stream.records(0.04), *stream.records(0.005, "lost20")]
    for start in range(0, len(records), 6_500):
        live = backfill(ws, records[start : start + 6_500])

    with open_workspace(Settings(data_dir=tmp_path / "at_once")) as other:
        assert told(backfill(other, records)) == told(live)
    assert only_alert(live).signal == "silent_passages"
