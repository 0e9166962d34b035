"""Replicas share a topic's partitions. tests/kafka has the faults that one reader meets alone."""

import itertools
import threading
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from kafka import TopicPartition

from monitor.config.settings import Settings
from monitor.errors import StoreUnavailable
from monitor.ingest.kafka import member, reader
from monitor.ingest.kafka.check import check
from monitor.ingest.kafka.clients import KafkaUnavailable
from monitor.ingest.kafka.source import consume
from monitor.ingest.kafka.status import caught_up, overall_status, status
from monitor.store.engines.shared.lake import Lake
from monitor.store.state.kafka import PartitionOffset, PositionMoved, move_positions, positions
from monitor.workspace import open_workspace
from tests.support.daemon import eventually
from tests.support.postgres import move_to_lake
from tests.support.workspace import encoded, record, store


@contextmanager
def reading(ws):
    stop = threading.Event()
    thread = threading.Thread(target=consume, args=(ws, stop))
    thread.start()
    try:
        yield ws
    finally:
        stop.set()
        thread.join()


class Group:
    def __init__(self, broker, admin, open_replica):
        self.broker, self.admin, self._open = broker, admin, open_replica
        self.topic = broker.create_topic(partitions=4)
        self.kafka = {
            "bootstrap_servers": broker.servers,
            "topic": self.topic,
            "group_id": self.topic,
            # Nothing is killed here, and a busy machine must not be taken for that.
            "session_timeout_seconds": 60,
        }
        self.command = self.replica()
        self.sent = 0
        # Kafka sets a group's coordinator up when it is first asked for.
        assert check(self.command.settings).endswith(f"group {self.topic}: 0")

    def replica(self):
        return self._open(kafka=self.kafka)

    def send(self, each, partitions=range(4)):
        with self.broker.producer() as producer:
            for partition in partitions:
                for _ in range(each):
                    payload = encoded(record(query=str(self.sent)))
                    producer.send(self.topic, payload, partition=partition)
                    self.sent += 1
            producer.flush()

    def stored(self):
        return self.command.db.column("SELECT query::INT FROM requests ORDER BY 1")

    def expect_all(self):
        eventually(lambda: len(self.stored()) >= self.sent)
        assert self.stored() == list(range(self.sent))

    def offsets(self):
        return [one.next_offset for one in positions(self.command.db).values()]

    def expect_shares(self, *sizes):
        def shares():
            members = self.admin.describe_groups([self.topic])[self.topic]["members"]
            assigned = [one["member_assignment"] for one in members]
            return sorted(
                sum(len(topic["partitions"]) for topic in one["assigned_partitions"]) if one else -1
                for one in assigned
            )

        eventually(lambda: shares() == sorted(sizes), what=f"shares of {sizes}")


@pytest.fixture
def group(broker, open_replica):
    with broker.admin() as admin:
        yield Group(broker, admin, open_replica)


@contextmanager
def stalling(monkeypatch, stalled):
    """That replica stops between fetching a batch and storing it. Gives an event for then."""
    reached, go_on, parse = threading.Event(), threading.Event(), reader.parse

    def parse_slowly(ws, *arguments):
        if ws is stalled:
            reached.set()
            go_on.wait()
        return parse(ws, *arguments)

    monkeypatch.setattr(reader, "parse", parse_slowly)
    try:
        yield reached
    finally:
        go_on.set()


def test_partitions_are_shared_out_and_pass_on_when_a_replica_stops(group):
    with reading(group.replica()):
        with reading(group.replica()) as stopping:
            group.expect_shares(2, 2)
            group.send(300)
            group.expect_all()
            assert check(group.command.settings).endswith(f"group {group.topic}: 2")

            def told():
                found = group.admin.list_group_offsets(group.topic)[group.topic]
                return [one.offset for one in found.values()]

            eventually(lambda: told() == [300] * 4)
            stopping.stopping.set()
            group.expect_shares(4)
        group.send(10)
        group.expect_all()
    assert group.offsets() == [310] * 4
    assert overall_status(group.command) is None


def test_records_do_not_commit_once_their_position_has_moved(open_replica):
    first, second = open_replica(), open_replica()
    move_positions(first.db, {}, [PartitionOffset("logs", 0, "id", 5)])
    began = positions(first.db)
    move_positions(second.db, began, [PartitionOffset("logs", 0, "id", 20)])

    def store_late():
        with first.db.transaction():
            store(first, [record()])
            move_positions(first.db, began, [PartitionOffset("logs", 0, "id", 6)])

    with pytest.raises(PositionMoved):
        store_late()
    assert positions(first.db)["logs", 0].next_offset == 20
    assert first.db.value("SELECT count(*) FROM requests") == 0


def test_a_stalled_replica_counts_as_lag_and_cannot_undo_its_successors_work(group, monkeypatch):
    slow, other, behind = group.replica(), group.replica(), {group.topic: 40}
    group.send(10)
    with ExitStack() as running:
        with stalling(monkeypatch, slow) as reached:
            running.enter_context(reading(slow))
            assert reached.wait(60)
            group.send(10)
            due = datetime.now(UTC)
            running.enter_context(reading(other))
            group.expect_shares(2, 2)
            eventually(lambda: sorted(group.offsets()) == [0, 0, 20, 20])
            eventually(lambda: (all_of := overall_status(group.command)) and all_of.lag == behind)
            assert not caught_up(other, due)
        group.expect_all()
        eventually(lambda: caught_up(other, due) and caught_up(group.command, due))
    assert group.offsets() == [20] * 4


def test_new_partitions_are_shared_out_and_each_gap_is_reported_once(group):
    with reading(group.replica()), reading(group.replica()):
        group.expect_shares(2, 2)
        group.admin.create_partitions({group.topic: 6})
        group.expect_shares(3, 3)
        group.send(5, range(6))
        group.expect_all()
        group.admin.delete_topics([group.topic])
        group.broker.create_topic(2, group.topic)
        group.send(20, range(2))
        group.expect_all()
        group.expect_shares(1, 1)
    group.send(10, range(2))
    group.admin.delete_records({TopicPartition(group.topic, n): 24 for n in range(2)})
    with reading(group.replica()), reading(group.replica()):
        eventually(lambda: group.offsets()[:2] == [30, 30])
    gaps = group.command.db.rows("SELECT reason, partition, lost FROM kafka_gaps ORDER BY ALL")
    assert [tuple(gap.values()) for gap in gaps] == [
        *(("recreated", partition, None) for partition in range(2)),
        *(("truncated", partition, 4) for partition in range(2)),
    ]


def test_another_store_in_the_same_group_is_refused_and_takes_no_traffic(group, postgres, tmp_path):
    elsewhere = {
        "postgres_url": postgres.url(postgres.new_database()),
        "lake_url": str(tmp_path / "another-lake"),
    }
    settings = Settings(data_dir=tmp_path / "another", store=elsewhere, kafka=group.kafka)
    with reading(group.replica()), open_workspace(settings) as stranger:
        group.expect_shares(4)
        with pytest.raises(KafkaUnavailable, match="group_id of its own"):
            check(settings)
        with reading(stranger):
            problem = eventually(lambda: status(stranger) and status(stranger).problem)
            assert "group_id of its own" in problem
            group.send(5)
            group.expect_all()
        assert stranger.db.value("SELECT count(*) FROM requests") == 0


def test_a_replica_that_cannot_write_hands_over_until_it_can(group, monkeypatch):
    monkeypatch.setattr(member, "_UNWRITABLE_SECONDS", 0.5)
    barred = group.replica()
    with reading(barred), reading(group.replica()):
        group.expect_shares(2, 2)
        barred.db.objection = lambda: "It may not write."
        group.expect_shares(4)
        group.send(5)
        group.expect_all()
        eventually(lambda: "may not write" in str(status(barred)))
        barred.db.objection = lambda: None
        group.expect_shares(2, 2)


def test_a_batch_that_cannot_be_stored_never_looks_healthy_between_attempts(group, monkeypatch):
    ws, seen = group.replica(), []

    def parse_without_the_lake(*_):
        seen.append(status(ws))
        raise StoreUnavailable("The lake is down.")

    # As a consumer's first fetch often is, every other one is empty.
    fetch, turns = reader.fetch, itertools.cycle([False, True])
    monkeypatch.setattr(reader, "fetch", lambda consumer: fetch(consumer) if next(turns) else {})
    group.send(1)
    with reading(ws):
        with monkeypatch.context() as outage:
            outage.setattr(reader, "parse", parse_without_the_lake)
            eventually(lambda: len(seen) >= 3)
        group.expect_all()
        eventually(lambda: not status(ws).problem)
    assert all("The lake is down" in one.problem for one in seen[1:])


def test_the_lake_is_searched_for_a_small_batch_before_the_write_lock(open_replica, monkeypatch):
    ws, locked, read_group = open_replica(), [], Lake._columns
    store(ws, [record(request_id="a")])
    move_to_lake(ws)

    def noting_the_lock(*arguments):
        locked.append(ws.db._engine.transactions._one_writer.locked())
        return read_group(*arguments)

    monkeypatch.setattr(Lake, "_columns", noting_the_lock)
    counts = store(ws, [record(request_id="a"), record(request_id="b")])
    assert (counts.stored, counts.duplicates) == (1, 1)
    assert set(locked) == {False}

    locked.clear()
    assert store(
        open_replica(), [record(timestamp=datetime.now(UTC) + timedelta(seconds=1))]
    ).stored
    assert locked == []


def test_the_weekly_sample_waits_while_postgres_is_down(open_replica, postgres):
    ws = open_replica()
    postgres.stop()
    try:
        assert not caught_up(ws, datetime(2020, 1, 1, tzinfo=UTC))
    finally:
        postgres.start()
