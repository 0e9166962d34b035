import time
from base64 import b64encode
from datetime import UTC, datetime, timedelta

import pytest
from google.protobuf.json_format import MessageToJson, ParseDict
from kafka import KafkaConsumer, TopicPartition
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from monitor.errors import RagmonError
from monitor.exporter.kafka import COLLECTOR, OWN_COLLECTOR
from monitor.ingest.kafka.check import check
from monitor.ingest.kafka.clients import open_client
from monitor.ingest.kafka.fetch import CONSUMER_OPTIONS, fetch
from monitor.ingest.kafka.status import caught_up
from monitor.store.state.kafka import positions
from tests.support.daemon import eventually
from tests.support.otlp_logs import otlp_logs
from tests.support.spans import as_json, retriever, span
from tests.support.workspace import configured, encoded, record


def test_every_codec_and_partition_is_read_and_a_restart_goes_on_from_the_store(source):
    for n, codec in enumerate([None, "gzip", "snappy", "lz4", "zstd"]):
        source.send(range(n * 100, n * 100 + 100), partition=n % 2, compression_type=codec)
    with source:
        source.expect(range(500))
    assert [position.next_offset for position in positions(source.ws.db).values()] == [300, 200]
    source.send([500])
    with source:
        source.expect(range(501))
    assert source.gaps() == []


def test_a_bad_record_costs_only_itself_and_is_kept_with_its_origin(source):
    good = [encoded(record(query=str(n))) for n in range(2)]
    source.broker.send(source.topic, [good[0], b'{"query": ', None, b"\xff", good[1]], partition=1)
    with source:
        source.expect([0, 1])
    rejects = source.ws.db.rows("SELECT origin, payload, reason FROM rejects ORDER BY origin")
    assert [(reject["origin"], reject["payload"]) for reject in rejects] == [
        (f"{source.topic} partition 1 offset 1", b'{"query": '),
        (f"{source.topic} partition 1 offset 2", b""),
        (f"{source.topic} partition 1 offset 3", b"\xff"),
    ]
    assert "tombstone" in rejects[1]["reason"]


def test_a_record_without_a_timestamp_gets_kafkas(source):
    sent_at = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=90)
    source.send([0], timestamp_ms=int(sent_at.timestamp() * 1000))
    with source:
        source.expect([0])
    assert source.ws.db.value("SELECT timestamp FROM requests") == sent_at


@pytest.mark.embedded_only
def test_rows_are_not_stored_without_their_offsets(source):
    with source:
        source.wait_for_status(lambda status: not status.problem)
        source.ws.db.execute("ALTER TABLE kafka_positions RENAME TO elsewhere")
        source.send(range(10))
        source.wait_for_status(lambda status: status.problem)
        assert source.stored() == []
        source.ws.db.execute("ALTER TABLE elsewhere RENAME TO kafka_positions")
        source.expect(range(10))


def test_the_group_is_told_the_stored_offsets(source):
    source.send(range(7))
    source.configure(group_id=source.topic)
    with (
        source,
        KafkaConsumer(bootstrap_servers=source.broker.servers, group_id=source.topic) as tool,
    ):
        eventually(lambda: tool.committed(TopicPartition(source.topic, 0)) == 7)


def test_a_job_that_needs_all_traffic_waits_for_the_backlog(source):
    source.send(range(3000))
    due = datetime.now(UTC)
    assert not caught_up(source.ws, due)
    assert caught_up(source.ws, due - timedelta(hours=2))
    with source:
        eventually(lambda: caught_up(source.ws, due))
        assert len(source.stored()) == 3000
        scrape = source.scrape()
    assert "ragmon_kafka_up 1.0" in scrape
    assert f'ragmon_kafka_lag_records{{topic="{source.topic}"}} 0.0' in scrape


def test_without_kafka_there_are_no_kafka_metrics(ws):
    for collector in (OWN_COLLECTOR, COLLECTOR):
        assert list(collector.collect(ws, datetime.now(UTC))) == []


@pytest.mark.parametrize("codec", [None, "zstd"])
def test_a_batch_of_large_records_is_bounded_in_bytes(source, codec):
    source.broker.send(source.topic, [b"x" * 500_000] * 150, partition=0, compression_type=codec)
    with open_client(KafkaConsumer, source.ws.settings.kafka, **CONSUMER_OPTIONS) as consumer:
        partition = TopicPartition(source.topic, 0)
        consumer.assign([partition])
        consumer.seek(partition, 0)
        sizes = []
        eventually(lambda: sizes.append(len(fetch(consumer)[partition])) or sum(sizes) == 150)
    assert max(sizes) * 500_000 < 32 * 2**20


def test_traces_on_their_own_topic_are_read_beside_the_logs(source):
    traces = source.broker.create_topic()
    source.broker.send(traces, [_trace(1, "json"), b"\xff not OTLP", _trace(2, "protobuf")])
    source.send([0])
    with source.configure(otlp_topic=traces):
        source.expect([0, 1, 2])
    assert source.ws.db.column("SELECT origin FROM rejects") == [f"{traces} partition 0 offset 1"]


def test_traces_alone_need_no_topic_of_logs_until_one_has_been_read(source):
    broker = source.broker
    broker.send(source.topic, [_trace(1, "json")])
    source.ws = configured(
        source.ws, kafka={"bootstrap_servers": broker.servers, "otlp_topic": source.topic}
    )
    found = check(source.ws.settings).partition(";")[0]
    assert found == f"found {source.topic} (partitions: 2, records: about 1)"
    with source:
        source.expect([1])
        assert source.wait_for_status(lambda status: status.stored_through).problem is None
        broker.send(broker.create_topic(name="rag-logs"), [encoded(record(query="2"))])
        source.expect([1, 2])
        with broker.admin() as admin:
            admin.delete_topics(["rag-logs"])
        source.wait_for_status(lambda status: "no topic rag-logs" in (status.problem or ""))
    with pytest.raises(RagmonError, match="no topic rag-logs"):
        check(source.configure(topic="rag-logs", otlp_topic=source.topic).ws.settings)
    assert check(source.configure(topic="", otlp_topic=source.topic).ws.settings)


def test_otlp_that_cannot_be_read_is_named_and_not_kept(source):
    logs, traces = otlp_logs(), source.broker.create_topic()
    for topic in (source.topic, traces):
        source.broker.send(topic, [logs.SerializeToString(), MessageToJson(logs).encode()], 0)
    source.broker.send(source.topic, [_trace(1, "protobuf")], 0)
    two = [span(1, attributes=retriever("2")), span(2, startTimeUnixNano="noon")]
    source.broker.send(traces, [as_json(two)])
    with source.configure(otlp_topic=traces):
        source.expect([2])
        eventually(lambda: source.ws.db.value("SELECT count(*) FROM rejects") == 6)
    kept = "SELECT left(reason, 19) || decode(payload) FROM rejects ORDER BY 1"
    expected = ["Some spans are malf", *["These are OTLP logs"] * 4, "These are OTLP trac"]
    assert source.ws.db.column(kept) == expected


def _trace(number, encoding):
    attributes = {
        "openinference.span.kind": "RETRIEVER",
        "input.value": str(number),
        "retrieval.documents.0.document.id": "a",
    }
    span = {
        "traceId": f"{number:032x}",
        "spanId": f"{number:016x}",
        "startTimeUnixNano": time.time_ns(),
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
    }
    export = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
    if encoding == "json":
        return encoded(export)
    span |= {name: b64encode(bytes.fromhex(span[name])).decode() for name in ["traceId", "spanId"]}
    return ParseDict(export, ExportTraceServiceRequest()).SerializeToString()


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_batches_compressed_by_kafkas_own_java_code_are_read(source, codec):
    topic = f"java-{codec}"
    with source.broker.admin() as admin:
        admin.create_topics({topic: {"num_partitions": 1, "configs": {"compression.type": codec}}})
        admin.wait_for_topics([topic], timeout_ms=120_000)
    source.topic = topic
    source.configure().send(range(3000))
    (segment,) = (source.broker.folder / "data" / f"{topic}-0").glob("*.log")
    assert segment.read_bytes().count(b"retrieved_doc_ids") < 300
    with source:
        source.expect(range(3000))
