"""Ask the cluster what the configured topics look like now."""

from dataclasses import dataclass
from typing import Any

from kafka import TopicPartition
from kafka.errors import TopicAuthorizationFailedError, UnknownTopicOrPartitionError, for_code
from kafka.protocol.consumer import OffsetSpec

NO_LEADER = -1
_NOT_THERE = (UnknownTopicOrPartitionError, TopicAuthorizationFailedError)


@dataclass(frozen=True)
class Topology:
    """When any of this changes, reading starts over from the stored positions."""

    # An id is None on brokers older than Kafka 2.8.
    topic_ids: dict[str, str | None]
    readable: frozenset[TopicPartition]
    # Those of which every partition is readable, so that their lag can be known.
    whole_topics: frozenset[str]
    # What cannot be read, in words. The rest is read meanwhile.
    problems: tuple[str, ...]


def describe(admin: Any, topics: list[str], optional: str | None) -> Topology:
    """The `optional` topic is left out where it does not exist, or is not for this user."""
    topic_ids, readable, whole, problems = {}, set(), set(), []
    for topic in sorted(admin.describe_topics(topics), key=lambda topic: topic["name"]):
        name, error = topic["name"], for_code(topic["error_code"])
        if name == optional and error in _NOT_THERE:
            continue
        if error is UnknownTopicOrPartitionError:
            problems.append(f"Kafka has no topic {name}; create it, or correct the setting")
            continue
        if topic["error_code"]:
            raise error(name)
        topic_ids[name] = topic.get("topic_id")
        leaders = {p["partition_index"]: p["leader_id"] for p in topic["partitions"]}
        readable |= {TopicPartition(name, n) for n in leaders if leaders[n] != NO_LEADER}
        if offline := sorted(n for n in leaders if leaders[n] == NO_LEADER):
            problems.append(f"Kafka has no leader for partitions {offline} of {name}")
        else:
            whole.add(name)
    return Topology(topic_ids, frozenset(readable), frozenset(whole), tuple(problems))


def first_offsets(admin: Any, topology: Topology) -> dict[TopicPartition, int]:
    return _offsets(admin, topology, OffsetSpec.EARLIEST)


def end_offsets(admin: Any, topology: Topology) -> dict[TopicPartition, int]:
    """Where the committed records end. Unlike a poll, this fails when a broker is down."""
    return _offsets(admin, topology, OffsetSpec.LATEST)


def _offsets(admin: Any, topology: Topology, spec: int) -> dict[TopicPartition, int]:
    found = admin.list_partition_offsets(dict.fromkeys(topology.readable, spec), "read_committed")
    return {partition: answer.offset for partition, answer in found.items()}
