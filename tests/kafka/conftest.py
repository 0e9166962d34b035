import threading
from datetime import UTC, datetime

import pytest

from monitor.exporter.kafka import COLLECTOR, OWN_COLLECTOR
from monitor.exporter.registry import render
from monitor.ingest.kafka.source import consume
from monitor.ingest.kafka.status import status
from tests.support.daemon import eventually
from tests.support.workspace import configured, encoded, record


class Source:
    """The Kafka source on a topic of its own. It reads while inside `with`."""

    def __init__(self, ws, broker):
        self.broker = broker
        self.topic = broker.create_topic(partitions=2)
        self.ws = ws
        self.configure()

    def configure(self, **changes):
        kafka = {"bootstrap_servers": self.broker.servers, "topic": self.topic} | changes
        self.ws = configured(self.ws, kafka=kafka)
        return self

    def __enter__(self):
        self._stop = threading.Event()
        self._thread = threading.Thread(target=consume, args=(self.ws, self._stop))
        self._thread.start()

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def send(self, numbers, partition=0, **options):
        """The records have no id and no timestamp, so only their place tells them apart."""
        payloads = [encoded(record(query=str(number))) for number in numbers]
        self.broker.send(self.topic, payloads, partition, **options)

    def stored(self):
        return self.ws.db.column("SELECT query::INT FROM requests ORDER BY 1")

    def expect(self, *numbers):
        expected = sorted(number for group in numbers for number in group)
        eventually(lambda: len(self.stored()) >= len(expected), what=f"{len(expected)} records")
        assert self.stored() == expected

    def wait_for_status(self, check):
        return eventually(lambda: (latest := status(self.ws)) and check(latest) and latest)

    def scrape(self):
        now = datetime.now(UTC)
        samples = [*OWN_COLLECTOR.collect(self.ws, now), *COLLECTOR.collect(self.ws, now)]
        return render(samples).decode()

    def gaps(self):
        rows = self.ws.db.rows("SELECT partition, reason, lost FROM kafka_gaps ORDER BY ALL")
        return [tuple(row.values()) for row in rows]


@pytest.fixture
def source(ws, broker):
    return Source(ws, broker)
