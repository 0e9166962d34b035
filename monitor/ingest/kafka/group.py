"""What a reader needs of the consumer group. Lag tools read its offsets; ragmon never does."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import CommitFailedError, KafkaError, RebalanceInProgressError, RetriableError

from monitor.config.kafka import KafkaSettings
from monitor.ingest.kafka.clients import open_client
from monitor.ingest.kafka.topics import Topology
from monitor.store.state.kafka import PartitionOffset

log = logging.getLogger(__name__)


class Group(Protocol):
    problem: str | None

    def share(self, topology: Topology) -> frozenset[TopicPartition]:
        """The partitions that this daemon should read just now."""

    def publish(self, positions: Iterable[PartitionOffset]) -> None: ...

    def publish_last(self, positions: Iterable[PartitionOffset]) -> None: ...


class GroupOffsets:
    """Has a consumer of its own, because one with a group stops reading when the group fails."""

    # Refusals that the next attempt does not meet.
    _PASSING: tuple[type[Exception], ...] = (RetriableError,)

    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self._warned = False

    def publish(self, positions: Iterable[PartitionOffset]) -> None:
        """Does not wait. Repeated even when nothing moved, as Kafka expires idle offsets."""
        try:
            self._consumer.commit_async(_offsets(positions), self._on_reply)
        except KafkaError as error:
            self._on_reply(None, error)

    def publish_last(self, positions: Iterable[PartitionOffset]) -> None:
        with suppress(KafkaError):
            self._consumer.commit(_offsets(positions), timeout_ms=1000)

    def _on_reply(self, _offsets: object, reply: object) -> None:
        lasting = isinstance(reply, Exception) and not isinstance(reply, self._PASSING)
        if lasting and not self._warned:
            self._warned = True
            log.warning(
                "Kafka takes no offsets for kafka.group_id (%s). Records are still stored",
                type(reply).__name__,
            )


class MemberOffsets(GroupOffsets):
    _PASSING = (RetriableError, RebalanceInProgressError, CommitFailedError)


class SoleReader(GroupOffsets):
    """The daemon of an embedded store reads every partition, and does not join the group."""

    problem: str | None = None

    def share(self, topology: Topology) -> frozenset[TopicPartition]:
        return topology.readable


@contextmanager
def reading_alone(settings: KafkaSettings) -> Iterator[Group]:
    options = {"group_id": settings.group_id, "enable_auto_commit": False}
    with open_client(KafkaConsumer, settings, **options) as consumer:
        yield SoleReader(consumer)


def _offsets(positions: Iterable[PartitionOffset]) -> dict[TopicPartition, OffsetAndMetadata]:
    return {
        TopicPartition(p.topic, p.partition): OffsetAndMetadata(p.next_offset, "", -1)
        for p in positions
    }
