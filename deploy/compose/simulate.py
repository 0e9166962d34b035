"""The demo's simulation for the Compose stack: `history` fills an empty store, and `traffic`
carries on from there through Kafka."""

import json
import os
import sys
from contextlib import closing
from datetime import UTC, datetime

from kafka import KafkaProducer

from monitor.config.loading import load_settings
from monitor.config.settings import Settings
from monitor.demo.running import stop_on_signals
from monitor.demo.story import Story
from monitor.demo.traffic import Traffic
from monitor.store.opening import store_exists
from monitor.workspace import open_workspace


def history(settings: Settings) -> None:
    if store_exists(settings):
        return
    with open_workspace(settings) as ws:
        for line in Story(datetime.now(UTC)).play(ws):
            print(line)


def traffic(settings: Settings) -> None:
    stop, users = stop_on_signals(), Traffic(seed=None)
    users.break_index()
    with closing(KafkaProducer(bootstrap_servers=settings.kafka.bootstrap_servers)) as producer:
        while not stop.wait(1):
            record = json.dumps(users.request(datetime.now(UTC))).encode()
            producer.send(settings.kafka.topic, record).get(timeout=60)


if __name__ == "__main__":
    os.umask(0o077)
    {"history": history, "traffic": traffic}[sys.argv[1]](load_settings())
