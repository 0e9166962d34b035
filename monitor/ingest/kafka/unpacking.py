"""Unpacks a fetch into records, with only what ragmon needs. It uses kafka-python's internals.

The library reads the first record of each batch, and so decides which batches are delivered. The
plain records after it are read here, in a third of the time. All others are left to the library.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.record.util import decode_varint

from monitor.ingest.kafka.compression import MAX_BATCH_BYTES, decompressed

Fault = Literal["damaged", "oversized"]

# Newer serializers can put a Schema Registry's frame in this header.
_SCHEMA_HEADER = "__value_schema_id"


class Record(NamedTuple):
    topic: str
    partition: int
    leader_epoch: int
    offset: int
    timestamp: int
    value: bytes | None
    """With its frame before it, wherever that was sent. None for a tombstone."""


class Skipped(NamedTuple):
    partition: TopicPartition
    fault: Fault
    first_offset: int
    next_offset: int


def take_over_unpacking(consumer: Any) -> list[Skipped]:
    """Polls then give `Record`s. They pass over a batch that is too large, or damaged, where the
    library would stop for good, and add it to the list that is returned."""
    skipped: list[Skipped] = []

    def unpacked(offset: int, partition: TopicPartition, records: Any, **options: Any) -> Any:
        batches = _Batches(records, partition, skipped)
        return _PartitionRecords(offset, partition, batches, **options | {"check_crcs": False})

    consumer._fetcher.PartitionRecords = unpacked
    return skipped


@dataclass
class _Batches:
    """Stands in for the library's MemoryRecords."""

    records: Any
    partition: TopicPartition
    skipped: list[Skipped]
    current: Any = None

    def next_batch(self) -> Any:
        batch = self.current = self.records.next_batch()
        if batch is not None and (fault := _open(batch)):
            self.skipped.append(
                Skipped(self.partition, fault, batch.base_offset, batch.next_offset)
            )
            batch._num_records = 0
            _fill(batch, b"")
        return batch


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self, tp: TopicPartition, batches: _Batches, *_: None) -> Iterator[Record]:
        for read in super()._unpack_records(tp, batches, None, None):
            value = read.value
            if read.headers and value is not None:
                value = (dict(read.headers).get(_SCHEMA_HEADER) or b"") + value
            yield Record(
                tp.topic, tp.partition, self.leader_epoch, read.offset, read.timestamp, value
            )
            batch = batches.current
            if batch.magic == 2 and batch._next_record_index < batch._num_records:
                yield from self._plain_records(batch)

    def _plain_records(self, batch: Any) -> Iterator[Record]:
        """Up to the first that is malformed, is a tombstone, or has its frame in a header."""
        (topic, partition), epoch = self.topic_partition, self.leader_epoch
        data, end, view = batch._buffer, batch._pos, memoryview(batch._buffer)
        first_offset, first_time = batch.base_offset, batch.first_timestamp
        appended_at = batch.max_timestamp if batch.timestamp_type else None
        schema_header, make = _SCHEMA_HEADER.encode(), tuple.__new__
        for index in range(batch._next_record_index, batch._num_records):
            try:
                size, at = decode_varint(data, end)
                end = at + size
                time, at = decode_varint(data, at + 1)
                offset, at = decode_varint(data, at)
                size, at = decode_varint(data, at)
                size, at = decode_varint(data, at + size if size > 0 else at)
            except (IndexError, ValueError):
                return
            headers = at + size
            if not at <= headers < end <= len(data):
                return
            if end > headers + 1 and data.find(schema_header, headers, end) >= 0:
                return
            batch._pos, batch._next_record_index = end, index + 1
            offset += first_offset
            self.next_fetch_offset = offset + 1
            time = first_time + time if appended_at is None else appended_at
            yield make(Record, (topic, partition, epoch, offset, time, view[at:headers].tobytes()))


def _open(batch: Any) -> Fault | None:
    if not batch.validate_crc():
        if not _can_be_passed(batch):
            raise CorruptRecordError("a batch fails its checksum")
        return "damaged"
    if batch.magic == 2 and batch.compression_type:
        data = decompressed(batch.compression_type, batch._buffer[batch._pos :])
        if len(data) > MAX_BATCH_BYTES:
            return "oversized"
        _fill(batch, data)
    return None


def _can_be_passed(damaged: Any) -> bool:
    """Not where its header may be wrong about its end, nor where it ends a transaction."""
    return bool(
        damaged.magic == 2
        and damaged.records_count == damaged.last_offset_delta + 1
        and not damaged.is_control_batch
    )


def _fill(batch: Any, data: bytes | bytearray) -> None:
    batch._buffer, batch._pos, batch._decompressed = data, 0, True
