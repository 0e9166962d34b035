"""Try Kafka with the settings, for `ragmon check`."""

import time
from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient
from kafka.errors import (
    CoordinatorNotAvailableError,
    GroupAuthorizationFailedError,
    InconsistentGroupProtocolError,
    KafkaError,
)

from monitor.config.settings import Settings
from monitor.ingest.kafka import topics
from monitor.ingest.kafka.clients import KafkaUnavailable, explain, open_client
from monitor.ingest.kafka.member import protocol_of


def check(settings: Settings) -> str:
    """Says what the topics hold. Raises RagmonError with the cause and the fix otherwise."""
    kafka = settings.kafka
    try:
        with open_client(KafkaAdminClient, kafka) as admin:
            topology = topics.describe(admin, kafka.topics, kafka.optional_topic)
            if topology.problems:
                raise KafkaUnavailable(". ".join(topology.problems))
            first, end = topics.first_offsets(admin, topology), topics.end_offsets(admin, topology)
            members = _members(admin, settings) if settings.store.is_shared else None
    except KafkaError as error:
        raise KafkaUnavailable(explain(error, kafka)) from None
    summaries = []
    for topic in filter(topology.topic_ids.__contains__, kafka.topics):
        sizes = [end[p] - first[p] for p in topology.readable if p.topic == topic]
        summaries.append(f"{topic} (partitions: {len(sizes)}, records: about {sum(sizes):,})")
    group = "" if members is None else f"; replicas in the group {kafka.group_id}: {members}"
    return f"found {' and '.join(summaries)}{group}"


def _members(admin: Any, settings: Settings) -> int:
    """Raises what joining the group would. Really joining it would move partitions."""
    name = settings.kafka.group_id
    group = _describe(admin, name)
    allowed = group.get("authorized_operations")
    if "GroupAuthorization" in (group["error"] or "") or (allowed and "READ" not in allowed):
        raise GroupAuthorizationFailedError(name)
    # It has no protocol while it rebalances.
    if group["members"] and group["protocol_data"] not in ("", protocol_of(settings)):
        raise InconsistentGroupProtocolError
    return len(group["members"])


def _describe(admin: Any, group: str) -> Any:
    """A new cluster has no coordinator until shortly after it is first asked for one."""
    for _ in range(20):
        with suppress(CoordinatorNotAvailableError):
            return admin.describe_groups([group])[group]
        time.sleep(0.5)
    raise CoordinatorNotAvailableError
