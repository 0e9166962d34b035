"""ragmon's reading of a batch agrees with kafka-python's."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords
from kafka.record.util import calc_crc32c

from monitor.ingest.kafka.unpacking import take_over_unpacking

PARTITION = TopicPartition("logs", 3)
FRAME = "__value_schema_id"
DATA = st.none() | st.builds(bytes.__mul__, st.binary(max_size=3), st.sampled_from([1, 50, 9000]))
HEADERS = st.lists(st.tuples(st.sampled_from(["traceparent", FRAME]), DATA), max_size=2)
# Each has the gap from the offset before it, as compaction leaves, a time, a key and a value.
RECORDS = st.lists(
    st.tuples(st.integers(1, 99), st.integers(0, 2**41), DATA, DATA, HEADERS),
    min_size=1,
    max_size=6,
)


def batch_of(records, first_offset=0, codec=0, broker_time=False, change=bytes):
    builder, offset = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 2**24), 0
    for gap, *rest in records:
        builder.append(offset := offset + gap, *rest)
    data = bytearray(change(builder.build()))
    data[:8] = first_offset.to_bytes(8)
    data[22] |= DefaultRecordBatch.TIMESTAMP_TYPE_MASK * broker_time
    data[17:21] = calc_crc32c(data[21:]).to_bytes(4)
    return bytes(data)


def ours(fetched, offset=0):
    consumer = SimpleNamespace(_fetcher=SimpleNamespace())
    take_over_unpacking(consumer)
    return consumer._fetcher.PartitionRecords(offset, PARTITION, MemoryRecords(fetched))


def framed(record):
    frame = dict(record.headers).get(FRAME) or b""
    return record.value if record.value is None else frame + record.value


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(RECORDS, st.sampled_from([0, 1, 4]), st.booleans()), min_size=1, max_size=3),
    st.integers(0, 150),
    st.integers(1, 7),
)
def test_the_same_records_and_positions(batches, start, step):
    fetched = b"".join(batch_of(one, n * 1000, *rest) for n, (one, *rest) in enumerate(batches))
    theirs = Fetcher.PartitionRecords(start, PARTITION, MemoryRecords(fetched))
    quick = ours(fetched, start)
    while theirs:
        assert quick.take(step) == [(*one[:5], framed(one)) for one in theirs.take(step)]
        assert quick.next_fetch_offset == theirs.next_fetch_offset
    assert not quick


def test_a_record_that_claims_too_many_bytes_is_an_error():
    records = [(1, 0, None, value, []) for value in (b"first", b"second", b"third")]
    quick = ours(batch_of(records, change=lambda data: data.replace(b"\x0csecond", b"\x10second")))
    assert [record.value for record in quick.take(3)] == [b"first"]
    with pytest.raises(CorruptRecordError):
        quick.take(3)
