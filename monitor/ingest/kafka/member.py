"""A replica's place in the consumer group, which gives it a share of the partitions."""

import logging
import threading
import time
from collections.abc import Iterable
from typing import Any, Self

from kafka import KafkaConsumer, TopicPartition
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.errors import KafkaError
from xxhash import xxh3_64_hexdigest

from monitor.config.settings import Settings
from monitor.errors import RagmonError
from monitor.ingest.kafka.clients import explain, open_client
from monitor.ingest.kafka.group import MemberOffsets
from monitor.ingest.kafka.internals import Rebalances
from monitor.ingest.kafka.topics import Topology
from monitor.store.state.kafka import PartitionOffset
from monitor.workspace import Workspace

log = logging.getLogger(__name__)

_TURN_SECONDS, _RETRY_SECONDS = 0.1, 2
# A restart of Postgres that is over by then moves no partition.
_UNWRITABLE_SECONDS = 5
_SESSIONS_TO_REBALANCE = 3


def protocol_of(settings: Settings) -> str:
    """Kafka refuses a member whose protocol is not the group's. So two stores that are given the
    same group cannot each end up with a part of the traffic."""
    return f"ragmon-{xxh3_64_hexdigest(str(settings.store.lake_url).rstrip('/').encode())}"


class GroupMember:
    """Has a thread and a consumer that fetch nothing, so that no batch can hold up the group.

    A reader may thus still be writing a partition that has passed on. The store fences it.
    """

    def __init__(self, ws: Workspace) -> None:
        self.problem: str | None = None
        self._ws = ws
        self._topics: frozenset[str] = frozenset()
        self._assigned: frozenset[TopicPartition] = frozenset()
        self._to_publish: list[PartitionOffset] = []
        self._writable_at = time.monotonic()
        self._leaving = threading.Event()
        self._thread = threading.Thread(target=self._run, name="kafka-group")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._thread.join()

    def share(self, topology: Topology) -> frozenset[TopicPartition]:
        """It also subscribes to the topology's topics."""
        self._topics = frozenset(topology.topic_ids)
        return self._assigned & topology.readable

    def publish(self, positions: Iterable[PartitionOffset]) -> None:
        self._to_publish = list(positions)

    publish_last = publish

    def _run(self) -> None:
        while not self._leaving.wait(_TURN_SECONDS):
            try:
                if topics := self._wanted():
                    self._attend(topics)
            except Exception as error:
                if not isinstance(error, KafkaError | RagmonError):
                    log.exception("Taking part in the consumer group failed")
                self.problem = explain(error, self._ws.settings.kafka)
                self._leaving.wait(_RETRY_SECONDS)

    def _wanted(self) -> frozenset[str]:
        """No topic while this replica cannot store them, or waits for its jobs in order to stop."""
        if not self._ws.db.problem:
            self._writable_at = time.monotonic()
        is_able = time.monotonic() - self._writable_at < _UNWRITABLE_SECONDS
        return self._topics if is_able and not self._ws.stopping.is_set() else frozenset()

    def _attend(self, topics: frozenset[str]) -> None:
        kafka = self._ws.settings.kafka
        longest = _SESSIONS_TO_REBALANCE * kafka.session_timeout_seconds
        with open_client(KafkaConsumer, kafka, **self._options(longest)) as consumer:
            # Otherwise the first assignment is made before the partitions are known.
            for topic in topics:
                consumer.partitions_for_topic(topic)
            consumer.subscribe(sorted(topics))
            offsets, rebalances = MemberOffsets(consumer), Rebalances(consumer)
            settled_at = time.monotonic()
            try:
                while not self._leaving.wait(_TURN_SECONDS) and self._wanted() == topics:
                    is_settled = rebalances.follow()
                    self._take(frozenset(consumer.assignment()))
                    if is_settled:
                        self.problem, settled_at = None, time.monotonic()
                        if positions := self._unpublished():
                            offsets.publish(positions)
                    elif time.monotonic() - settled_at > 2 * longest:
                        self.problem = f"Kafka's group {kafka.group_id} shares out no partitions"
                if rebalances.is_settled:
                    offsets.publish_last(self._unpublished())
            finally:
                self._take(frozenset())
                rebalances.leave(kafka.session_timeout_seconds)

    def _options(self, rebalance_seconds: int) -> dict[str, Any]:
        assignor = RoundRobinPartitionAssignor()
        assignor.name = protocol_of(self._ws.settings)
        return {
            "group_id": self._ws.settings.kafka.group_id,
            "enable_auto_commit": False,
            "metrics_enabled": False,
            "partition_assignment_strategy": [assignor],
            "session_timeout_ms": self._ws.settings.kafka.session_timeout_seconds * 1000,
            "max_poll_interval_ms": rebalance_seconds * 1000,
            # The reply to a heartbeat is how a member learns that another has left.
            "heartbeat_interval_ms": 500,
            # And this is how the group learns of new partitions.
            "metadata_max_age_ms": 2000,
        }

    def _take(self, assigned: frozenset[TopicPartition]) -> None:
        if assigned != self._assigned:
            self._assigned = assigned
            names = ",".join(f"{topic}:{number}" for topic, number in sorted(assigned))
            log.info("This replica's partitions have changed", extra={"partitions": names})

    def _unpublished(self) -> list[PartitionOffset]:
        positions, self._to_publish = self._to_publish, []
        return [one for one in positions if (one.topic, one.partition) in self._assigned]
