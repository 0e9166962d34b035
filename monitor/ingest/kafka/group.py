"""Tell the consumer group the stored offsets. Lag tools read them; ragmon never does."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError, RetriableError

from monitor.store.state.kafka import PartitionOffset

log = logging.getLogger(__name__)


class GroupOffsets:
    """Has a consumer of its own, because one with a group stops reading when the group fails."""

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
        lasting = isinstance(reply, Exception) and not isinstance(reply, RetriableError)
        if lasting and not self._warned:
            self._warned = True
            log.warning(
                "Kafka takes no offsets for kafka.group_id (%s). Records are still stored",
                type(reply).__name__,
            )


def _offsets(positions: Iterable[PartitionOffset]) -> dict[TopicPartition, OffsetAndMetadata]:
    return {
        TopicPartition(p.topic, p.partition): OffsetAndMetadata(p.next_offset, "", -1)
        for p in positions
    }
