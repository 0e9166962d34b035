"""How the work is shared out, on workspaces that each open the store as a replica does."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from monitor.alerts.message import Message
from monitor.alerts.outbox import deliver
from monitor.alerts.transitions import announce
from monitor.drift import analysis, marks, operations
from monitor.drift.leases import analysis_paused, pipelines_leased
from monitor.erasure import forgetting
from monitor.errors import InputError, StoreUnavailable
from monitor.exporter import traffic as traffic_metrics
from monitor.exporter.registry import Exporter
from monitor.operate.retention import prune
from monitor.review.jobs import draw_due_weeks
from monitor.scheduling import Job, JobRunner
from monitor.store.state import drift_arrivals, drift_state, uptime
from monitor.store.state.jobs import last_runs
from monitor.subjects import USER
from monitor.uptime import time_up, times_down
from monitor.workspace import Membership
from tests.drift.scenes import only_alert, sent, traffic, when
from tests.support.daemon import eventually
from tests.support.review import WEEK, week_of_requests
from tests.support.workspace import record, store

MONDAY = datetime(2026, 12, 7, 9, tzinfo=UTC)
SECOND, MINUTE = timedelta(seconds=1), timedelta(minutes=1)
FOLLOWER = Membership(replicas=2, rank=1, leads_until=0)


@pytest.fixture
def pair(open_replica):
    leader, follower = open_replica(), open_replica()
    leader.membership, follower.membership = Membership(replicas=2), FOLLOWER
    return leader, follower


@contextmanager
def held_elsewhere(lease):
    """In another thread, since a thread may take its own lease again."""
    taken, done = threading.Event(), threading.Event()

    def hold():
        with lease:
            taken.set()
            done.wait()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(hold)
        try:
            assert taken.wait(60)
            yield
        finally:
            done.set()


def test_only_the_leader_runs_a_job_and_the_next_one_does_not_repeat_it(pair):
    (leader, follower), ran = pair, []
    weekly = Job("weekly", lambda ws, now: ran.append(("weekly", now)), cron="0 9 * * 1")
    often = Job("often", lambda ws, now: ran.append(("often", now)))
    runners = [JobRunner(follower), JobRunner(leader)]

    def turn(now):
        ran.clear()
        for runner in runners:
            for job in (weekly, often):
                runner.run_if_due(job, now)
        return [name for name, _ in ran]

    assert turn(MONDAY) == ["weekly", "often"]
    # As in a hand-over, when the old leader has not noticed yet.
    follower.membership = leader.membership
    with held_elsewhere(leader.db.lease("job often")):
        assert turn(MONDAY + SECOND) == []
    assert turn(MONDAY + timedelta(weeks=1)).count("weekly") == 1
    runners.reverse()
    assert turn(MONDAY + timedelta(weeks=2)).count("weekly") == 1


def test_a_job_that_fails_on_one_replica_is_failing_until_it_works_there(pair):
    broken = {id(pair[1])}

    def run(ws, now):
        if id(ws) in broken:
            raise InputError("no way to the lake")

    runners, job = list(map(JobRunner, pair[::-1])), Job("each", run, on_every_replica=True)
    errors = []
    for second in range(0, 200, 20):
        if second == 140:
            broken.clear()
        for runner in runners:
            runner.run_if_due(job, MONDAY + second * SECOND)
        errors.append(last_runs(pair[0].db)["each"].error)
    assert errors == ["no way to the lake"] * 7 + [None] * 3


def test_a_message_is_sent_once_though_postgres_cannot_record_that(
    open_replica, shared_store, postgres, slack
):
    ws = open_replica(slack={"webhook_url": slack.webhook_url})
    outbox = shared_store["postgres_url"].rpartition("%3D")[2] + ".outbox"
    announce(ws, "news", Message("News"), pipeline=None, now=MONDAY)
    deliver(ws, MONDAY, only=[])
    postgres.rows(f"CREATE TABLE {outbox}_pin (id bigint REFERENCES {outbox})")
    postgres.rows(f"INSERT INTO {outbox}_pin SELECT stored_row FROM {outbox}")
    for _ in range(2):
        with pytest.raises(StoreUnavailable):
            deliver(ws, MONDAY)
    postgres.rows(f"DROP TABLE {outbox}_pin")
    deliver(ws, MONDAY)
    assert (len(slack.messages), ws.db.value("SELECT count(*) FROM outbox")) == (1, 0)


def test_the_cluster_is_down_only_while_every_replica_is(ws):
    for start, end in [(0, 20), (10, 40), (30, 50), (60, 70), (65, 80)]:
        uptime.record(ws.db, MONDAY + start * MINUTE, MONDAY + end * MINUTE)
    now = MONDAY + 80 * MINUTE
    assert times_down(ws.db, MONDAY, now, now) == [(MONDAY + 50 * MINUTE, MONDAY + 60 * MINUTE)]
    assert [time_up(ws.db, MONDAY + at * MINUTE) / MINUTE for at in (45, 55, 80)] == [45, 0, 20]


def test_each_replica_analyses_its_share_and_none_what_is_leased(pair):
    leader, follower = pair
    store(leader, [record(pipeline=name) for name in "abc"], MONDAY)
    with held_elsewhere(pipelines_leased(follower.db, ["c"], wait=True)):
        assert analysis.analyse(leader, MONDAY, in_rounds=True) == ["a"]
        with ThreadPoolExecutor(1) as pool:
            pool.submit(marks.add, follower, "Deployed", MONDAY, "a").result(60)
    with held_elsewhere(analysis_paused(leader.db)):
        assert analysis.analyse(follower, MONDAY, in_rounds=True) == []
    assert analysis.analyse(follower, MONDAY, in_rounds=True) == ["b"]
    follower.membership = Membership()
    assert analysis.analyse(follower, MONDAY, in_rounds=True) == ["c"]
    assert not any(drift_arrivals.pipelines(leader.db).values())


def test_what_the_leader_notes_during_anothers_analysis_is_not_lost(pair, monkeypatch):
    (leader, follower), refresh = pair, analysis._refresh

    def interrupted(ws, stale, *more):
        if ws is follower:
            store(leader, [record(pipeline="b", timestamp=MONDAY - MINUTE)], MONDAY)
            operations.watch(leader, MONDAY)
        refresh(ws, stale, *more)

    store(leader, [record(pipeline=name) for name in "ab"], MONDAY)
    operations.watch(leader, MONDAY)
    monkeypatch.setattr(analysis, "_refresh", interrupted)
    operations.watch(follower, MONDAY)
    assert drift_arrivals.pipelines(leader.db) == {"a": False, "b": True}
    assert not drift_state.progress(leader.db)["b"].unread


def test_a_fault_is_one_incident_and_one_alert_though_its_pipeline_changes_hands(pair):
    stream = traffic()
    parts = [(3,), (0.5, "few_dims"), (0.25, "few_dims"), (0.25, "few_dims")]
    for turn, part in enumerate(parts):
        records = list(stream.records(*part))
        now = when(records[-1])
        store(pair[turn % 2], records, now)
        for number, ws in enumerate(pair):
            ws.membership = Membership(2, (number + turn) % 2, ws.membership.leads_until)
            operations.watch(ws, now)
    assert only_alert(operations.list_incidents(pair[1])).ended_at is None
    assert sent(pair[0]) == ["firing"]


def test_a_leader_that_returns_does_not_count_what_another_has_counted(pair):
    ws, leading = pair[0], pair[0].membership
    count = b'ragmon_latency_seconds_count{embedding_model="",pipeline="default",stage="total"} '

    def post_and_await(requests, total):
        store(ws, [record(total_latency_ms=5) for _ in range(requests)])
        eventually(lambda: count + total in exporter.scrape())

    with Exporter(ws, [traffic_metrics.collector()]) as exporter:
        post_and_await(1, b"1.0")
        ws.membership = FOLLOWER
        assert count not in exporter.scrape()
        eventually(lambda: exporter._cached[0].was_anothers)
        store(pair[1], [record(total_latency_ms=5) for _ in range(10)])
        ws.membership = leading
        assert count not in exporter.scrape()
        post_and_await(0, b"1.0")
        post_and_await(2, b"3.0")


def test_a_replica_leaves_no_workbook_that_nobody_could_find_or_erase(pair):
    store(pair[0], week_of_requests(count=5))
    for ws in pair:
        draw_due_weeks(ws, WEEK.end(UTC) + MINUTE)
        assert [path.name[:8] for path in ws.settings.data_dir.rglob("*")] == ["scratch-"]
    assert sent(pair[1]) == ["announcement"]


def test_an_erasure_is_not_finished_by_a_machine_that_lacks_the_archive(open_replica, tmp_path):
    archive, unmounted = tmp_path / "archive", tmp_path / "unmounted"
    replica, laptop = open_replica(retention={"days": 30, "archive_dir": archive}), open_replica()
    store(replica, [record(user_id="ada", timestamp=MONDAY - timedelta(days=60))], MONDAY)
    assert prune(replica, MONDAY).requests == 1
    archive.rename(unmounted)
    found = forgetting.forget(laptop, {USER: ["ada"]}, "me", MONDAY, confirmed=True)
    assert "not finished" in found.warnings[-1]
    assert forgetting.history(laptop)[0]["finished_at"] is None
    unmounted.rename(archive)
    assert forgetting.finish(replica, MONDAY).archived == 1
    assert forgetting.history(laptop)[0]["finished_at"] == MONDAY
