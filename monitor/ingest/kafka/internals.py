"""All that depends on kafka-python's private members. Check it on each upgrade of the library."""

import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import CorruptRecordError, KafkaConnectionError
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.net.selector import NetworkSelector

from monitor.ingest.kafka.compression import MAX_BATCH_BYTES, decompressed

Fault = Literal["damaged", "oversized"]

_READ_BYTES = 256 * 1024


class Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Built apart from a client, because one whose constructor fails never closes its own."""

    def __init__(self, **options: Any) -> None:
        selector = NetworkSelector(**options)
        super().__init__(selector, **options)
        self.network = KafkaNetClient(selector, self)
        # The library does not pass this option on, and would recreate a deleted topic.
        self.cluster.config["allow_auto_create_topics"] = False
        self.failures: dict[object, BaseException] = {}

    def get_connection(self, node_id: object, *args: Any, **kwargs: Any) -> Any:
        """Gives up once every bootstrap server has failed, and keeps the reasons.

        The library would try until its deadline, and then report only a timeout.
        """
        servers = [broker.node_id for broker in self.cluster.bootstrap_brokers()]
        if node_id in servers and all(server in self.failures for server in servers):
            raise KafkaConnectionError
        connection = super().get_connection(node_id, *args, **kwargs)
        connection.init_future.add_errback(partial(self.failures.setdefault, node_id))
        return connection

    async def _build_transport(self, *args: Any, **kwargs: Any) -> Any:
        transport = await super()._build_transport(*args, **kwargs)
        transport._sock_recv = partial(_receive, transport._sock)
        return transport


def _receive(sock: socket.socket) -> tuple[bytes, Exception | None]:
    """All that has arrived, or why the connection is over.

    The library reads 4 KiB at a time, waiting for the interpreter lock after each. It also drops
    what came just before a close, which is where a broker says that the password is wrong.
    """
    chunks = []
    try:
        while chunk := sock.recv(_READ_BYTES):
            chunks.append(chunk)
        reason: object = "the broker closed the connection"
    except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return b"".join(chunks), None
    except OSError as error:
        reason = error
    return (b"".join(chunks), None) if chunks else (b"", KafkaConnectionError(reason))


@dataclass
class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    current: Callable[[], str]
    sent_with_it: dict[str, str]

    def token(self) -> str:
        return self.current()

    def extensions(self) -> dict[str, str]:
        return self.sent_with_it


def seek(consumer: Any, partition: TopicPartition, offset: int, leader_epoch: int) -> None:
    """The public seek() takes no leader epoch, without which a truncated log goes unnoticed."""
    consumer._subscription.seek(partition, OffsetAndMetadata(offset, "", leader_epoch))


class Rebalances:
    """Does the group's part of a subscribed consumer's poll(), and fetches nothing.

    A poll() that times out forgets a join that ends before the next one, and joins again for ever.
    """

    def __init__(self, consumer: Any) -> None:
        self._coordinator = consumer._coordinator
        self._joining: Any = None

    @property
    def is_settled(self) -> bool:
        return self._joining is None and not self._coordinator.need_rejoin()

    def follow(self) -> bool:
        """Does not wait. Returns `is_settled`."""
        coordinator = self._coordinator
        if self._joining is None and coordinator.need_rejoin():
            coordinator.request_rejoin()
            self._joining = coordinator._manager.call_soon(coordinator.ensure_active_group_async)
        if self._joining is not None and self._joining.is_done:
            joined, self._joining = self._joining, None
            if joined.failed():
                raise joined.exception
        coordinator.poll_heartbeat()
        return self.is_settled

    def leave(self, seconds: float) -> None:
        # A join that is under way would try again, and the group would wait for it.
        self._coordinator.need_rejoin = lambda: False
        self._coordinator.close(timeout_ms=seconds * 1000)


class Skipped(NamedTuple):
    partition: TopicPartition
    fault: Fault
    first_offset: int
    next_offset: int


def guard_batches(consumer: Any) -> list[Skipped]:
    """Passes over a batch that is too large, or damaged, where the library would stop for good.

    Returns the list to which each poll adds those batches.
    """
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
