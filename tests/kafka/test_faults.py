import os
import threading

import pytest
from kafka import TopicPartition

from monitor.alerts.events import history
from monitor.ingest.kafka.compression import MAX_BATCH_BYTES
from monitor.store.state.kafka import positions
from tests.support.daemon import eventually
from tests.support.workspace import encoded, record


def recreate(source):
    with source.broker.admin() as admin:
        admin.delete_topics([source.topic])
    source.broker.create_topic(1, source.topic)


def test_a_broker_that_restarts_shows_as_down_and_nothing_is_lost(source):
    threads = threading.active_count()
    with source:
        source.send(range(50))
        source.expect(range(50))
        with source.broker.stopped():
            source.wait_for_status(lambda status: "refused" in (status.problem or "").lower())
            assert "ragmon_kafka_up 0.0" in source.scrape()
            assert "ragmon_kafka_lag_records" not in source.scrape()
        source.send(range(50, 100))
        source.expect(range(100))
        source.wait_for_status(lambda status: not status.problem)
    assert source.gaps() == []
    assert threading.active_count() <= threads


def test_new_partitions_are_read_from_their_start(source):
    with source:
        source.send(range(10))
        source.expect(range(10))
        with source.broker.admin() as admin:
            admin.create_partitions({source.topic: 3})
            eventually(lambda: len(admin.describe_topics([source.topic])[0]["partitions"]) == 3)
        source.send(range(10, 20), partition=2)
        source.expect(range(20))
    assert source.gaps() == []


def test_records_deleted_before_they_were_read_are_reported_as_a_gap(source):
    source.send(range(10))
    with source:
        source.expect(range(10))
    source.send(range(10, 40))
    with source.broker.admin() as admin:
        admin.delete_records({TopicPartition(source.topic, 0): 35})
    with source:
        source.expect(range(10), range(35, 40))
    assert source.gaps() == [(0, "truncated", 25)]
    assert f'ragmon_kafka_lost_records_total{{topic="{source.topic}"}} 25.0' in source.scrape()
    assert [event.message.title for event in history(source.ws)] == [
        f"Kafka deleted 25 records of {source.topic} before they were read"
    ]


def test_a_topic_recreated_while_stopped_is_noticed_though_it_passed_the_stored_offset(source):
    source.send(range(10))
    with source:
        source.expect(range(10))
    recreate(source)
    source.send(range(10, 40))
    with source:
        source.expect(range(40))
    assert source.gaps() == [(0, "recreated", None)]


def test_a_topic_recreated_while_reading_is_read_from_its_start(source):
    with source:
        source.send(range(10))
        source.expect(range(10))
        recreate(source)
        source.send(range(10, 40))
        source.expect(range(40))
    assert source.gaps() == [(0, "recreated", None)]


def test_a_missing_topic_is_reported_and_read_once_someone_else_creates_it(source):
    source.topic += "-later"
    with source.configure():
        source.wait_for_status(lambda status: f"no topic {source.topic}" in status.problem)
        source.broker.create_topic(1, source.topic)
        source.send(range(5))
        source.expect(range(5))


def test_an_aborted_transaction_is_not_stored_and_leaves_no_lag(source):
    with (
        source,
        source.broker.producer(transactional_id=source.topic, enable_idempotence=True) as producer,
    ):
        producer.init_transactions()
        for number in range(4):
            producer.begin_transaction()
            producer.send(source.topic, encoded(record(query=str(number))), partition=0)
            producer.flush()
            (producer.abort_transaction if number % 2 else producer.commit_transaction)()
        # Each transaction takes two offsets: its record and its marker.
        eventually(lambda: [p.next_offset for p in positions(source.ws.db).values()] == [8, 0])
        source.wait_for_status(lambda status: status.lag == {source.topic: 0})
    assert source.stored() == [0, 2]


def test_a_log_that_lost_its_end_is_read_again_without_doubling(source):
    folders = [source.broker.folder / "data" / f"{source.topic}-{n}" for n in range(2)]
    for partition in range(2):
        source.send(range(partition * 100, partition * 100 + 10), partition)
    sizes = [next(folder.glob("*.log")).stat().st_size for folder in folders]
    for partition in range(2):
        source.send(range(partition * 100 + 10, partition * 100 + 20), partition)
    with source:
        source.expect(range(20), range(100, 120))
    with source.broker.stopped():
        for folder, size in zip(folders, sizes, strict=True):
            os.truncate(next(folder.glob("*.log")), size)
            for derived in [*folder.glob("*index"), *folder.glob("*.snapshot")]:
                derived.unlink()
    # One partition stays short of the stored offset, and the other grows past it.
    source.send(range(20, 25), partition=0)
    source.send(range(120, 150), partition=1)
    with source:
        source.expect(range(25), range(100, 150))
    assert source.gaps() == [(0, "rewound", None), (1, "rewound", None)]


def test_the_daemon_starts_with_the_broker_down_and_stops_cleanly(broker, start_daemon, ragmon):
    topic = broker.create_topic()
    broker.send(topic, [encoded(record())] * 30)
    with broker.stopped():
        daemon = start_daemon(kafka__bootstrap_servers=broker.servers, kafka__topic=topic)
        eventually(lambda: "Cannot read from Kafka" in daemon.log)
        assert daemon.metric("ragmon_kafka_up") == 0
        assert daemon.http.post("/v1/logs", json=record()).is_success
    eventually(lambda: daemon.metric("ragmon_kafka_lag_records", topic=topic) == 0)
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.log
    assert ragmon("sql", "SELECT count(*) AS n FROM requests", "--json").json == [{"n": 31}]


@pytest.mark.parametrize("later", [range(20, 30), range(0)])
def test_a_batch_damaged_on_the_broker_is_reported_once_and_passed_over(source, later):
    source.send(range(10))
    source.send([987654321, 11, 12], linger_ms=10_000)
    source.send(later)
    (segment,) = (source.broker.folder / "data" / f"{source.topic}-0").glob("*.log")
    with segment.open("r+b") as log:
        log.seek(log.read().index(b"987654321"))
        log.write(b"1")
    with source:
        eventually(source.gaps)
    source.send([40])
    with source:
        source.expect(range(10), later, [40])
    assert source.gaps() == [(0, "damaged", 3)]
    assert [event.message.title for event in history(source.ws)] == [
        f"3 records of {source.topic} are damaged and were passed over"
    ]


def test_a_batch_that_decompresses_past_the_limit_is_reported_and_passed_over(source):
    source.send(range(5))
    huge = b" " * (MAX_BATCH_BYTES + 1)
    options = {"compression_type": "zstd", "max_request_size": 2 * len(huge)}
    source.broker.send(source.topic, [huge], 0, **options)
    source.send(range(5, 10), compression_type="zstd")
    with source:
        source.expect(range(10))
    assert source.gaps() == [(0, "oversized", 1)]
