"""Ingest over HTTP and from Kafka, beside DuckDB's bare bulk load and release 0.1.0.

python -m benchmarks.daemon_ingest [--records 1000000] [--only batches,singles,kafka]
"""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import psutil

from benchmarks.ingest import REPEATS, Bench
from benchmarks.senders import batches, post_all
from monitor.records import LogRecord
from tests.support.commands import RAGMON
from tests.support.daemon import Daemon, eventually
from tests.support.kafka import Broker
from tests.support.released import extract_released, released_command

SINGLE_POSTS = 40_000
PLAIN_CONSUMER_RECORDS = 10_000


class DaemonBench(Bench):
    def batches(self) -> None:
        # Looking for the ends of lines meanwhile would take a tenth of the daemon's CPU.
        sizes = list(map(len, batches(self.logs, 1000)))

        def posted() -> float:
            with self.daemon() as daemon, self.logs.open("rb") as logs:
                seconds = post_all(daemon.port, map(logs.read, sizes), clients=16)
                eventually(lambda: self.has_all(daemon))
                return seconds

        self.against_bulk("POST /v1/logs, 1,000 a post, 16 clients", self.rate(posted), 0.5)

    def singles(self) -> None:
        (source := self.folder / "released").mkdir()
        commands = {"today": RAGMON, "0.1.0": released_command(extract_released(source))}
        bodies = list(itertools.islice(batches(self.logs, 1), SINGLE_POSTS))
        self._against_released(commands, bodies, "64 clients", 64, at_least=2)
        self._against_released(commands, bodies[: len(bodies) // 50], "one client", 1)

    def _against_released(
        self, commands: dict, bodies: list[bytes], name: str, clients: int, **target: float
    ) -> None:
        rates, costs = {one: [] for one in commands}, {one: [] for one in commands}
        warm_up, timed = bodies[: len(bodies) // 5], bodies[len(bodies) // 5 :]
        # By turns, so that a change in the machine's load falls on both.
        for _, (version, command) in itertools.product(range(REPEATS), commands.items()):
            with self.daemon(command=[*command, "run"]) as daemon:
                # The first round of jobs loads their libraries.
                time.sleep(2)
                post_all(daemon.port, warm_up, clients)
                before = _cpu_seconds(daemon)
                rates[version].append(len(timed) / post_all(daemon.port, timed, clients))
                costs[version].append((_cpu_seconds(daemon) - before) / len(timed))
        rate, released = map(statistics.median, rates.values())
        cost, released_cost = map(statistics.median, costs.values())
        self.results.show(f"POST /v1/logs, one a post, {name}", rate, "records/s")
        self.results.show("  of release 0.1.0", rate / released, "x", **target)
        self.results.show("  for the same CPU", released_cost / cost, "x")

    def kafka(self) -> None:
        with Broker(self.folder / "broker") as broker:
            topic = broker.create_topic(3)
            with self.logs.open("rb") as lines:
                while payloads := list(itertools.islice(lines, 20_000)):
                    broker.send(topic, payloads)

            def consumed() -> float:
                """From the daemon's start, and so with the time that it takes to connect."""
                with self.daemon(kafka__bootstrap_servers=broker.servers, kafka__topic=topic) as d:
                    started = time.perf_counter()
                    eventually(lambda: self.has_all(d), 600)
                    return time.perf_counter() - started

            rate = self.rate(consumed)
            self.against_bulk("Kafka to durable rows", rate, 0.5)
            plain = _plain_consumer_rate(broker.servers, topic, self.empty_folder() / "db")
        self.results.show("A pydantic and executemany consumer", plain, "records/s")
        self.results.show("  ragmon against it", rate / plain, "x", 20)


def _cpu_seconds(daemon: Daemon) -> float:
    return sum(psutil.Process(daemon.process.pid).cpu_times()[:2])


def _plain_consumer_rate(servers: str, topic: str, path: Path) -> float:
    """The obvious way to write one: validate each record, and insert a poll's worth at a time."""
    from kafka import KafkaConsumer

    consumer = KafkaConsumer(topic, bootstrap_servers=servers, auto_offset_reset="earliest")
    records = (LogRecord.model_validate_json(message.value) for message in consumer)
    columns = {
        **dict.fromkeys(["request_id", "query", "answer", "pipeline"], "TEXT"),
        **dict.fromkeys(["embedding_model", "llm_model"], "TEXT"),
        **dict.fromkeys(["retrieved_doc_ids", "reranked_doc_ids"], "TEXT[]"),
        **{f"{stage}_latency_ms": "DOUBLE" for stage in ("retrieval", "generation", "total")},
        "timestamp": "TIMESTAMPTZ",
        "retrieval_scores": "DOUBLE[]",
        "tags": "MAP(TEXT, TEXT)",
    }
    with duckdb.connect(path) as db:
        db.execute(f"CREATE TABLE r ({', '.join(f'{n} {kind}' for n, kind in columns.items())})")
        next(records)
        started = time.perf_counter()
        for _ in range(PLAIN_CONSUMER_RECORDS // 500):
            rows = [[getattr(r, name) for name in columns] for r in itertools.islice(records, 500)]
            db.begin()
            db.executemany(f"INSERT INTO r VALUES ({', '.join('?' * len(columns))})", rows)
            db.commit()
        rate = PLAIN_CONSUMER_RECORDS / (time.perf_counter() - started)
    consumer.close()
    return rate


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--only", default="batches,singles,kafka")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = DaemonBench(Path(folder), options.records)
        for part in options.only.split(","):
            getattr(bench, part)()
    return bench.results.status


if __name__ == "__main__":
    sys.exit(main())
