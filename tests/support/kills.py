"""Kill the daemon again and again while it reads from Kafka, then count what it stored."""

import itertools
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from monitor.config.settings import Settings
from monitor.store.traffic.rollups import pipelines
from monitor.workspace import open_workspace
from tests.support.daemon import Daemon, crash, eventually
from tests.support.forking import Fork
from tests.support.workspace import encoded, record

_READER = "monitor.ingest.kafka.reader"
_PARTITIONS = 3
_BURST = 200
_MOST_BURSTS_A_KILL = 500


@dataclass(frozen=True)
class KillTally:
    sent: int
    lost: int
    doubled: int
    # How far the rollups' count of requests is from the table's.
    miscounted: int


def kill_during_kafka_ingest(broker, data_dir, kills, seed=0):
    """Records flow all the time, and each kill comes at a random moment of a write."""
    topic = broker.create_topic(_PARTITIONS)
    settings = {"kafka__bootstrap_servers": broker.servers, "kafka__topic": topic}
    chance, numbers = random.Random(seed), itertools.count()
    with broker.producer() as producer:
        for _ in range(kills):
            with _sending(producer, topic, numbers):
                assert crash(data_dir, _READER, chance.uniform(0.001, 0.08), **settings)
    daemon = Daemon(data_dir, Fork(), **settings)
    try:
        eventually(lambda: daemon.metric("ragmon_kafka_lag_records") == 0, seconds=300)
    finally:
        daemon.stop()
    return tally(data_dir, sent=next(numbers))


@contextmanager
def _sending(producer, topic, numbers):
    done = threading.Event()

    def send_bursts():
        for _ in range(_MOST_BURSTS_A_KILL):
            receipts = [
                producer.send(topic, _payload(number), partition=number % _PARTITIONS)
                for number in itertools.islice(numbers, _BURST)
            ]
            for receipt in receipts:
                receipt.get()
            if done.wait(0.02):
                return

    with ThreadPoolExecutor(1) as sender:
        sending = sender.submit(send_bursts)
        try:
            yield
        finally:
            done.set()
        sending.result()


def _payload(number):
    """Each kind is told from its duplicates in another way."""
    if number % 50 == 0:
        return b"%d" % number
    identity = [{}, {"request_id": number}, {"request_id": number, "timestamp": datetime.now(UTC)}]
    return encoded(record(query=str(number), **identity[number // _PARTITIONS % len(identity)]))


def tally(data_dir, sent):
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        requests = ws.db.column("SELECT query::BIGINT FROM requests")
        rejects = ws.db.column("SELECT payload FROM rejects")
        rolled_up = sum(pipeline.requests for pipeline in pipelines(ws.db))
    times = Counter([*requests, *map(int, rejects)])
    return KillTally(
        sent,
        lost=sum(number not in times for number in range(sent)),
        doubled=times.total() - len(times),
        miscounted=abs(rolled_up - len(requests)),
    )
