"""Unpack each batch within a size limit, and pass over one that cannot be read.

kafka-python decompresses a batch whatever its size, and never gets past a damaged one.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pyarrow as pa
from kafka import TopicPartition
from kafka.codec import snappy_decode
from kafka.errors import CorruptRecordError

from monitor.limits import MIB

MAX_BATCH_BYTES = 128 * MIB
"""After decompression."""

Fault = Literal["damaged", "oversized"]

_STREAMED_CODECS = {1: "gzip", 3: "lz4", 4: "zstd"}
_READ_BYTES = 256 * 1024


class Skipped(NamedTuple):
    partition: TopicPartition
    fault: Fault
    first_offset: int
    next_offset: int


def guard_batches(consumer: Any) -> list[Skipped]:
    """Returns the list to which each poll adds the batches that it passed over."""
    skipped: list[Skipped] = []
    fetcher = consumer._fetcher
    unguarded = fetcher.PartitionRecords

    def guarded(offset: int, partition: TopicPartition, records: Any, **options: Any) -> Any:
        batches = _Batches(records, partition, skipped)
        return unguarded(offset, partition, batches, **options | {"check_crcs": False})

    fetcher.PartitionRecords = guarded
    return skipped


@dataclass
class _Batches:
    """Stands in for the library's MemoryRecords."""

    records: Any
    partition: TopicPartition
    skipped: list[Skipped]

    def next_batch(self) -> Any:
        batch = self.records.next_batch()
        if batch is not None and (fault := _unpack(batch)):
            self.skipped.append(
                Skipped(self.partition, fault, batch.base_offset, batch.next_offset)
            )
            batch._num_records = 0
            _fill(batch, b"")
        return batch


def _unpack(batch: Any) -> Fault | None:
    if not batch.validate_crc():
        if not _can_be_passed(batch):
            raise CorruptRecordError("a batch fails its checksum")
        return "damaged"
    if batch.magic == 2 and batch.compression_type:
        data = _decompressed(batch.compression_type, batch._buffer[batch._pos :])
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


def _decompressed(codec: int, data: bytearray) -> bytearray:
    """Stops just past the limit. Snappy cannot be stopped, but grows at most 22-fold."""
    if codec not in _STREAMED_CODECS:
        return bytearray(snappy_decode(bytes(data)))
    stream = pa.CompressedInputStream(pa.BufferReader(data), _STREAMED_CODECS[codec])
    whole = bytearray()
    while len(whole) <= MAX_BATCH_BYTES and (piece := stream.read(_READ_BYTES)):
        whole += piece
    return whole


def _fill(batch: Any, data: bytes | bytearray) -> None:
    batch._buffer, batch._pos, batch._decompressed = data, 0, True
