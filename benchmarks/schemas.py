"""Kafka records in each Schema Registry format, beside the same records in plain JSON.

python -m benchmarks.schemas [--records 100000]
"""

import argparse
import random
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import psutil

from benchmarks.measuring import Results
from tests.support.daemon import Daemon, eventually
from tests.support.kafka import Broker
from tests.support.registry import RegistryStandIn
from tests.support.serializers import FORMATS, MAPPING, serializer

DISTINCT = 1_000
FRAME_BYTES = 5


def simulated(chance: random.Random) -> dict:
    hits = [{"id": f"doc-{chance.randrange(10**5)}", "score": chance.random()} for _ in range(10)]
    words = " ".join(f"word{chance.randrange(5000)}" for _ in range(10))
    return {"timestamp": datetime.now(UTC), "query": words, "hits": hits, "tags": {"team": "a"}}


def cpu_seconds(folder: Path, broker: Broker, url: str, values: list[bytes]) -> float:
    """Of the whole daemon, from when it is ready until it has stored them all."""
    topic = broker.create_topic()
    broker.send(topic, values)
    settings = {f"mapping__{field}": path for field, path in MAPPING.items()}
    settings |= {"kafka__bootstrap_servers": broker.servers, "kafka__topic": topic}
    daemon = Daemon(folder / topic, schema_registry__url=url, **settings)
    try:
        process = psutil.Process(daemon.process.pid)
        before = sum(process.cpu_times()[:2])
        eventually(
            lambda: time.sleep(0.2) or daemon.metric("ragmon_requests_total") == len(values), 600
        )
        return sum(process.cpu_times()[:2]) - before
    finally:
        daemon.stop()


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--records", type=int, default=100_000)
    repeats, chance, results = options.parse_args().records // DISTINCT, random.Random(1), Results()
    records = [simulated(chance) for _ in range(DISTINCT)]
    with (
        tempfile.TemporaryDirectory() as scratch,
        Broker(Path(scratch, "broker")) as broker,
        RegistryStandIn() as registry,
    ):
        written = {kind: list(map(serializer(kind, registry.url), records)) for kind in FORMATS}
        written = {"unframed": [value[FRAME_BYTES:] for value in written["json"]]} | written
        spent = {}
        for kind, values in written.items():
            spent[kind] = cpu_seconds(Path(scratch), broker, registry.url, values * repeats)
            results.show(kind, spent[kind] / (DISTINCT * repeats) * 1e6, "µs of CPU each")
            results.show("  of unframed JSON", spent[kind] / spent["unframed"], "x")


if __name__ == "__main__":
    main()
