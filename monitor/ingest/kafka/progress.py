"""How far the store is behind Kafka, over all partitions, whichever replica reads them."""

from datetime import UTC, datetime
from typing import Any

from kafka import TopicPartition

from monitor.ingest.kafka import topics
from monitor.store.database import Database
from monitor.store.state import kafka
from monitor.store.state.kafka import KafkaStatus

Offsets = dict[TopicPartition, int]


class Progress:
    def __init__(self, db: Database, admin: Any, topology: topics.Topology) -> None:
        self._db, self._admin, self._topology = db, admin, topology
        self._stored_through: datetime | None = None
        self._goal: tuple[datetime, Offsets] | None = None

    def status(self, problem: str | None) -> KafkaStatus:
        asked_at, end = datetime.now(UTC), topics.end_offsets(self._admin, self._topology)
        stored = self._stored()
        lag = dict.fromkeys(self._topology.whole_topics, 0)
        for partition, offset in end.items():
            if partition.topic in lag:
                lag[partition.topic] += max(0, offset - stored[partition])
        if self._topology.whole_topics == set(self._topology.topic_ids):
            self._track(stored, asked_at, end)
        return KafkaStatus(problem, lag, self._stored_through)

    def _stored(self) -> Offsets:
        """A partition that no replica has begun will be read from its first offset."""
        positions, ids = kafka.positions(self._db), self._topology.topic_ids
        stored = {
            partition: position.next_offset
            for partition in self._topology.readable
            if (position := positions.get(partition)) and position.topic_id == ids[partition.topic]
        }
        if len(stored) < len(self._topology.readable):
            return topics.first_offsets(self._admin, self._topology) | stored
        return stored

    def _track(self, stored: Offsets, asked_at: datetime, end: Offsets) -> None:
        """Lag is never 0 under steady traffic, so progress is measured against an earlier end."""
        for at, goal in filter(None, [self._goal, (asked_at, end)]):
            self._goal = (at, goal)
            if any(stored[partition] < offset for partition, offset in goal.items()):
                return
            self._stored_through = at
