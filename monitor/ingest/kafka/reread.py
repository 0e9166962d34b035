"""Fetch the records of rejects whose bytes the privacy settings did not let ragmon keep."""

import re
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError

from monitor.config.kafka import KafkaSettings
from monitor.ingest.kafka import topics
from monitor.ingest.kafka.clients import KafkaUnavailable, explain, open_client
from monitor.ingest.kafka.fetch import CONSUMER_OPTIONS
from monitor.ingest.kafka.parse import payloads_of
from monitor.ingest.kafka.unpacking import Record, take_over_unpacking

_ORIGIN = re.compile(r"(\S+) partition (\d+) offset (\d+)")
_PATIENCE_SECONDS = 30
_OPTIONS = CONSUMER_OPTIONS | {"fetch_min_bytes": 1, "max_partition_fetch_bytes": 2**20}


def reread(settings: KafkaSettings, origins: Iterable[str]) -> dict[int, bytes]:
    """By their place, which tells a record from another that has since been given its offset."""
    wanted = defaultdict(list)
    for found in filter(None, map(_ORIGIN.fullmatch, origins)):
        wanted[TopicPartition(found[1], int(found[2]))].append(int(found[3]))
    values: dict[int, bytes] = {}
    try:
        with open_client(KafkaAdminClient, settings) as admin:
            topology = topics.describe(admin, list({one.topic for one in wanted}), None)
            first, end = topics.first_offsets(admin, topology), topics.end_offsets(admin, topology)
        with open_client(KafkaConsumer, settings, **_OPTIONS) as consumer:
            take_over_unpacking(consumer)
            for partition in wanted.keys() & end.keys():
                held = range(first[partition], end[partition])
                offsets = deque(sorted(filter(held.__contains__, wanted[partition])))
                topic_id = topology.topic_ids[partition.topic] or partition.topic
                read = payloads_of(list(_records(consumer, partition, offsets)), topic_id)
                assert read.place
                values |= {read.place(n): value for n, value in enumerate(read.data)}
    except KafkaError as error:
        raise KafkaUnavailable(explain(error, settings)) from None
    return values


def _records(consumer: Any, partition: TopicPartition, offsets: deque[int]) -> Iterator[Record]:
    consumer.assign([partition])
    wanted = set(offsets)
    while offsets:
        consumer.seek(partition, offsets[0])
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (position := consumer.position(partition)) <= offsets[0]:
            if time.monotonic() > deadline:
                raise KafkaTimeoutError
            polled = consumer.poll(500, 10_000).get(partition, [])
            yield from (record for record in polled if record.offset in wanted)
        while offsets and offsets[0] < position:
            offsets.popleft()
