"""Try Kafka with the settings, for `ragmon check`."""

from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from monitor.config.settings import Settings
from monitor.ingest.kafka import topics
from monitor.ingest.kafka.clients import KafkaUnavailable, explain, open_client


def check(settings: Settings) -> str:
    """Says what the topics hold. Raises RagmonError with the cause and the fix otherwise."""
    kafka = settings.kafka
    try:
        with open_client(KafkaAdminClient, kafka) as admin:
            topology = topics.describe(admin, kafka.topics, kafka.optional_topic)
            if topology.problems:
                raise KafkaUnavailable(". ".join(topology.problems))
            first, end = topics.first_offsets(admin, topology), topics.end_offsets(admin, topology)
    except KafkaError as error:
        raise KafkaUnavailable(explain(error, kafka)) from None
    summaries = []
    for topic in filter(topology.topic_ids.__contains__, kafka.topics):
        sizes = [end[p] - first[p] for p in topology.readable if p.topic == topic]
        summaries.append(f"{topic} (partitions: {len(sizes)}, records: about {sum(sizes):,})")
    return "found " + " and ".join(summaries)
